//===- Evaluator.cpp - The loss and metrics over some data ----------------===//

#include "runtime/train/Evaluator.h"

#include "runtime/support/Hash.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <cmath>

namespace oslo::runtime {

using namespace program;

std::vector<std::string> listMetrics(const Program &program,
                                     std::string_view prefix) {
  std::vector<std::string> keys;
  for (const std::string &name : program.means)
    if (std::string key = concat(prefix, name); !std::ranges::count(keys, key))
      keys.push_back(key);
  return keys;
}

Settings forwardSettings(uint64_t seed, int64_t run, int64_t samples) {
  Settings settings{};
  settings[static_cast<size_t>(Setting::RandomKey)] =
      static_cast<uint32_t>(hashIndex(streamKey(seed, "evaluation"), run));
  settings[static_cast<size_t>(Setting::Samples)] =
      static_cast<uint32_t>(samples);
  return settings;
}

Dataset openInOrder(const Program &program, std::span<const Input> inputs,
                    DataOptions options, uint64_t seed,
                    std::optional<int64_t> batches, bool checksContents) {
  options.shuffle = false;
  Dataset dataset(program, inputs, options, seed);
  dataset.checkFullBatches(batches);
  if (checksContents)
    dataset.checkLeadingRows();
  return dataset;
}

Evaluator::Evaluator(const Rank &rank, const Dataset &dataset, uint64_t seed,
                     std::string_view prefix)
    : rank(rank), dataset(dataset), seed(seed), prefixLength(prefix.size()),
      executor(rank), feed(dataset, rank, rank.stage().evaluate.inputs),
      totals(rank.program.means.size()),
      keys(listMetrics(rank.program, prefix)) {
  for (const std::string &key : keys)
    metrics.push_back({key});
}

void Evaluator::divideTotals() {
  for (Statistic &metric : metrics) {
    std::string_view name = metric.key.substr(prefixLength);
    bool counts = false;
    metric.value = 0;
    for (size_t i = 0; i < totals.size(); ++i) {
      if (rank.program.means[i] != name || totals[i].weight == 0)
        continue;
      counts = true;
      metric.value += totals[i].sum / totals[i].weight;
    }
    // A loss of 0 would pass for the best of a run.
    if (!counts)
      metric.value = NAN;
    if (name.starts_with("perplexity"))
      metric.value = std::exp(metric.value);
  }
}

double Evaluator::loss() const {
  for (const Statistic &metric : metrics)
    if (metric.key.substr(prefixLength) == "loss")
      return metric.value;
  return NAN;
}

bool Evaluator::hasCounted() const {
  for (size_t i = 0; i < totals.size(); ++i)
    if (rank.program.means[i] == "loss" && totals[i].weight != 0)
      return true;
  return false;
}

std::span<const Statistic>
Evaluator::run(std::optional<int64_t> batches,
               const std::function<void(int64_t)> &afterBatch) {
  std::ranges::fill(totals, Total());
  const std::vector<MeanSlot> &slots = rank.stage().evaluate.means;
  passOver(feed, dataset, batches, [&](int64_t index) {
    Batch batch = feed.next();
    executor.evaluate(forwardSettings(seed, index, batch.samples));
    for (size_t i = 0; i < totals.size(); ++i) {
      totals[i].sum += rank.downloadScalar(slots[i].sum);
      totals[i].weight += rank.downloadScalar(slots[i].weight);
    }
    if (afterBatch)
      afterBatch(batch.samples);
    return batch;
  });
  divideTotals();
  return metrics;
}

} // namespace oslo::runtime
