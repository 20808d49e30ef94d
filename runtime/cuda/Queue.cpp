//===- Queue.cpp - A rank's streams, and waiting for them -----------------===//

#include "runtime/cuda/Queue.h"

#include "runtime/support/Pulse.h"

#include <thread>
#include <utility>

namespace oslo::runtime::cuda {

using namespace std::chrono_literals;

/// Keeps the work in flight well under the driver's thousand or so launches.
static constexpr uint64_t kSubmissionsPerMilestone = 48;

// NCCL's few blocks must not queue behind the thousands of a product, since
// other ranks wait for them.
Queue::Stream::Stream(Lane lane)
    : handle(makeStream(/*isUrgent=*/lane == Lane::Collectives ||
                        lane == Lane::Transfers)) {
  for (Owned<CUevent> &milestone : milestones)
    milestone = makeEvent();
}

Queue::Queue(uint32_t numEvents) : endings(numEvents) {
  for (Owned<CUevent> &ending : endings)
    ending = makeEvent();
}

void Queue::throttle(Stream &target) {
  if (++target.numSubmitted % kSubmissionsPerMilestone != 0)
    return;
  uint64_t round = target.numSubmitted / kSubmissionsPerMilestone;
  CUevent oldest = target.milestones[round % target.milestones.size()].get();
  waitFor(oldest);
  driver().cuEventRecord(oldest, target.handle.get());
}

void Queue::branch(Lane lane) {
  driver().cuEventRecord(branched.get(), stream());
  driver().cuStreamWaitEvent(streamOf(lane).handle.get(), branched.get(),
                             CU_EVENT_WAIT_DEFAULT);
}

void Queue::finish(Lane lane, std::optional<uint32_t> event) {
  CUevent ending = (event ? endings[*event] : blockingEnding).get();
  driver().cuEventRecord(ending, streamOf(lane).handle.get());
  if (!event)
    join(ending);
}

void Queue::join(CUevent ending) {
  submit([&](CUstream compute) {
    driver().cuStreamWaitEvent(compute, ending, CU_EVENT_WAIT_DEFAULT);
  });
}

void Queue::waitUntil(const std::function<bool()> &isDone) const {
  auto start = std::chrono::steady_clock::now();
  while (!isDone()) {
    auto waited = std::chrono::steady_clock::now() - start;
    if (watchdog)
      watchdog->look(waited);
    // A sleep overshoots by tens of microseconds, which only long waits hide.
    if (waited < 100ms)
      std::this_thread::yield();
    else
      std::this_thread::sleep_for(waited / 1000 < 1ms ? waited / 1000 : 1ms);
  }
  noteProgress();
  if (watchdog)
    watchdog->noteEnd();
}

void Queue::waitFor(CUevent event) const {
  waitUntil([event] { return isReached(event); });
}

void Queue::drain(const Stream &target) {
  driver().cuEventRecord(drained.get(), target.handle.get());
  waitFor(drained.get());
}

void Queue::mark(Lane lane) {
  if (numMarks == marks.size())
    marks.push_back(makeEvent(CU_EVENT_DEFAULT));
  driver().cuEventRecord(marks[numMarks++].get(), streamOf(lane).handle.get());
}

std::vector<double> Queue::takeMarks() {
  for (const Stream &target : streams)
    drain(target);
  std::vector<double> times(std::exchange(numMarks, 0));
  for (size_t i = 1; i < times.size(); ++i) {
    float milliseconds = 0;
    driver().cuEventElapsedTime(&milliseconds, marks[0].get(), marks[i].get());
    times[i] = 1e-3 * milliseconds;
  }
  return times;
}

} // namespace oslo::runtime::cuda
