//===- StandinTest.h - Tests of the stand-ins themselves --------*- C++ -*-===//

#ifndef OSLO_TEST_STANDINS_STANDINTEST_H
#define OSLO_TEST_STANDINS_STANDINTEST_H

#include "test/standins/Support.h"

#include <cuda.h>
#include <gmock/gmock.h>

#include <cstring>
#include <sysexits.h>

#define EXPECT_REFUSED(statement, text)                                        \
  EXPECT_EXIT(statement, testing::ExitedWithCode(EX_SOFTWARE),                 \
              testing::HasSubstr(text))

namespace oslo::standins {

using Floats = std::vector<float>;

/// Has a current context and a stream.
class StandinTest : public testing::Test {
protected:
  StandinTest() {
    CUcontext context = nullptr;
    cuInit(0);
    cuDevicePrimaryCtxRetain(&context, 0);
    cuCtxSetCurrent(context);
    cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING);
  }

  static float *allocate(size_t count) {
    CUdeviceptr address = 0;
    cuMemAlloc(&address, count * sizeof(float));
    return reinterpret_cast<float *>(address);
  }

  static float *allocatePinned(size_t count) {
    void *memory = nullptr;
    cuMemHostAlloc(&memory, count * sizeof(float), 0);
    return static_cast<float *>(memory);
  }

  void copy(float *destination, const float *source, size_t count) {
    cuMemcpyAsync(reinterpret_cast<CUdeviceptr>(destination),
                  reinterpret_cast<CUdeviceptr>(source), count * sizeof(float),
                  stream);
  }

  CUevent record() {
    CUevent event = nullptr;
    cuEventCreate(&event, CU_EVENT_DISABLE_TIMING);
    cuEventRecord(event, stream);
    return event;
  }

  void drain() {
    for (CUevent event = record(); cuEventQuery(event) != CUDA_SUCCESS;)
      continue;
  }

  float *upload(const Floats &values) {
    float *pinned = allocatePinned(values.size()),
          *device = allocate(values.size());
    std::ranges::copy(values, pinned);
    copy(device, pinned, values.size());
    return device;
  }

  Floats download(const float *device, size_t count) {
    float *pinned = allocatePinned(count);
    copy(pinned, device, count);
    drain();
    return {pinned, pinned + count};
  }

  CUstream stream = nullptr;
};

} // namespace oslo::standins

#endif // OSLO_TEST_STANDINS_STANDINTEST_H
