//===- Kernels.h - Generated kernels, loaded --------------------*- C++ -*-===//

#ifndef OSLO_RUNTIME_CUDA_KERNELS_H
#define OSLO_RUNTIME_CUDA_KERNELS_H

#include "runtime/cuda/Queue.h"
#include "runtime/program/Program.h"

#include <span>

namespace oslo::runtime::cuda {

class Kernels {
public:
  Kernels(const program::Code &code, uint32_t computeCapability, Queue &queue);

  /// Must precede the kernel's first launch. Loading twice does nothing.
  void load(uint32_t kernel);

  void launch(uint32_t kernel, std::span<void *const> buffers,
              const program::Settings &settings);

private:
  /// What this GPU runs for a kernel.
  const program::Kernel &getVariant(uint32_t index) const;
  CUmodule loadModule(uint32_t index);

  const program::Code &code;
  uint32_t computeCapability;
  bool usesVariants;
  Queue &queue;
  std::vector<Owned<CUmodule>> modules;
  std::vector<CUfunction> functions;
  /// Kept between launches, so that a step allocates nothing.
  std::vector<const void *> parameters;
};

} // namespace oslo::runtime::cuda

#endif // OSLO_RUNTIME_CUDA_KERNELS_H
