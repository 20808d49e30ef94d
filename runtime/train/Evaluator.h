//===- Evaluator.h - The loss and metrics over some data --------*- C++ -*-===//

#ifndef OSLO_RUNTIME_TRAIN_EVALUATOR_H
#define OSLO_RUNTIME_TRAIN_EVALUATOR_H

#include "runtime/execute/Executor.h"
#include "runtime/feed/Feed.h"
#include "runtime/log/StepRecord.h"

namespace oslo::runtime {

/// `prefix` and "loss", and likewise each metric of the model.
std::vector<std::string> listMetrics(const program::Program &program,
                                     std::string_view prefix);

/// For the `run`th run of a forward-only program in a pass over the data.
program::Settings forwardSettings(uint64_t seed, int64_t run, int64_t samples);

/// Data that is read once and in order, for at most `batches`.
Dataset openInOrder(const program::Program &program,
                    std::span<const program::Input> inputs, DataOptions options,
                    uint64_t seed, std::optional<int64_t> batches,
                    bool checksContents);

/// Starts `feed` on one such pass, and calls `takeBatch` until it is over.
template <typename TakeBatch>
void passOver(Feed &feed, const Dataset &dataset,
              std::optional<int64_t> batches, TakeBatch takeBatch) {
  int64_t most = std::min(batches.value_or(INT64_MAX),
                          dataset.stepsPerEpoch().value_or(INT64_MAX));
  feed.start({}, most);
  for (int64_t index = 0; index < most; ++index)
    if (Batch batch = takeBatch(index); batch.endsEpoch || batch.isLast)
      break;
}

/// Runs the program `evaluate` on the weights as they are, and changes none.
class Evaluator {
public:
  /// The dataset must outlive it.
  Evaluator(const Rank &rank, const Dataset &dataset, uint64_t seed,
            std::string_view prefix);

  /// Every rank calls it, and gets the same values, in the order of
  /// `listMetrics`. Each is one weighted mean over all that was read.
  std::span<const Statistic>
  run(std::optional<int64_t> batches,
      const std::function<void(int64_t samples)> &afterBatch = nullptr);
  /// Whether the last run met any label that the loss counts. A mean of nothing
  /// is NaN.
  bool hasCounted() const;
  /// Of the last run.
  double loss() const;

private:
  struct Total {
    double sum = 0, weight = 0;
  };

  void divideTotals();

  const Rank &rank;
  const Dataset &dataset;
  uint64_t seed;
  size_t prefixLength;
  Executor executor;
  Feed feed;
  /// One for each of `Program::means`.
  std::vector<Total> totals;
  std::vector<std::string> keys;
  std::vector<Statistic> metrics;
};

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_TRAIN_EVALUATOR_H
