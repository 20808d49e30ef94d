//===- SwapMeter.cpp - What copies cost the kernels -----------------------===//

#include "runtime/cuda/SwapMeter.h"

#include <utility>

namespace oslo::runtime::cuda {

/// More than the queue lets the host run ahead, so the oldest has always ended.
static constexpr size_t kWaitsInFlight = 256;

SwapMeter::SwapMeter(Queue &queue, uint32_t numEvents, bool hasCopies)
    : queue(queue), isCopy(numEvents), waits(hasCopies ? kWaitsInFlight : 0) {}

void SwapMeter::noteCopy(uint32_t event, uint64_t bytes) {
  isCopy[event] = !waits.empty();
  totals.bytes += bytes;
}

void SwapMeter::await(uint32_t event) {
  if (!isCopy[event])
    return queue.await(event);
  isCopy[event] = false;
  if (numStarted - numRead == waits.size())
    readOldest();
  Wait &wait = waits[numStarted++ % waits.size()];
  driver().cuEventRecord(wait.start.get(), queue.stream());
  queue.await(event);
  driver().cuEventRecord(wait.end.get(), queue.stream());
}

void SwapMeter::readOldest() {
  Wait &wait = waits[numRead++ % waits.size()];
  queue.waitFor(wait.end.get());
  float milliseconds = 0;
  driver().cuEventElapsedTime(&milliseconds, wait.start.get(), wait.end.get());
  totals.stallSeconds += 1e-3 * milliseconds;
}

SwapTotals SwapMeter::take() {
  while (numRead < numStarted)
    readOldest();
  return std::exchange(totals, {});
}

} // namespace oslo::runtime::cuda
