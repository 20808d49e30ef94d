//===- Steering.cpp - What a run does about its metric --------------------===//

#include "runtime/control/Steering.h"

#include <algorithm>

namespace oslo::runtime {

Steering::Steering(MonitorOptions options, const RateOptions &rateOptions,
                   std::optional<int64_t> totalSteps, const Entries &entries)
    : rate(rateOptions, totalSteps), options(std::move(options)) {
  rate.restore(entries);
  if (auto metric = entries.get<std::string>("monitor");
      metric != describeMetric()) {
    if (entries.get<int64_t>("best_step") > 0)
      dropped = metric.value_or("");
    rate.forgetScores();
    return;
  }
  lossSum = entries.get<double>("loss_sum").value_or(0);
  lossSamples =
      entries.get<int64_t>("loss_samples", 0, INT64_MAX / 2).value_or(0);
  gains.restore(entries, "early_stop");
  bestScore = entries.get<double>("best_score").value_or(INFINITY);
  bestStep = entries.get<int64_t>("best_step").value_or(0);
}

void Steering::save(Entries &entries) const {
  rate.save(entries);
  entries.put("monitor", describeMetric());
  entries.put("loss_sum", lossSum);
  entries.put("loss_samples", lossSamples);
  gains.save(entries, "early_stop");
  entries.put("best_score", bestScore);
  entries.put("best_step", bestStep);
}

std::string Steering::describeMetric() const {
  return (options.maximizes() ? "max " : "min ") + options.key;
}

double Steering::measure(const StepRecord &record) const {
  if (options.key == "loss")
    return lossSum / static_cast<double>(lossSamples);
  auto found =
      std::ranges::find(record.validation, options.key, &Statistic::key);
  return found == record.validation.end() ? NAN : found->value;
}

bool Steering::observe(const StepRecord &record, Check check) {
  lossSum += record.loss * static_cast<double>(record.samples);
  lossSamples += record.samples;
  if (check == Check::None)
    return false;
  double score = scoreOf(measure(record));
  if (check == Check::Regular) {
    lossSum = 0;
    lossSamples = 0;
    rate.check(record.step, score);
    if (options.patience > 0)
      gains.check(score, gains.best - options.leastGain);
  }
  if (!options.keepsBest || !std::isfinite(score) || score >= bestScore)
    return false;
  bestScore = score;
  bestStep = record.step;
  return true;
}

std::optional<Steering::Best> Steering::best() const {
  if (bestStep == 0)
    return std::nullopt;
  return Best{bestStep, scoreOf(bestScore)};
}

void checkMetric(const MonitorOptions &options, const RateOptions &rateOptions,
                 std::span<const std::string> validationKeys) {
  const char *user = options.keepsBest      ? "--keep-best"
                     : options.patience > 0 ? "--early-stop"
                     : rateOptions.schedule == RateSchedule::Plateau
                         ? "--lr-schedule plateau"
                         : nullptr;
  if (!user && options.key != MonitorOptions().key)
    throw UsageError(
        "--monitor needs --keep-best, --early-stop or --lr-schedule plateau");
  if (!user || options.key == "loss" ||
      std::ranges::count(validationKeys, options.key))
    return;
  if (validationKeys.empty())
    throw UsageError(concat(user, " watches ", options.key,
                            ", but there is no validation; add --val-data "
                            "FILE, or --monitor loss"));
  std::string keys;
  for (const std::string &key : validationKeys)
    keys += key + ", ";
  throw UsageError(
      concat("--monitor needs ", keys, "or loss, but got '", options.key, "'"));
}

} // namespace oslo::runtime
