//===- SwapMeter.h - What copies cost the kernels ---------------*- C++ -*-===//

#ifndef OSLO_RUNTIME_CUDA_SWAPMETER_H
#define OSLO_RUNTIME_CUDA_SWAPMETER_H

#include "runtime/cuda/Queue.h"

namespace oslo::runtime::cuda {

/// Brackets each wait for a copy with two timed events in the kernels' stream.
class SwapMeter {
public:
  SwapMeter(Queue &queue, uint32_t numEvents, bool hasCopies);

  void noteCopy(uint32_t event, uint64_t bytes);
  /// As `Queue::await`, for any event.
  void await(uint32_t event);
  SwapTotals take();

private:
  struct Wait {
    Owned<CUevent> start = makeEvent(CU_EVENT_DEFAULT),
                   end = makeEvent(CU_EVENT_DEFAULT);
  };

  void readOldest();

  Queue &queue;
  std::vector<bool> isCopy;
  /// A ring, of which those from `numRead` to `numStarted` are in use.
  std::vector<Wait> waits;
  size_t numRead = 0, numStarted = 0;
  SwapTotals totals;
};

} // namespace oslo::runtime::cuda

#endif // OSLO_RUNTIME_CUDA_SWAPMETER_H
