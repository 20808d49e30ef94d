//===- Instructions.h - Kernels and routines, op for op ---------*- C++ -*-===//

#ifndef OSLO_PASSES_EMIT_INSTRUCTIONS_H
#define OSLO_PASSES_EMIT_INSTRUCTIONS_H

#include "passes/codegen/Codegen.h"

namespace oslo::emit {

/// Adds the code, the routines, the groups and events that they use, and the
/// `step` of each stage, which `program` must already list.
mlir::LogicalResult addInstructions(exec::ProgramOp op,
                                    const CodegenOptions &options,
                                    program::Program &program);

} // namespace oslo::emit

#endif // OSLO_PASSES_EMIT_INSTRUCTIONS_H
