//===- Driver.h - The CUDA driver -------------------------------*- C++ -*-===//

#ifndef OSLO_RUNTIME_CUDA_DRIVER_H
#define OSLO_RUNTIME_CUDA_DRIVER_H

#include "runtime/cuda/EntryPoint.h"

#include <cuda.h>

namespace oslo::runtime::cuda {

template <> void check(CUresult status, const char *call);

struct Driver {
  SharedLibrary library{
      "libcuda.so.1", "a plan for GPUs needs an NVIDIA GPU and its driver; to "
                      "run on the CPU, give oslo --cluster local:1"};
  OSLO_ENTRY_POINT(cuInit);
  OSLO_ENTRY_POINT(cuDriverGetVersion);
  OSLO_ENTRY_POINT(cuGetErrorString);
  OSLO_ENTRY_POINT(cuDeviceGet);
  OSLO_ENTRY_POINT(cuDeviceGetCount);
  OSLO_ENTRY_POINT(cuDeviceGetAttribute);
  OSLO_ENTRY_POINT(cuDevicePrimaryCtxRetain);
  OSLO_ENTRY_POINT(cuDevicePrimaryCtxRelease);
  OSLO_ENTRY_POINT(cuCtxSetCurrent);
  OSLO_ENTRY_POINT(cuCtxGetStreamPriorityRange);
  OSLO_ENTRY_POINT(cuMemAlloc);
  OSLO_ENTRY_POINT(cuMemFree);
  OSLO_ENTRY_POINT(cuMemHostAlloc);
  OSLO_ENTRY_POINT(cuMemFreeHost);
  OSLO_ENTRY_POINT(cuMemHostRegister);
  OSLO_ENTRY_POINT(cuMemHostUnregister);
  OSLO_ENTRY_POINT(cuMemGetInfo);
  OSLO_ENTRY_POINT(cuMemcpyAsync);
  OSLO_ENTRY_POINT(cuMemsetD8Async);
  OSLO_ENTRY_POINT(cuStreamCreateWithPriority);
  OSLO_ENTRY_POINT(cuStreamDestroy);
  OSLO_ENTRY_POINT(cuStreamWaitEvent);
  OSLO_ENTRY_POINT(cuEventCreate);
  OSLO_ENTRY_POINT(cuEventDestroy);
  OSLO_ENTRY_POINT(cuEventRecord);
  OSLO_ENTRY_POINT(cuEventQuery);
  OSLO_ENTRY_POINT(cuEventElapsedTime);
  OSLO_ENTRY_POINT(cuModuleLoadData);
  OSLO_ENTRY_POINT(cuModuleUnload);
  OSLO_ENTRY_POINT(cuModuleGetFunction);
  OSLO_ENTRY_POINT(cuFuncSetAttribute);
  OSLO_ENTRY_POINT(cuLaunchKernel);
};

/// Loads the driver on first use.
const Driver &driver();

/// Starts the driver, and fails unless it is recent enough and finds a GPU.
int countGpus();

/// Such as 90 for sm_90.
uint32_t computeCapability(int ordinal);

/// Makes a GPU the current one of this thread, for the libraries too. All that
/// follows needs one.
Owned<CUcontext> openGpu(int ordinal);

/// The blocks of an urgent stream's kernels go before those that are waiting.
Owned<CUstream> makeStream(bool isUrgent);
Owned<CUevent> makeEvent(unsigned flags = CU_EVENT_DISABLE_TIMING);
/// Does not block. An event that was never recorded counts as reached.
bool isReached(CUevent event);

/// Null for 0 bytes. `purpose` goes into the message if memory is short.
Owned<std::byte *> allocateOnDevice(uint64_t bytes, const char *purpose);
Owned<std::byte *> allocatePinned(uint64_t bytes, const char *purpose);

/// Pins memory of the caller's for as long as the result lives.
Owned<std::byte *> pin(std::byte *memory, uint64_t bytes, const char *purpose);

/// By all processes.
uint64_t deviceBytesInUse();

inline CUdeviceptr addressOf(const void *pointer) {
  return reinterpret_cast<CUdeviceptr>(pointer);
}

/// Each side is device memory or pinned memory.
void enqueueCopy(void *destination, const void *source, uint64_t bytes,
                 CUstream stream);

} // namespace oslo::runtime::cuda

#endif // OSLO_RUNTIME_CUDA_DRIVER_H
