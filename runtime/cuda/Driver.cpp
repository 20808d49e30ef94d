//===- Driver.cpp - The CUDA driver ---------------------------------------===//

#include "runtime/cuda/Driver.h"

#include "runtime/support/Text.h"

namespace oslo::runtime::cuda {

static const char *describe(CUresult status) {
  const char *text = nullptr;
  driver().cuGetErrorString.unchecked(status, &text);
  return text ? text : "unknown error";
}

template <> void check(CUresult status, const char *call) {
  if (status != CUDA_SUCCESS)
    fail(call, " failed with CUDA error ", status, ": ", describe(status));
}

const Driver &driver() {
  static const Driver instance;
  return instance;
}

int countGpus() {
  if (CUresult status = driver().cuInit.unchecked(0))
    fail("this program needs an NVIDIA GPU, but the driver says: ",
         describe(status), "; check nvidia-smi and CUDA_VISIBLE_DEVICES");
  int version = 0;
  driver().cuDriverGetVersion(&version);
  if (version / 1000 < CUDA_VERSION / 1000)
    fail("the NVIDIA driver supports CUDA ", version / 1000,
         ", but this program needs CUDA ", CUDA_VERSION / 1000,
         "; update the driver, or build Oslo with an older toolkit");
  int count = 0;
  driver().cuDeviceGetCount(&count);
  return count;
}

static CUdevice deviceAt(int ordinal) {
  CUdevice device = 0;
  driver().cuDeviceGet(&device, ordinal);
  return device;
}

uint32_t computeCapability(int ordinal) {
  int major = 0, minor = 0;
  driver().cuDeviceGetAttribute(
      &major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, deviceAt(ordinal));
  driver().cuDeviceGetAttribute(
      &minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, deviceAt(ordinal));
  return major * 10 + minor;
}

Owned<CUcontext> openGpu(int ordinal) {
  CUdevice device = deviceAt(ordinal);
  CUcontext context = nullptr;
  driver().cuDevicePrimaryCtxRetain(&context, device);
  Owned<CUcontext> owned(context, [device](CUcontext) {
    driver().cuDevicePrimaryCtxRelease.unchecked(device);
  });
  driver().cuCtxSetCurrent(context);
  return owned;
}

Owned<CUstream> makeStream(bool isUrgent) {
  int least = 0, greatest = 0;
  driver().cuCtxGetStreamPriorityRange(&least, &greatest);
  CUstream stream = nullptr;
  driver().cuStreamCreateWithPriority(&stream, CU_STREAM_NON_BLOCKING,
                                      isUrgent ? greatest : least);
  return {stream, driver().cuStreamDestroy.unchecked};
}

Owned<CUevent> makeEvent(unsigned flags) {
  CUevent event = nullptr;
  driver().cuEventCreate(&event, flags);
  return {event, driver().cuEventDestroy.unchecked};
}

bool isReached(CUevent event) {
  CUresult status = driver().cuEventQuery.unchecked(event);
  if (status == CUDA_ERROR_NOT_READY)
    return false;
  check(status, "work on the GPU");
  return true;
}

namespace {
struct DeviceMemory {
  size_t free = 0, total = 0;

  DeviceMemory() { driver().cuMemGetInfo(&free, &total); }
};
} // namespace

uint64_t deviceBytesInUse() {
  DeviceMemory memory;
  return memory.total - memory.free;
}

Owned<std::byte *> allocateOnDevice(uint64_t bytes, const char *purpose) {
  if (bytes == 0)
    return nullptr;
  CUdeviceptr address = 0;
  CUresult status = driver().cuMemAlloc.unchecked(&address, bytes);
  if (status == CUDA_ERROR_OUT_OF_MEMORY) {
    DeviceMemory memory;
    fail(purpose, " needs ", formatBytes(bytes), ", but the GPU has ",
         formatBytes(memory.free), " free of ", formatBytes(memory.total),
         "; free the GPU, or plan again with a smaller --memory");
  }
  check(status, "cuMemAlloc");
  return {reinterpret_cast<std::byte *>(address), [](std::byte *memory) {
            driver().cuMemFree.unchecked(addressOf(memory));
          }};
}

static void checkPinned(CUresult status, const char *call, uint64_t bytes,
                        const char *purpose) {
  if (status == CUDA_ERROR_OUT_OF_MEMORY)
    fail(purpose, " needs ", formatBytes(bytes),
         " of pinned host memory, which this machine does not have free");
  check(status, call);
}

Owned<std::byte *> allocatePinned(uint64_t bytes, const char *purpose) {
  if (bytes == 0)
    return nullptr;
  void *memory = nullptr;
  checkPinned(driver().cuMemHostAlloc.unchecked(&memory, bytes, 0),
              "cuMemHostAlloc", bytes, purpose);
  return {static_cast<std::byte *>(memory), driver().cuMemFreeHost.unchecked};
}

Owned<std::byte *> pin(std::byte *memory, uint64_t bytes, const char *purpose) {
  if (bytes == 0)
    return nullptr;
  checkPinned(driver().cuMemHostRegister.unchecked(memory, bytes, 0),
              "cuMemHostRegister", bytes, purpose);
  return {memory, driver().cuMemHostUnregister.unchecked};
}

void enqueueCopy(void *destination, const void *source, uint64_t bytes,
                 CUstream stream) {
  if (bytes != 0 && destination != source)
    driver().cuMemcpyAsync(addressOf(destination), addressOf(source), bytes,
                           stream);
}

} // namespace oslo::runtime::cuda
