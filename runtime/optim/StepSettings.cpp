//===- StepSettings.cpp - The run-time values of one step -----------------===//

#include "runtime/optim/StepSettings.h"

#include "runtime/optim/Hyperparameters.h"
#include "runtime/support/Hash.h"

namespace oslo::runtime {

program::Settings stepSettings(const FitOptions &options,
                               program::Optimizer optimizer, int64_t step,
                               double rate, int64_t samples,
                               const LossScaling &scaling) {
  using program::Setting;
  program::Settings settings{};
  auto setInteger = [&](Setting setting, uint64_t value) {
    settings[static_cast<size_t>(setting)] = static_cast<uint32_t>(value);
  };

  setInteger(Setting::RandomKey,
             hashIndex(streamKey(options.run.seed, "dropout"), step));
  setInteger(Setting::Samples, samples);
  setReal(settings, Setting::LossScale, scaling.scale.value_or(1));
  setUpdateSettings(settings, optimizer, options.optimizer,
                    /*update=*/step + 1 - scaling.skippedSteps, rate);
  return settings;
}

} // namespace oslo::runtime
