//===- Kernels.cpp - Generated kernels, loaded ----------------------------===//

#include "runtime/cuda/Kernels.h"

#include "runtime/support/Text.h"

#include <cstdlib>

namespace oslo::runtime::cuda {

/// A cubin runs on later GPUs of its own major version. For any other, the
/// driver compiles the PTX.
static const void *chooseImage(const program::CudaModule &module,
                               uint32_t capability) {
  for (uint32_t target = capability; target / 10 == capability / 10; --target)
    if (auto cubin = module.cubins.find(target); cubin != module.cubins.end())
      return cubin->second.data();
  return module.ptx.c_str();
}

static bool wantsVariants() {
  const char *value = std::getenv("OSLO_HOPPER_KERNELS");
  return value && std::string_view(value) == "1";
}

Kernels::Kernels(const program::Code &code, uint32_t computeCapability,
                 Queue &queue)
    : code(code), computeCapability(computeCapability),
      usesVariants(wantsVariants()), queue(queue),
      modules(code.cudaModules.size()), functions(code.kernels.size()) {}

CUmodule Kernels::loadModule(uint32_t index) {
  if (!modules.at(index)) {
    CUmodule module = nullptr;
    driver().cuModuleLoadData(
        &module, chooseImage(code.cudaModules[index], computeCapability));
    modules[index] = {module, driver().cuModuleUnload.unchecked};
  }
  return modules[index].get();
}

const program::Kernel &Kernels::getVariant(uint32_t index) const {
  const auto &variants = code.kernels[index].variants;
  auto found = variants.find(computeCapability);
  return code.kernels.at(usesVariants && found != variants.end() ? found->second
                                                                 : index);
}

void Kernels::load(uint32_t index) {
  CUfunction &function = functions.at(index);
  if (function)
    return;
  const program::Kernel &kernel = getVariant(index);
  try {
    driver().cuModuleGetFunction(&function, loadModule(kernel.module),
                                 kernel.name.c_str());
    // Above 48 KiB, a kernel must ask.
    if (kernel.dynamicSharedBytes != 0)
      driver().cuFuncSetAttribute(
          function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
          static_cast<int>(kernel.dynamicSharedBytes));
  } catch (const Error &error) {
    fail("cannot load the kernel '", kernel.name, "' on sm_", computeCapability,
         ": ", error.what());
  }
}

void Kernels::launch(uint32_t index, std::span<void *const> buffers,
                     const program::Settings &settings) {
  parameters.clear();
  for (void *const &buffer : buffers)
    parameters.push_back(&buffer);
  for (const uint32_t &word : settings)
    parameters.push_back(&word);

  const program::Kernel &kernel = getVariant(index);
  queue.submit([&](CUstream stream) {
    check(driver().cuLaunchKernel.unchecked(
              functions[index], kernel.grid[0], kernel.grid[1], kernel.grid[2],
              kernel.block[0], kernel.block[1], kernel.block[2],
              kernel.dynamicSharedBytes, stream,
              const_cast<void **>(parameters.data()), /*extra=*/nullptr),
          kernel.name.c_str());
  });
}

} // namespace oslo::runtime::cuda
