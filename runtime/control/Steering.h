//===- Steering.h - What a run does about its metric ------------*- C++ -*-===//

#ifndef OSLO_RUNTIME_CONTROL_STEERING_H
#define OSLO_RUNTIME_CONTROL_STEERING_H

#include "runtime/control/RateControl.h"
#include "runtime/log/StepRecord.h"
#include "runtime/options/MonitorOptions.h"

namespace oslo::runtime {

/// Watches the metric of --monitor, for plateaus, early stopping and the best
/// step. Every rank sees the same values, so all decide alike.
class Steering {
public:
  enum class Check : uint8_t {
    None,
    Regular,
    /// Only because the run ends. It may find the best step, but counts for
    /// nothing else, as the run may yet be made longer.
    Last,
  };
  struct Best {
    int64_t step;
    double value;
  };

  /// Scores in `entries` count only if they are of the same metric.
  Steering(MonitorOptions options, const RateOptions &rateOptions,
           std::optional<int64_t> totalSteps, const Entries &entries);

  /// Takes every step. Says whether it is the best, and is to be kept.
  bool observe(const StepRecord &record, Check check);
  /// The one that is kept.
  std::optional<Best> best() const;
  bool hasLostPatience() const {
    return options.patience > 0 && gains.length >= options.patience;
  }
  /// That of the checkpoint's best step, if it is not this run's. Else empty.
  const std::string &droppedMetric() const { return dropped; }
  void save(Entries &entries) const;

  RateControl rate;

private:
  double measure(const StepRecord &record) const;
  /// Lower is better.
  double scoreOf(double value) const {
    return options.maximizes() ? -value : value;
  }
  std::string describeMetric() const;

  MonitorOptions options;
  std::string dropped;
  /// Of training, since the last regular check.
  double lossSum = 0;
  int64_t lossSamples = 0;
  /// A gain too small for early stopping still makes a best step.
  Streak gains;
  double bestScore = INFINITY;
  int64_t bestStep = 0;
};

/// Throws `UsageError` if something needs the metric, and the run lacks it.
void checkMetric(const MonitorOptions &options, const RateOptions &rateOptions,
                 std::span<const std::string> validationKeys);

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_CONTROL_STEERING_H
