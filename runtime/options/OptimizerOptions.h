//===- OptimizerOptions.h - The numbers of the update -----------*- C++ -*-===//

#ifndef OSLO_RUNTIME_OPTIONS_OPTIMIZEROPTIONS_H
#define OSLO_RUNTIME_OPTIONS_OPTIMIZEROPTIONS_H

#include "runtime/options/Flag.h"

namespace oslo::runtime {

struct OptimizerOptions {
  std::optional<double> weightDecay; ///< The optimizer's default if absent.
  double clipNorm = 1;               ///< 0 turns clipping off.
  float lossScale = 65536;
  int64_t growthInterval = 2000;
  /// The flag of one of those two that was given, which only f16 can obey.
  std::string scalingFlag;

  FlagGroup flags();
};

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_OPTIONS_OPTIMIZEROPTIONS_H
