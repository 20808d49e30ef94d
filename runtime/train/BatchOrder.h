//===- BatchOrder.h - Which rows each step trains on ------------*- C++ -*-===//

#ifndef OSLO_RUNTIME_TRAIN_BATCHORDER_H
#define OSLO_RUNTIME_TRAIN_BATCHORDER_H

#include <cstdint>
#include <optional>

namespace oslo::runtime {

/// An epoch visits every row once, and may end with a short batch. The order is
/// a function of the seed and the epoch, and takes no memory. Steps count from
/// 0.
struct BatchOrder {
  int64_t rows = 1, batchSize = 1;
  /// The file's order if absent.
  std::optional<uint64_t> shuffleSeed;

  int64_t stepsPerEpoch() const { return (rows + batchSize - 1) / batchSize; }
  /// How many rows of a step's batch are real.
  int64_t samples(int64_t step) const;
  /// The row at `position` in a step's batch. Past the real rows, they repeat.
  int64_t row(int64_t step, int64_t position) const;
};

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_TRAIN_BATCHORDER_H
