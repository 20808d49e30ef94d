//===- Cpu.h - Kernels for this machine's processor -------------*- C++ -*-===//

#ifndef OSLO_PASSES_CODEGEN_CPU_CPU_H
#define OSLO_PASSES_CODEGEN_CPU_CPU_H

#include "passes/codegen/kernel/Kernel.h"
#include "runtime/program/Program.h"

#include "llvm/Support/Error.h"

namespace llvm {
class Module;
} // namespace llvm

namespace mlir {
class RewritePatternSet;
} // namespace mlir

namespace oslo::codegen {

/// Adds to `module` a `program::CpuKernelFn` of loops on vectors.
mlir::FailureOr<program::Kernel> emitCpuKernel(const Kernel &kernel,
                                               mlir::ModuleOp module);

/// Spells out the `math` ops that LLVM would turn into calls of libm.
void populateCpuMathPatterns(mlir::RewritePatternSet &patterns);

/// The features that kernels cannot do without, by LLVM's names.
std::vector<std::string> getLeastFeatures();

/// The features of this processor that kernels use, by LLVM's names.
llvm::Expected<std::vector<std::string>> getHostFeatures();

/// Code and constants that run from any address aligned to `kImageAlignment`.
/// `module` has one function, and the image starts with it.
llvm::Expected<std::vector<uint8_t>>
compileCpuImage(llvm::Module &module, llvm::ArrayRef<std::string> features);

inline constexpr uint64_t kImageAlignment = 64;

} // namespace oslo::codegen

#endif // OSLO_PASSES_CODEGEN_CPU_CPU_H
