//===- Flag.h - The flags of a planned binary -------------------*- C++ -*-===//

#ifndef OSLO_RUNTIME_OPTIONS_FLAG_H
#define OSLO_RUNTIME_OPTIONS_FLAG_H

#include "runtime/Error.h"

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace oslo::runtime {

/// A flag's value, as typed. Its methods throw `UsageError`.
struct FlagValue {
  std::string_view flag, text;

  [[noreturn]] void reject(std::string_view wanted) const;

  int64_t integer(int64_t least) const;
  /// Finite as an f32.
  double real(double least = 0) const;
  /// From 0 to 1.
  double fraction() const;
  /// Of "90", "90s", "15m", "1.5h" or "2d"; above 0.
  double seconds() const;
  /// Of a size such as "512MiB" or "5GB".
  uint64_t bytes() const;
  std::filesystem::path path() const;
  /// The index of the text among `names`.
  size_t choice(std::initializer_list<std::string_view> names) const;
};

struct Flag {
  /// An empty `valueName` makes a switch. `help` has lines of at most 54
  /// columns; if it is empty, the help leaves the flag out.
  std::string_view name, valueName, help;
  std::function<void(FlagValue)> store;
};

/// The flags of one concern. They store into the options that made them, which
/// must outlive the group.
struct FlagGroup {
  std::string_view title;
  std::vector<Flag> flags;
  /// Throws `UsageError` if the stored flags do not go together.
  std::function<void()> check = nullptr;
};

const Flag *findFlag(std::span<const FlagGroup> groups, std::string_view name);

/// Takes `--flag value`, `--flag=value` and `--config FILE`, and touches no
/// other file. Gives what it stored, in order, as `--flag=value` or `--switch`.
std::vector<std::string> parseFlags(std::string_view command,
                                    std::span<const FlagGroup> groups,
                                    std::span<const std::string> words);

/// A paragraph for each group, with an indented line for each flag.
std::string describeFlags(std::span<const FlagGroup> groups);

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_OPTIONS_FLAG_H
