//===- Hostfile.h - Which ranks run on which host ---------------*- C++ -*-===//

#ifndef OSLO_RUNTIME_LAUNCH_HOSTFILE_H
#define OSLO_RUNTIME_LAUNCH_HOSTFILE_H

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace oslo::runtime {

/// A host's ranks are consecutive.
struct Host {
  std::string name;
  int firstRank = 0, ranks = 0;

  bool operator==(const Host &) const = default;
};

/// Reads lines of `HOST` or `HOST slots=N`; those of one host add up. A line
/// without slots gets `ranksPerHost`, or an equal share of what is left. Fails
/// unless that places exactly `ranks`.
std::vector<Host> readHostfile(const std::filesystem::path &path, int ranks,
                               std::optional<int64_t> ranksPerHost);

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_LAUNCH_HOSTFILE_H
