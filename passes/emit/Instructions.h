//===- Instructions.h - Kernels and routines, op for op ---------*- C++ -*-===//

#ifndef OSLO_PASSES_EMIT_INSTRUCTIONS_H
#define OSLO_PASSES_EMIT_INSTRUCTIONS_H

#include "passes/codegen/Codegen.h"

namespace oslo::emit {

/// Adds the code, the routines, the groups and events that they use, and the
/// bodies of each stage, which `program` must already list. `ops` share the
/// kernels that are equal.
mlir::LogicalResult addInstructions(llvm::ArrayRef<exec::ProgramOp> ops,
                                    const CodegenOptions &options,
                                    program::Program &program);

} // namespace oslo::emit

#endif // OSLO_PASSES_EMIT_INSTRUCTIONS_H
