//===- StepSettings.cpp - The run-time values of one step -----------------===//

#include "runtime/train/StepSettings.h"

#include "runtime/support/Hash.h"

#include <bit>
#include <cmath>
#include <limits>

namespace oslo::runtime {

// The defaults of torch.optim.AdamW.
static constexpr double kBeta1 = 0.9, kBeta2 = 0.999, kEpsilon = 1e-8,
                        kAdamWeightDecay = 0.01;

program::Settings stepSettings(const FitOptions &options,
                               program::Optimizer optimizer, int64_t step,
                               double rate, int64_t samples,
                               const LossScaling &scaling) {
  using program::Setting;
  program::Settings settings{};
  auto setInteger = [&](Setting setting, uint64_t value) {
    settings[static_cast<size_t>(setting)] = static_cast<uint32_t>(value);
  };
  auto setReal = [&](Setting setting, double value) {
    setInteger(setting, std::bit_cast<uint32_t>(static_cast<float>(value)));
  };

  setInteger(Setting::RandomKey,
             hashIndex(streamKey(options.run.seed, "dropout"), step));
  setInteger(Setting::Samples, samples);
  setReal(Setting::LearningRate, rate);
  setReal(Setting::WeightDecay,
          options.optimizer.weightDecay.value_or(
              optimizer == program::Optimizer::AdamW ? kAdamWeightDecay : 0));
  setReal(Setting::ClipNorm, options.optimizer.clipNorm > 0
                                 ? options.optimizer.clipNorm
                                 : std::numeric_limits<double>::infinity());
  setReal(Setting::Beta1, kBeta1);
  setReal(Setting::Beta2, kBeta2);
  setReal(Setting::Epsilon, kEpsilon);
  int64_t updates = step + 1 - scaling.skippedSteps;
  setReal(Setting::BiasCorrection1, 1 - std::pow(kBeta1, updates));
  setReal(Setting::BiasCorrection2, 1 - std::pow(kBeta2, updates));
  setReal(Setting::LossScale, scaling.scale.value_or(1));
  return settings;
}

} // namespace oslo::runtime
