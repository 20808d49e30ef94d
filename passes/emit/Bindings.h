//===- Bindings.h - Where the trainer finds things --------------*- C++ -*-===//

#ifndef OSLO_PASSES_EMIT_BINDINGS_H
#define OSLO_PASSES_EMIT_BINDINGS_H

#include "dialects/exec/ExecOps.h"
#include "runtime/program/Program.h"

namespace oslo::emit {

/// Adds the parameters, the inputs, the outputs and the means, and each stage
/// but for its instructions. What several stages bind under one name is listed
/// once. The first of `ops` says where the parameters are.
mlir::LogicalResult addStages(llvm::ArrayRef<exec::ProgramOp> ops,
                              program::Program &program);

/// The part of a `program::Program` or a `program::Stage` for `entry`, which is
/// forward-only.
auto &getForward(auto &whole, EntryPoint entry) {
  return entry == EntryPoint::Evaluate ? whole.evaluate : whole.predict;
}

} // namespace oslo::emit

#endif // OSLO_PASSES_EMIT_BINDINGS_H
