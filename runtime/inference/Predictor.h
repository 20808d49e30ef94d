//===- Predictor.h - Outputs, as parts of whole tensors ---------*- C++ -*-===//

#ifndef OSLO_RUNTIME_INFERENCE_PREDICTOR_H
#define OSLO_RUNTIME_INFERENCE_PREDICTOR_H

#include "runtime/inference/PredictionFile.h"
#include "runtime/train/Evaluator.h"

namespace oslo::runtime {

/// Runs the program `predict`, on the inputs in its slots.
class Predictor {
public:
  /// Gets consecutive elements of the `chosen`th of the wanted outputs, from
  /// the row-major index `first` in the batch on. Each element of each real
  /// sample comes once, on one rank.
  using Taker = std::function<void(size_t chosen, int64_t first,
                                   std::span<const std::byte> elements)>;

  /// `wanted` are indices into `Program::outputs`.
  Predictor(const Rank &rank, std::vector<uint32_t> wanted, uint64_t seed)
      : rank(rank), wanted(std::move(wanted)), seed(seed), executor(rank) {}

  /// Every rank calls it. It fails on all once one has been asked to stop.
  void run(int64_t samples, const Taker &take);
  /// The batch's first row is `row` of `file`, which has the `columns`.
  void runInto(PredictionFile &file, int64_t samples, int64_t row,
               int64_t step = 0);

  std::vector<PredictionFile::Column> columns() const;

private:
  void collect(const program::Delivery &delivery, int microbatch,
               const std::byte *data, int64_t samples, const Taker &take);

  const Rank &rank;
  std::vector<uint32_t> wanted;
  uint64_t seed;
  int64_t runs = 0;
  Executor executor;
  std::vector<std::byte> staging;
};

/// One way to go through the data. It is made without a device.
class Prediction {
public:
  virtual ~Prediction() = default;

  /// What the data must hold.
  virtual std::span<const program::Input> inputs() const = 0;
  /// Gives the columns to write.
  virtual std::vector<PredictionFile::Column> start(const Rank &rank,
                                                    const Dataset &dataset) = 0;
  /// Takes the next batch of `feed`, whose first row is `row`.
  virtual Batch predictBatch(PredictionFile &file, int64_t row) = 0;

  /// After `start`.
  std::optional<Feed> feed;
};

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_INFERENCE_PREDICTOR_H
