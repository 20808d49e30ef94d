//===- Cpu.h - Kernels for this machine's processor -------------*- C++ -*-===//

#ifndef OSLO_PASSES_CODEGEN_CPU_CPU_H
#define OSLO_PASSES_CODEGEN_CPU_CPU_H

#include "passes/codegen/kernel/Kernel.h"
#include "runtime/program/Program.h"

namespace mlir {
class RewritePatternSet;
} // namespace mlir

namespace oslo::codegen {

/// Adds to `module` a `program::CpuKernelFn` of loops on vectors.
mlir::FailureOr<program::Kernel> emitCpuKernel(const Kernel &kernel,
                                               mlir::ModuleOp module);

/// Spells out the `math` ops that LLVM would turn into calls of libm.
void populateCpuMathPatterns(mlir::RewritePatternSet &patterns);

} // namespace oslo::codegen

#endif // OSLO_PASSES_CODEGEN_CPU_CPU_H
