//===- Queue.h - The compute stream, and waiting for it ---------*- C++ -*-===//

#ifndef OSLO_RUNTIME_CUDA_QUEUE_H
#define OSLO_RUNTIME_CUDA_QUEUE_H

#include "runtime/cuda/Driver.h"
#include "runtime/cuda/Profiler.h"

#include <array>
#include <chrono>
#include <optional>

namespace oslo::runtime::cuda {

/// The one stream that a rank's kernels and collectives share.
///
/// A collective whose peer has died never ends, and a thread blocked in the
/// driver behind it cannot be woken. So the host only ever waits by polling,
/// and never runs so far ahead that the driver would block a launch.
class Queue {
public:
  /// Is told how long a wait has lasted, and may end it by throwing.
  using Watchdog = std::function<void(std::chrono::duration<double>)>;

  explicit Queue(bool profile);

  CUstream stream() const { return computeStream.get(); }
  /// Null unless profiling.
  const Profiler *profile() const { return profiler ? &*profiler : nullptr; }
  void setWatchdog(Watchdog callback) { watchdog = std::move(callback); }

  /// `enqueue(stream)` adds a few launches, which a profile lists as `name`.
  template <typename Enqueue>
  void submit(std::string_view name, Enqueue enqueue) {
    throttle();
    if (profiler)
      profiler->begin(name);
    enqueue(stream());
    if (profiler)
      profiler->end();
  }

  /// These block.
  void waitUntil(const std::function<bool()> &isDone) const;
  void waitFor(CUevent event) const;
  void drain();

private:
  void throttle();

  Owned<CUstream> computeStream = makeStream();
  Owned<CUevent> drained = makeEvent();
  std::array<Owned<CUevent>, 4> milestones;
  uint64_t numSubmitted = 0;
  Watchdog watchdog;
  std::optional<Profiler> profiler;
};

} // namespace oslo::runtime::cuda

#endif // OSLO_RUNTIME_CUDA_QUEUE_H
