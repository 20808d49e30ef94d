//===- Dataset.h - Data files bound to a program's inputs -------*- C++ -*-===//

#ifndef OSLO_RUNTIME_FEED_DATASET_H
#define OSLO_RUNTIME_FEED_DATASET_H

#include "runtime/data/DataPosition.h"
#include "runtime/data/Safetensors.h"
#include "runtime/feed/BatchOrder.h"
#include "runtime/feed/BoundFile.h"
#include "runtime/options/DataOptions.h"

namespace oslo::runtime {

/// All that is known of the data without a device. A `Feed` reads it.
class Dataset {
public:
  /// Fails unless every file holds what `inputs` need, by name, type and
  /// shape. They may be fewer than the program trains on.
  Dataset(const program::Program &program,
          std::span<const program::Input> inputs, const DataOptions &options,
          uint64_t seed);

  /// Both are unknown for a Python iterable without a length.
  std::optional<int64_t> rows() const;
  std::optional<int64_t> stepsPerEpoch() const;
  int64_t batchSize() const { return order.batchSize; }

  /// What decides the batches. It depends on the files' contents, and not on
  /// their paths or times.
  Metadata identity() const;

  /// Checks the ranges of as many first rows as take a fraction of a second.
  void checkLeadingRows() const;

  /// If the program cannot take a short batch, fails if one comes within
  /// `steps`: now, or where that is unknown, as it is read.
  void checkFullBatches(std::optional<int64_t> steps);

private:
  friend class Feed;
  friend class RowReader;
  friend struct Tile;

  void checkFull(int64_t samples) const;
  void addStream(const BoundFile &example);

  std::vector<program::Input> inputs;
  std::string needsFullBatches;
  bool checksFullBatches = false;
  uint64_t seed;
  std::vector<int64_t> eosTokens;
  /// The files of each source of a blend, or else all files as one source.
  std::vector<std::vector<BoundFile>> sources;
  /// For a stream, where Python puts each batch.
  std::optional<BoundFile> streamed;
  BatchOrder order;
};

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_FEED_DATASET_H
