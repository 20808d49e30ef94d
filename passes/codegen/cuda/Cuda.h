//===- Cuda.h - Kernels for NVIDIA GPUs -------------------------*- C++ -*-===//

#ifndef OSLO_PASSES_CODEGEN_CUDA_CUDA_H
#define OSLO_PASSES_CODEGEN_CUDA_CUDA_H

#include "passes/codegen/kernel/Kernel.h"
#include "runtime/program/Program.h"

namespace oslo::codegen {

/// Adds to `module` the function that each thread runs, and its shared memory.
mlir::FailureOr<program::Kernel> emitCudaKernel(const Kernel &kernel,
                                                mlir::ModuleOp module);

/// Expands exp and tanh where they are marked `afn`, to within 2^-15.
void populateCudaMathPatterns(mlir::RewritePatternSet &patterns);

} // namespace oslo::codegen

#endif // OSLO_PASSES_CODEGEN_CUDA_CUDA_H
