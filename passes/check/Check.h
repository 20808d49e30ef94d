//===- Check.h - The proofs behind --exec-check -----------------*- C++ -*-===//
//
// They use nothing of the passes whose work they check. Each visits a routine
// or stage once, however many calls and ranks run it, and reports its first
// refusal as a diagnostic.
//
//===----------------------------------------------------------------------===//

#ifndef OSLO_PASSES_CHECK_CHECK_H
#define OSLO_PASSES_CHECK_CHECK_H

#include "dialects/exec/ExecOps.h"

namespace oslo {

/// Messages and collectives between stages match, and no wait cycle exists.
mlir::LogicalResult checkCommunication(exec::ProgramOp program);

/// Buffers and frames lie inside their frame, and apart while they are live.
/// Ops that pass this share memory only through views and arguments.
mlir::LogicalResult checkOverlap(exec::ProgramOp program);

/// Every read follows a write, nothing races with work that gave an event, and
/// no op writes what it also uses through another operand, unless it may work
/// in place. A forward-only program writes nothing that it borrows.
mlir::LogicalResult checkAccesses(exec::ProgramOp program);

/// No partial sum is used as a value, and a step leaves the state as it is
/// declared and the metrics whole. Needs the other three proofs.
mlir::LogicalResult checkShardings(exec::ProgramOp program);

/// The programs of `module` differ in their entry points, and agree on where
/// the parameters lie.
mlir::LogicalResult checkSharing(mlir::ModuleOp module);

/// Whether a forward-only program of the module may overwrite `alloc`, which is
/// persistent in the step.
bool isLent(exec::AllocOp alloc);

/// Whether `alloc` is persistent in a forward-only program for the step's sake,
/// and is not one of that program's inputs.
bool isBorrowed(exec::AllocOp alloc);

} // namespace oslo

#endif // OSLO_PASSES_CHECK_CHECK_H
