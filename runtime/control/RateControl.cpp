//===- RateControl.cpp - The rate of each step ----------------------------===//

#include "runtime/control/RateControl.h"

#include "runtime/control/Schedule.h"

#include <algorithm>
#include <limits>

namespace oslo::runtime {

double RateControl::at(int64_t step) const {
  if (held)
    return *held;
  return cuts > 0 ? cutRate : scheduledRate(options, step, totalSteps);
}

void RateControl::check(int64_t stepsDone, double score) {
  if (options.schedule != RateSchedule::Plateau ||
      stepsDone < options.warmupSteps)
    return;
  double margin = std::isinf(plateau.best)
                      ? 0
                      : options.plateau.threshold * std::abs(plateau.best);
  plateau.check(score, plateau.best - margin);
  if (cooldown > 0) {
    --cooldown;
    plateau.length = 0;
  }
  if (plateau.length > options.plateau.patience) {
    cut();
    cooldown = options.plateau.cooldown;
    plateau.length = 0;
  }
}

void RateControl::cut() {
  constexpr double kLeastCut = 1e-8;
  double lower = std::max(cutRate * options.plateau.factor, options.least);
  if (cutRate - lower > kLeastCut) {
    cutRate = lower;
    ++cuts;
  }
}

void RateControl::save(Entries &entries) const {
  if (options.schedule == RateSchedule::Plateau) {
    plateau.save(entries, "plateau");
    entries.put("plateau_cuts", cuts);
    entries.put("plateau_cooldown", cooldown);
  }
  if (held) {
    entries.put("held_lr", *held);
    entries.put("held_lr_replaces", options.peak);
  }
}

void RateControl::restore(const Entries &entries) {
  if (entries.get<double>("held_lr_replaces") == options.peak)
    held = entries.get<double>("held_lr", 0, std::numeric_limits<float>::max());
  if (options.schedule != RateSchedule::Plateau)
    return;
  plateau.restore(entries, "plateau");
  cooldown = entries.get<int64_t>("plateau_cooldown").value_or(0);
  for (int32_t left = entries.get<int32_t>("plateau_cuts").value_or(0);
       left > 0; --left)
    cut();
}

} // namespace oslo::runtime
