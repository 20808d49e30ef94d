//===- FitOptions.h - The flags of the fit command --------------*- C++ -*-===//

#ifndef OSLO_RUNTIME_OPTIONS_FITOPTIONS_H
#define OSLO_RUNTIME_OPTIONS_FITOPTIONS_H

#include "runtime/options/DataOptions.h"
#include "runtime/options/LaunchOptions.h"
#include "runtime/options/MonitorOptions.h"
#include "runtime/options/OptimizerOptions.h"
#include "runtime/options/RateOptions.h"
#include "runtime/options/RunOptions.h"
#include "runtime/options/SaveOptions.h"
#include "runtime/options/ValidationOptions.h"
#include "runtime/options/WeightOptions.h"

namespace oslo::runtime {

struct FitOptions {
  DataOptions data;
  ValidationOptions validation;
  WeightOptions weights;
  RunOptions run;
  RateOptions rate;
  MonitorOptions monitor;
  OptimizerOptions optimizer;
  SaveOptions saving;
  LaunchOptions launch;
  /// The flags that were given, with those of any `--config`.
  std::vector<std::string> words;

  std::vector<FlagGroup> flags();
};

/// Throws `UsageError`, also if `--data` is missing.
FitOptions parseFitOptions(std::span<const std::string> words);

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_OPTIONS_FITOPTIONS_H
