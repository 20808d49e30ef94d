//===- GroupOption.h - One value of --group ---------------------*- C++ -*-===//

#ifndef OSLO_RUNTIME_OPTIONS_GROUPOPTION_H
#define OSLO_RUNTIME_OPTIONS_GROUPOPTION_H

#include "runtime/options/Flag.h"

#include <memory>
#include <regex.h>

namespace oslo::runtime {

/// Settings for the parameters whose names match a pattern.
class GroupOption {
public:
  /// Of "PATTERN:KEY=X,KEY=X". Throws `UsageError`.
  explicit GroupOption(FlagValue value);

  /// As for `--freeze`: whether the pattern, a POSIX extended regular
  /// expression, matches whole parts of `name`, between dots or slashes.
  bool matches(const std::string &name) const;

  std::string pattern;
  /// The peak rate, or else a factor on that of `--lr`.
  std::optional<double> rate, rateScale;
  std::optional<double> weightDecay;

private:
  std::shared_ptr<regex_t> compiled;
};

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_OPTIONS_GROUPOPTION_H
