//===- Schedule.cpp - The rate as a function of the step ------------------===//

#include "runtime/control/Schedule.h"

#include "runtime/support/Text.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace oslo::runtime {

static double ratio(int64_t part, int64_t whole) {
  return static_cast<double>(part) / static_cast<double>(whole);
}

/// From 1 down to 0.
static double decay(DecayShape shape, double progress) {
  if (shape == DecayShape::Cosine)
    return (1 + std::cos(std::numbers::pi * progress)) / 2;
  return 1 - (shape == DecayShape::Linear ? progress : std::sqrt(progress));
}

double scheduledRate(const RateOptions &options, int64_t step,
                     int64_t totalSteps) {
  bool isWsd = options.schedule == RateSchedule::Wsd;
  if (step < options.warmupSteps)
    return std::lerp(isWsd ? options.least : 0, options.peak,
                     ratio(step, options.warmupSteps));
  int64_t start = options.warmupSteps;
  DecayShape shape = options.schedule == RateSchedule::Linear
                         ? DecayShape::Linear
                         : DecayShape::Cosine;
  if (isWsd) {
    start = std::max(start,
                     totalSteps - options.decaySteps.value_or(totalSteps / 10));
    shape = options.decayShape;
  }
  if (!options.decays() || step < start)
    return options.peak;
  return std::lerp(options.least, options.peak,
                   decay(shape, ratio(step - start, totalSteps - start)));
}

void checkSchedule(const RateOptions &options,
                   std::optional<int64_t> totalSteps) {
  if (options.decays() && !totalSteps)
    throw UsageError("this --lr-schedule needs the length of the run, which "
                     "the data does not tell; give --steps");
  if (options.decaySteps && totalSteps &&
      *options.decaySteps > *totalSteps - options.warmupSteps)
    throw UsageError(concat(
        "a --warmup of ", options.warmupSteps, " and ", *options.decaySteps,
        " --decay-steps do not fit the run's ", *totalSteps, " steps"));
}

} // namespace oslo::runtime
