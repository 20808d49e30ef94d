//===- RateControl.h - The rate of each step --------------------*- C++ -*-===//

#ifndef OSLO_RUNTIME_CONTROL_RATECONTROL_H
#define OSLO_RUNTIME_CONTROL_RATECONTROL_H

#include "runtime/control/Streak.h"
#include "runtime/options/RateOptions.h"

namespace oslo::runtime {

/// The schedule, what plateaus have cut from it, and a rate set by a callback.
class RateControl {
public:
  RateControl(const RateOptions &options, std::optional<int64_t> totalSteps)
      : options(options), totalSteps(totalSteps.value_or(0)) {}

  /// `step` counts from 0.
  double at(int64_t step) const;

  /// As `ReduceLROnPlateau.step` of torch, for a score where lower is better.
  /// Checks during the warm-up do not count.
  void check(int64_t stepsDone, double score);
  /// Forgets the scores, but not what they have cut.
  void forgetScores() { plateau = {}; }

  /// It takes the place of all else, until the next call.
  void hold(std::optional<double> rate) { held = rate; }
  std::optional<double> heldRate() const { return held; }

  void save(Entries &entries) const;
  /// Another --lr is obeyed: the cuts apply to it, and it ends a held rate.
  void restore(const Entries &entries);

private:
  void cut();

  RateOptions options;
  int64_t totalSteps;
  Streak plateau;
  int64_t cuts = 0, cooldown = 0;
  double cutRate = options.peak;
  std::optional<double> held;
};

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_CONTROL_RATECONTROL_H
