//===- Needs.h - What a program wants of its machine ------------*- C++ -*-===//

#ifndef OSLO_RUNTIME_SUPPORT_NEEDS_H
#define OSLO_RUNTIME_SUPPORT_NEEDS_H

#include <functional>
#include <ostream>
#include <span>
#include <string>
#include <vector>

namespace oslo::runtime {

/// The folder beside a planned binary in which it first looks for libraries.
inline constexpr const char *kBundleFolder = "oslo-libs";

struct Need {
  std::string name;
  /// Loads it and says what it is, or throws an `Error` that says what to do.
  std::function<std::string()> find;
  bool isRequired = false;
  /// Whether a copy of its libraries serves on another machine, as one of the
  /// driver or of mpirun's MPI would not.
  bool travels = false;
};

/// Prints a line for each. Gives whether all that are required were found.
bool printNeeds(std::span<const Need> needs, std::ostream &out);

/// The files of the needs that travel, and of all that they link but the C
/// library. Throws `Error` if a required one is missing.
std::vector<std::string> listBundle(std::span<const Need> needs);

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_SUPPORT_NEEDS_H
