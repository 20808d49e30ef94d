//===- Trail.h - Which operation the GPU is in ------------------*- C++ -*-===//

#ifndef OSLO_RUNTIME_CUDA_TRAIL_H
#define OSLO_RUNTIME_CUDA_TRAIL_H

#include "runtime/cuda/Driver.h"
#include "runtime/launch/Heartbeat.h"

namespace oslo::runtime::cuda {

/// The host runs far ahead of the device, so only events can tell whether a GPU
/// waits for another rank, and where, or is stuck in its own kernels.
class Trail {
public:
  /// Remembers the latest `capacity` operations.
  explicit Trail(size_t capacity) : entries(capacity) {}

  /// Marks the start and the end of what `enqueue()` adds to `stream`.
  template <typename Enqueue>
  void record(Operation operation, CUstream stream, Enqueue enqueue) {
    Entry &entry = entries[recorded % entries.size()];
    entry.operation = operation;
    driver().cuEventRecord(entry.begun.get(), stream);
    enqueue();
    driver().cuEventRecord(entry.ended.get(), stream);
    ++recorded;
  }

  /// The oldest that has begun and not ended. Notes progress if any has ended
  /// since the last call.
  std::optional<Operation> findRunning();

private:
  struct Entry {
    Operation operation;
    Owned<CUevent> begun = makeEvent(), ended = makeEvent();
  };

  std::vector<Entry> entries;
  /// Counts of operations; all before `retired` have ended.
  uint64_t recorded = 0, retired = 0;
};

} // namespace oslo::runtime::cuda

#endif // OSLO_RUNTIME_CUDA_TRAIL_H
