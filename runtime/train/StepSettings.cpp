//===- StepSettings.cpp - The run-time values of one step -----------------===//

#include "runtime/train/StepSettings.h"

#include "runtime/support/Hash.h"

#include <bit>
#include <cmath>
#include <limits>
#include <numbers>

namespace oslo::runtime {

// The defaults of torch.optim.AdamW.
static constexpr double kBeta1 = 0.9, kBeta2 = 0.999, kEpsilon = 1e-8,
                        kAdamWeightDecay = 0.01;

double learningRate(const FitOptions &options, int64_t step,
                    int64_t totalSteps) {
  auto ratio = [](int64_t part, int64_t whole) {
    return static_cast<double>(part) / static_cast<double>(whole);
  };
  if (step < options.rate.warmupSteps)
    return options.rate.peak * ratio(step, options.rate.warmupSteps);
  double progress = ratio(step - options.rate.warmupSteps,
                          totalSteps - options.rate.warmupSteps);
  if (options.rate.schedule == RateSchedule::Linear)
    return options.rate.peak * (1 - progress);
  if (options.rate.schedule == RateSchedule::Cosine)
    return options.rate.peak * (1 + std::cos(std::numbers::pi * progress)) / 2;
  return options.rate.peak;
}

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
