//===- Statistics.h - What a model logs of each step ------------*- C++ -*-===//

#ifndef OSLO_RUNTIME_TRAIN_STATISTICS_H
#define OSLO_RUNTIME_TRAIN_STATISTICS_H

#include "runtime/execute/Rank.h"
#include "runtime/log/StepRecord.h"

namespace oslo::runtime {

/// Reads the buffers that have a `logKey`.
class Statistics {
public:
  /// Clears them.
  explicit Statistics(const Rank &rank);

  /// Gives their values, which last until the next call, and clears them. All
  /// ranks must call it.
  std::span<const Statistic> collect();

private:
  /// The elements of a buffer that this rank stores.
  struct Part {
    std::byte *address;
    size_t length;
    bool counts;
  };
  struct Source {
    program::Reduction kind;
    std::vector<Part> parts = {};
  };

  void addParts(const program::ParameterSlot &slot, Source &source);
  std::optional<float> takeOwn(const Source &source);

  const Rank &rank;
  std::vector<Statistic> results;
  /// One for each result.
  std::vector<Source> sources;
  std::vector<float> values;
};

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_TRAIN_STATISTICS_H
