//===- Driver.cpp - A stand-in for libcuda --------------------------------===//
//
// It shows eight GPUs with the limits of an H100, of which a process may use
// one, from one thread.
//
//===----------------------------------------------------------------------===//

#include "test/standins/Context.h"
#include "test/standins/Memory.h"
#include "test/standins/Module.h"
#include "test/standins/Streams.h"
#include "test/standins/Support.h"

#include <algorithm>
#include <cstring>

using namespace oslo::standins;

namespace {

constexpr int kNumGpus = 8;
constexpr uint64_t kMemoryBytes = uint64_t{79} << 30, kContextBytes = 512 << 20;
constexpr uint64_t kDefaultSharedBytes = 48 << 10, kMaxSharedBytes = 227 << 10;
constexpr uint32_t kMaxThreads = 1024;
constexpr Dim3 kMaxBlock{1024, 1024, 64}, kMaxGrid{INT32_MAX, 65535, 65535};

struct Event {
  bool isTimed = false;
  /// The tick at which the latest record was reached, or 0 until it is; null
  /// before the first.
  std::shared_ptr<uint64_t> reached;

  bool isDone() const { return !reached || *reached != 0; }
};

struct Function {
  std::weak_ptr<Module> module;
  const Kernel *kernel;
  uint64_t maxDynamicSharedBytes;
};

bool isInitialized = false;
struct {
  int gpu = 0, retains = 0;
} context;
thread_local bool isContextCurrent = false;

Handles<CUevent, Event> events("event");
Handles<CUmodule, Module> modules("module");
Handles<CUfunction, Function> functions("function");

void checkGpu(CUdevice gpu) {
  require(isInitialized, "cuInit has not been called");
  require(gpu >= 0 && gpu < kNumGpus, "there is no GPU ", gpu);
}

void checkLimits(const char *noun, Dim3 found, Dim3 limit) {
  for (size_t i = 0; i < found.size(); ++i)
    require(found[i] >= 1 && found[i] <= limit[i], "dimension ", "xyz"[i],
            " of the ", noun, " is ", found[i], ", but must be from 1 to ",
            limit[i]);
}

void checkShape(const Function &function, const Launch &launch) {
  const Kernel &kernel = *function.kernel;
  checkLimits("grid", launch.grid, kMaxGrid);
  checkLimits("block", launch.block, kMaxBlock);
  uint64_t limit = std::min<uint64_t>(
      kMaxThreads, kernel.maxBlock ? volume(*kernel.maxBlock) : kMaxThreads);
  require(volume(launch.block) <= limit, "a block has ", volume(launch.block),
          " threads, but may have ", limit);
  require(kernel.requiredBlock.value_or(launch.block) == launch.block,
          "the block is not the one that the kernel requires");
  require(launch.dynamicSharedBytes <= function.maxDynamicSharedBytes,
          "the launch asks for ", launch.dynamicSharedBytes,
          " bytes of dynamic shared memory, but may have ",
          function.maxDynamicSharedBytes, "; opt in with cuFuncSetAttribute");
}

/// The back end reorders and caches accesses on the strength of `noalias`.
void checkAliases(const Kernel &kernel, const Launch &launch) {
  for (size_t i = 0; i < kernel.parameters.size(); ++i)
    for (size_t j = 0; j < kernel.parameters.size(); ++j) {
      const Parameter &a = kernel.parameters[i], &b = kernel.parameters[j];
      require(
          i == j || launch.arguments[i] != launch.arguments[j] ||
              !(a.isWritten && b.isAccessed && (a.isNoAlias || b.isNoAlias)),
          "arguments ", i, " and ", j,
          " are one buffer, but are declared noalias");
    }
}

uint64_t freeBytes() {
  return kMemoryBytes - kContextBytes - deviceBytesInUse();
}

/// Whether OSLO_STANDIN_DELAY names the direction of a copy.
bool isDelayed(const Access &to, const Access &from) {
  static const std::string delayed = readVariable("OSLO_STANDIN_DELAY");
  require(delayed.empty() || delayed == "to-host" || delayed == "to-device",
          "OSLO_STANDIN_DELAY is '", delayed,
          "', but must be to-host or to-device");
  return !delayed.empty() &&
         spaceOf((delayed == "to-host" ? to : from).address) == Space::Host;
}

CUresult releaseMemory(Space space, uint64_t address) {
  currentGpu();
  finishAllWork();
  release(space, address);
  return CUDA_SUCCESS;
}

} // namespace

int oslo::standins::currentGpu() {
  require(isContextCurrent && context.retains > 0,
          "this thread has no current context");
  return context.gpu;
}

//===----------------------------------------------------------------------===//
// Devices
//===----------------------------------------------------------------------===//

CUresult cuInit(unsigned flags) {
  require(flags == 0, "the flags of cuInit must be 0");
  isInitialized = true;
  return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *version) {
  *version = CUDA_VERSION;
  return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult status, const char **text) {
  *text = status == CUDA_ERROR_OUT_OF_MEMORY ? "out of memory"
          : status == CUDA_ERROR_NOT_FOUND   ? "named symbol not found"
                                             : nullptr;
  return *text ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuDeviceGetCount(int *count) {
  checkGpu(0);
  *count = kNumGpus;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *gpu, int ordinal) {
  checkGpu(ordinal);
  *gpu = ordinal;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute,
                              CUdevice gpu) {
  static const std::map<CUdevice_attribute, int> values{
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 9},
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 0}};
  checkGpu(gpu);
  require(values.contains(attribute), "device attribute ", attribute,
          " is not modelled");
  *value = values.at(attribute);
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *handle, CUdevice gpu) {
  checkGpu(gpu);
  require(context.retains == 0 || context.gpu == gpu,
          "two GPUs in one process are not modelled");
  context = {gpu, context.retains + 1};
  *handle = reinterpret_cast<CUcontext>(&context);
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice gpu) {
  require(context.retains > 0 && context.gpu == gpu, "the context of GPU ", gpu,
          " is released more often than retained");
  --context.retains;
  return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext handle) {
  isContextCurrent = handle == reinterpret_cast<CUcontext>(&context);
  return CUDA_SUCCESS;
}

//===----------------------------------------------------------------------===//
// Memory
//===----------------------------------------------------------------------===//

CUresult cuMemGetInfo(size_t *free, size_t *total) {
  currentGpu();
  *total = kMemoryBytes;
  *free = freeBytes();
  return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t bytes) {
  currentGpu();
  require(bytes != 0, "cuMemAlloc cannot allocate 0 bytes");
  if (bytes > freeBytes())
    return CUDA_ERROR_OUT_OF_MEMORY;
  *address = allocate(Space::Device, bytes);
  return CUDA_SUCCESS;
}

CUresult cuMemHostAlloc(void **pointer, size_t bytes, unsigned flags) {
  currentGpu();
  *pointer = reinterpret_cast<void *>(allocate(Space::Host, bytes));
  return CUDA_SUCCESS;
}

CUresult cuMemHostRegister(void *pointer, size_t bytes, unsigned flags) {
  currentGpu();
  require(bytes != 0, "cuMemHostRegister cannot register 0 bytes");
  pin({static_cast<std::byte *>(pointer), bytes});
  return CUDA_SUCCESS;
}

CUresult cuMemHostUnregister(void *pointer) {
  return releaseMemory(Space::Host, addressOf(pointer));
}

CUresult cuMemFree(CUdeviceptr address) {
  return releaseMemory(Space::Device, address);
}

CUresult cuMemFreeHost(void *pointer) {
  return releaseMemory(Space::Host, addressOf(pointer));
}

CUresult cuMemcpyAsync(CUdeviceptr destination, CUdeviceptr source,
                       size_t bytes, CUstream stream) {
  currentGpu();
  Access to{destination, bytes, 1, "the destination of a copy"};
  Access from{source, bytes, 1, "the source of a copy"};
  require(!to.overlaps(from), "the two sides of a copy overlap");
  enqueue(
      stream,
      [=] {
        std::memcpy(resolve(to), resolve(from), bytes);
        return true;
      },
      isDelayed(to, from));
  return CUDA_SUCCESS;
}

CUresult cuMemsetD8Async(CUdeviceptr address, unsigned char value, size_t bytes,
                         CUstream stream) {
  currentGpu();
  enqueue(stream, [=] {
    std::memset(resolve({address, bytes, 1, "a memset"}), value, bytes);
    return true;
  });
  return CUDA_SUCCESS;
}

//===----------------------------------------------------------------------===//
// Streams and events
//===----------------------------------------------------------------------===//

CUresult cuCtxGetStreamPriorityRange(int *least, int *greatest) {
  currentGpu();
  *least = 0;
  *greatest = -5;
  return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
  currentGpu();
  *stream = createStream();
  return CUDA_SUCCESS;
}

/// A priority is only a hint, so no order may rest on it.
CUresult cuStreamCreateWithPriority(CUstream *stream, unsigned flags,
                                    int priority) {
  return cuStreamCreate(stream, flags);
}

CUresult cuStreamDestroy(CUstream stream) {
  destroyStream(stream);
  return CUDA_SUCCESS;
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent handle, unsigned flags) {
  require(flags == CU_EVENT_WAIT_DEFAULT, "graphs are not modelled");
  // The copy binds the wait to the latest record so far.
  enqueue(stream, [event = *events[handle]] { return event.isDone(); });
  return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent *handle, unsigned flags) {
  currentGpu();
  *handle = events.add();
  events[*handle]->isTimed = !(flags & CU_EVENT_DISABLE_TIMING);
  return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent handle) {
  events.remove(handle);
  return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent handle, CUstream stream) {
  auto reached = events[handle]->reached = std::make_shared<uint64_t>(0);
  enqueue(stream, [reached] {
    static uint64_t ticks = 0;
    *reached = ++ticks;
    return true;
  });
  return CUDA_SUCCESS;
}

CUresult cuEventQuery(CUevent handle) {
  const Event &event = *events[handle];
  return advanceUntil([&] { return event.isDone(); }) ? CUDA_SUCCESS
                                                      : CUDA_ERROR_NOT_READY;
}

/// Nothing here is timed: a microsecond passes whenever an event is reached.
CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end) {
  for (CUevent handle : {start, end}) {
    const Event &event = *events[handle];
    require(event.isTimed && event.reached,
            "an interval needs two recorded events with timing");
    if (!event.isDone())
      return CUDA_ERROR_NOT_READY;
  }
  *milliseconds =
      1e-3F * float(int64_t(*events[end]->reached - *events[start]->reached));
  return CUDA_SUCCESS;
}

//===----------------------------------------------------------------------===//
// Kernels
//===----------------------------------------------------------------------===//

CUresult cuModuleLoadData(CUmodule *handle, const void *image) {
  currentGpu();
  *handle = modules.add(std::make_shared<Module>(image));
  return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule handle) {
  modules.remove(handle);
  return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *handle, CUmodule module,
                             const char *name) {
  const Kernel *kernel = modules[module]->find(name);
  if (!kernel)
    return CUDA_ERROR_NOT_FOUND;
  uint64_t fixed = kernel->staticSharedBytes();
  require(fixed <= kDefaultSharedBytes, "'", name, "' has ", fixed,
          " bytes of static shared memory, but may have ", kDefaultSharedBytes);
  *handle = functions.add(std::make_shared<Function>(
      Function{modules[module], kernel, kDefaultSharedBytes - fixed}));
  return CUDA_SUCCESS;
}

CUresult cuFuncSetAttribute(CUfunction handle, CUfunction_attribute attribute,
                            int value) {
  require(attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
          "function attribute ", attribute, " is not modelled");
  Function &function = *functions[handle];
  require(!function.module.expired(), "the function's module is unloaded");
  uint64_t total = function.kernel->staticSharedBytes() + unsigned(value);
  require(total <= kMaxSharedBytes, "'", function.kernel->name, "' asks for ",
          total, " bytes of shared memory, but a block has ", kMaxSharedBytes);
  function.maxDynamicSharedBytes = value;
  return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction handle, unsigned gridX, unsigned gridY,
                        unsigned gridZ, unsigned blockX, unsigned blockY,
                        unsigned blockZ, unsigned sharedBytes, CUstream stream,
                        void **arguments, void **extra) {
  currentGpu();
  const Function &function = *functions[handle];
  std::shared_ptr<Module> module = function.module.lock();
  require(module != nullptr, "the function's module is unloaded");
  require(!extra, "packed kernel arguments are not modelled");
  const Kernel &kernel = *function.kernel;
  Place place([&] { return concat("launching '", kernel.name, "'"); });

  Launch launch{
      {gridX, gridY, gridZ}, {blockX, blockY, blockZ}, sharedBytes, {}};
  for (const Parameter &parameter : kernel.parameters)
    std::memcpy(&launch.arguments.emplace_back(), *arguments++,
                parameter.bytes);
  checkShape(function, launch);
  checkAliases(kernel, launch);
  enqueue(stream, [module, &kernel, launch] {
    runGrid(kernel, launch);
    return true;
  });
  return CUDA_SUCCESS;
}
