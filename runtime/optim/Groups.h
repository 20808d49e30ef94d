//===- Groups.h - Each parameter's rate and decay ---------------*- C++ -*-===//

#ifndef OSLO_RUNTIME_OPTIM_GROUPS_H
#define OSLO_RUNTIME_OPTIM_GROUPS_H

#include "runtime/options/OptimizerOptions.h"

namespace oslo::runtime {

/// The trained parameters that the same patterns match.
struct ParameterGroup {
  /// Indices into `OptimizerOptions::groups`.
  std::vector<size_t> patterns;
  /// On the rate of each step.
  double rateScale = 1;
  double weightDecay = 0;
  int64_t tensors = 0, elements = 0;
  std::string firstName = {};
};

class ParameterGroups {
public:
  /// Throws `UsageError` for flags that `program` cannot obey, such as a
  /// pattern that matches no trained parameter.
  ParameterGroups(const program::Program &program,
                  const OptimizerOptions &options, double peakRate);

  /// Of a trained one.
  const ParameterGroup &of(uint32_t parameter) const {
    return groups.at(groupOf.at(parameter));
  }

  /// Lines for the start of a run: the optimizer, and then any groups.
  const std::string &summary() const { return lines; }

private:
  std::vector<ParameterGroup> groups;
  std::vector<size_t> groupOf;
  std::string lines;
};

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_OPTIM_GROUPS_H
