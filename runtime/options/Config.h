//===- Config.h - Flags from a file -----------------------------*- C++ -*-===//

#ifndef OSLO_RUNTIME_OPTIONS_CONFIG_H
#define OSLO_RUNTIME_OPTIONS_CONFIG_H

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace oslo::runtime {

inline constexpr std::string_view kConfigFlag = "--config";

/// Reads `--config FILE` for one command, of `oslo` or of a planned binary. The
/// file is a JSON object whose keys are flags; docs/command-line.md has its
/// rules.
struct ConfigReader {
  /// The parts of a file that count for this command, beside its top level.
  std::vector<std::string_view> sections;
  /// Those that take a value, and those that do not, with their dashes.
  std::vector<std::string_view> flags = {}, switches = {};
  /// Whether a file may name the model.
  bool takesModel = false;

  /// After `expand`, the model that a file named.
  std::string model = {};

  /// Replaces each `--config FILE` by the file's flags, but for those that
  /// `words` or a later file give.
  std::vector<std::string> expand(std::span<const std::string> words);

  /// "; did you mean '--lr'?", if a flag is near to `name`.
  std::optional<std::string> suggest(std::string_view name) const;
};

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_OPTIONS_CONFIG_H
