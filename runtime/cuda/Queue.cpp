//===- Queue.cpp - The compute stream, and waiting for it -----------------===//

#include "runtime/cuda/Queue.h"

#include <thread>

namespace oslo::runtime::cuda {

using namespace std::chrono_literals;

/// Keeps the work in flight well under the driver's thousand or so launches.
static constexpr uint64_t kSubmissionsPerMilestone = 48;

Queue::Queue(bool profile) {
  for (Owned<CUevent> &milestone : milestones)
    milestone = makeEvent();
  if (profile)
    profiler.emplace(stream());
}

void Queue::throttle() {
  if (++numSubmitted % kSubmissionsPerMilestone != 0)
    return;
  CUevent oldest =
      milestones[numSubmitted / kSubmissionsPerMilestone % milestones.size()]
          .get();
  waitFor(oldest);
  driver().cuEventRecord(oldest, stream());
}

void Queue::waitUntil(const std::function<bool()> &isDone) const {
  auto start = std::chrono::steady_clock::now();
  while (!isDone()) {
    auto waited = std::chrono::steady_clock::now() - start;
    if (watchdog)
      watchdog(waited);
    // A sleep overshoots by tens of microseconds, which only long waits hide.
    if (waited < 100ms)
      std::this_thread::yield();
    else
      std::this_thread::sleep_for(waited / 1000 < 1ms ? waited / 1000 : 1ms);
  }
}

/// An event that was never recorded counts as done.
void Queue::waitFor(CUevent event) const {
  waitUntil([event] {
    CUresult status = driver().cuEventQuery.unchecked(event);
    if (status == CUDA_ERROR_NOT_READY)
      return false;
    check(status, "work on the GPU");
    return true;
  });
}

void Queue::drain() {
  driver().cuEventRecord(drained.get(), stream());
  waitFor(drained.get());
  if (profiler)
    profiler->collect();
}

} // namespace oslo::runtime::cuda
