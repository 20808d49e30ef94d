//===- BatchOrder.h - Which rows each step trains on ------------*- C++ -*-===//

#ifndef OSLO_RUNTIME_FEED_BATCHORDER_H
#define OSLO_RUNTIME_FEED_BATCHORDER_H

#include <cstdint>
#include <optional>
#include <vector>

namespace oslo::runtime {

struct Sample {
  size_t source = 0;
  int64_t row = 0;
  /// How often its source had been gone through before.
  int64_t epoch = 0;
};

/// An epoch has `rows` samples, and may end with a short batch. The order is a
/// function of the seed and the epoch, and takes no memory. Steps count from 0.
struct BatchOrder {
  struct Share {
    int64_t rows;
    /// The sum of the weights up to this source's, with it.
    int64_t weightSoFar;
  };

  int64_t rows = 1, batchSize = 1;
  /// The file's order if absent.
  std::optional<uint64_t> shuffleSeed;
  bool dropLast = false;
  /// Empty for one source, of which an epoch visits every row once. Otherwise
  /// samples come from the sources in turns, by weight, and each source goes
  /// through epochs of its own.
  std::vector<Share> blend = {};

  int64_t stepsPerEpoch() const {
    return (rows + (dropLast ? 0 : batchSize - 1)) / batchSize;
  }
  /// How many rows of a step's batch are real.
  int64_t samples(int64_t step) const;
  /// The row at `position` in a step's batch. Past the real rows, they repeat.
  Sample sample(int64_t step, int64_t position) const;
};

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_FEED_BATCHORDER_H
