//===- Queue.h - A rank's streams, and waiting for them ---------*- C++ -*-===//

#ifndef OSLO_RUNTIME_CUDA_QUEUE_H
#define OSLO_RUNTIME_CUDA_QUEUE_H

#include "runtime/backend/Device.h"
#include "runtime/cuda/Driver.h"

#include <array>
#include <chrono>
#include <optional>

namespace oslo::runtime::cuda {

/// Kernels run in one stream. Communication and copies each branch off from it
/// to a stream of their own, and join it again at an `await`. All of a rank's
/// collectives share one stream, so the device runs them in the order of the
/// host's calls, as NCCL requires.
///
/// A collective whose peer has died never ends, and a thread blocked in the
/// driver behind it cannot be woken. So the host only ever waits by polling,
/// and never runs so far ahead that the driver would block a launch.
class Queue {
public:
  struct Watchdog {
    virtual ~Watchdog() = default;
    /// Is called over and over during a wait, and may end it by throwing.
    virtual void look(std::chrono::duration<double> waited) = 0;
    virtual void noteEnd() = 0;
  };

  explicit Queue(uint32_t numEvents);

  /// The stream of the kernels.
  CUstream stream() const { return streams.front().handle.get(); }
  void setWatchdog(Watchdog *chosen) { watchdog = chosen; }
  /// Until then, transfers take the stream of the collectives.
  void separateTransfers() { transferLane = Lane::Transfers; }

  /// `enqueue(stream)` adds a few launches.
  template <typename Enqueue> void submit(Enqueue enqueue) {
    submitTo(Lane::Compute, enqueue);
  }

  /// As `submit`, but the work starts after all earlier kernels and the lane's
  /// earlier work, and runs beside later kernels until `await(event)`. With no
  /// event, the next kernel waits for it.
  template <typename Enqueue>
  void submitBeside(Lane lane, std::optional<uint32_t> event, Enqueue enqueue) {
    // Communication comes with the events of a `Trail`, so it counts twice.
    if (lane == Lane::Collectives || lane == Lane::Transfers)
      throttle(streamOf(lane));
    branch(lane);
    submitTo(lane, enqueue);
    finish(lane, event);
  }

  /// Makes later kernels wait for the latest work that was given `event`.
  void await(uint32_t event) { join(endings[event].get()); }

  /// As those of `Device`.
  void mark(Lane lane);
  std::vector<double> takeMarks();

  /// These block.
  void waitUntil(const std::function<bool()> &isDone) const;
  void waitFor(CUevent event) const;
  /// Until all kernels, and all that they await, have ended.
  void drain() { drain(streams.front()); }

private:
  struct Stream {
    explicit Stream(Lane lane);

    Owned<CUstream> handle;
    std::array<Owned<CUevent>, 4> milestones;
    uint64_t numSubmitted = 0;
  };

  Stream &streamOf(Lane lane) {
    return streams[size_t(lane == Lane::Transfers ? transferLane : lane)];
  }

  template <typename Enqueue> void submitTo(Lane lane, Enqueue enqueue) {
    Stream &target = streamOf(lane);
    throttle(target);
    enqueue(target.handle.get());
  }

  void throttle(Stream &target);
  void branch(Lane lane);
  void finish(Lane lane, std::optional<uint32_t> event);
  void join(CUevent ending);
  void drain(const Stream &target);

  std::array<Stream, kNumLanes> streams{
      Stream(Lane::Compute), Stream(Lane::Collectives), Stream(Lane::Transfers),
      Stream(Lane::ToHost), Stream(Lane::ToDevice)};
  /// A wait binds to the latest record, so each of these serves many times.
  Owned<CUevent> branched = makeEvent(), drained = makeEvent();
  std::vector<Owned<CUevent>> endings;
  Owned<CUevent> blockingEnding = makeEvent();
  Watchdog *watchdog = nullptr;
  Lane transferLane = Lane::Collectives;
  /// The first `numMarks` are in use.
  std::vector<Owned<CUevent>> marks;
  size_t numMarks = 0;
};

} // namespace oslo::runtime::cuda

#endif // OSLO_RUNTIME_CUDA_QUEUE_H
