//===- Bindings.h - Where the trainer finds things --------------*- C++ -*-===//

#ifndef OSLO_PASSES_EMIT_BINDINGS_H
#define OSLO_PASSES_EMIT_BINDINGS_H

#include "dialects/exec/ExecOps.h"
#include "runtime/program/Program.h"

namespace oslo::emit {

/// Adds the parameters, the inputs, and each stage but for its `step`. What
/// several stages bind under one name is listed once.
mlir::LogicalResult addStages(exec::ProgramOp op, program::Program &program);

} // namespace oslo::emit

#endif // OSLO_PASSES_EMIT_BINDINGS_H
