//===- Codegen.h - From kernels to machine code -----------------*- C++ -*-===//

#ifndef OSLO_PASSES_CODEGEN_CODEGEN_H
#define OSLO_PASSES_CODEGEN_CODEGEN_H

#include "dialects/exec/ExecOps.h"
#include "runtime/program/Program.h"

namespace oslo {

struct CodegenOptions {
  Target target = Target::Cpu;
  /// The compute capabilities to assemble cubins for.
  llvm::SmallVector<uint32_t> cudaArchitectures = {80, 90, 100};
  /// Whether CPU code keeps to AVX2, whatever this machine has.
  bool portable = false;
};

/// Compiles `kernels` for this machine's processor or for CUDA, and reports
/// failure by diagnostics. `Code::kernels` keeps their order and names, which
/// must be C identifiers. A kernel's buffers are its arguments, then its
/// results; they overlap only if it is `in_place`.
///
/// It loads dialects, so a pass that calls it must list those of
/// `registerCodegenDialects` as its dependent dialects.
mlir::FailureOr<program::Code>
compileKernels(llvm::ArrayRef<exec::KernelOp> kernels,
               const CodegenOptions &options);

void registerCodegenDialects(mlir::DialectRegistry &registry);

/// Registers `--oslo-print-kernels`.
void registerPrintKernelsPass();

} // namespace oslo

#endif // OSLO_PASSES_CODEGEN_CODEGEN_H
