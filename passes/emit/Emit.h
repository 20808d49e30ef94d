//===- Emit.h - From an exec.program to the runtime's program ---*- C++ -*-===//

#ifndef OSLO_PASSES_EMIT_EMIT_H
#define OSLO_PASSES_EMIT_EMIT_H

#include "dialects/exec/ExecOps.h"
#include "runtime/program/Program.h"

#include <filesystem>

namespace oslo {

/// An optional i32 on the module: the one compute capability, such as 90, to
/// assemble cubins for. Other GPUs then compile the PTX as they load it.
inline constexpr llvm::StringLiteral kCudaArchitectureAttr =
    "oslo.cuda_architecture";

/// Translates the allocated programs of one module, a leader and its followers,
/// and compiles their kernels. The context must have the dialects of
/// `registerCodegenDialects`.
mlir::FailureOr<program::Program>
buildProgram(llvm::ArrayRef<exec::ProgramOp> ops);

/// Where the runtime lies if it was built: beside the compiler.
std::filesystem::path getRuntimePath(program::Target target);

} // namespace oslo

#endif // OSLO_PASSES_EMIT_EMIT_H
