//===- OptimizerOptions.h - The numbers of the update -----------*- C++ -*-===//

#ifndef OSLO_RUNTIME_OPTIONS_OPTIMIZEROPTIONS_H
#define OSLO_RUNTIME_OPTIONS_OPTIMIZEROPTIONS_H

#include "runtime/options/GroupOption.h"
#include "runtime/program/Optimizer.h"

namespace oslo::runtime {

/// What is absent has the optimizer's own default.
struct OptimizerOptions {
  std::optional<double> weightDecay;
  bool decouplesDecay = false;
  std::vector<GroupOption> groups;
  double clipNorm = 1; ///< 0 turns clipping off.

  /// Momentum is a first beta, and RMSprop's alpha a second.
  std::optional<double> beta1, beta2;
  std::optional<double> epsilon, rootEpsilon, hatEpsilon;
  double dampening = 0, rateDecay = 0, initialSum = 0;
  std::optional<bool> averagesGrads;
  bool nesterov = false, correctsBias = true;
  bool clipsTrust = false, alwaysAdapts = false;

  double emaDecay = 0.999;
  /// The update at which the average is last set to the weights.
  int64_t emaStart = 1;
  bool validatesAverage = false;

  float lossScale = 65536;
  int64_t growthInterval = 2000;
  /// The flag of one of those two that was given, which only f16 can obey.
  std::string scalingFlag;

  /// A flag that was given, and what the program must be to obey it.
  struct Need {
    std::string_view flag;
    /// Any, if empty.
    std::vector<program::Optimizer> kinds;
    std::optional<program::OptimizerOption> option;
  };
  std::vector<Need> needs;

  FlagGroup flags();

  /// These throw `UsageError` for a flag that would have no effect.
  void checkFor(program::Optimizer kind) const;
  void checkFor(const program::Program &program) const;

  /// Adds to a value of `--optimizer` the options that the flags need.
  std::string addOptions(std::string optimizer) const;
};

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_OPTIONS_OPTIMIZEROPTIONS_H
