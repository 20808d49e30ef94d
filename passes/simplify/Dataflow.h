//===- Dataflow.h - What the ops of a model lead to -------------*- C++ -*-===//

#ifndef OSLO_PASSES_SIMPLIFY_DATAFLOW_H
#define OSLO_PASSES_SIMPLIFY_DATAFLOW_H

#include "dialects/oslo/OsloOps.h"

namespace oslo {

using OpTest = llvm::function_ref<bool(mlir::Operation *)>;

/// A product, or attention.
bool multipliesMatrices(mlir::Operation *op);

/// The ops that pass `isGoal`, and those that one of them depends on. What
/// passes `isBarrier` does not count as depending on its operands.
llvm::DenseSet<mlir::Operation *> findAncestors(ModelOp model, OpTest isGoal,
                                                OpTest isBarrier = {});

/// As `findAncestors`, but through one operand of each `oslo.mode` alone.
llvm::DenseSet<mlir::Operation *> findOpsOfMode(ModelOp model, bool isTraining,
                                                OpTest isGoal);

/// What the loss and the updates need in training. A rewrite should treat those
/// ops as it would if there were no others.
llvm::DenseSet<mlir::Operation *> findTrainingOps(ModelOp model);

/// Null unless just one use of `value` is by one of `ops`.
mlir::OpOperand *getOnlyUse(mlir::Value value,
                            const llvm::DenseSet<mlir::Operation *> &ops);

/// The ops that pass `isSource`, and those that depend on one of them.
llvm::DenseSet<mlir::Operation *> findDescendants(ModelOp model,
                                                  OpTest isSource);

/// The ops that depend on a float parameter that is no buffer.
llvm::DenseSet<mlir::Operation *> findWeighted(ModelOp model);

/// A letter that `indices` lacks.
char getFreeIndex(llvm::StringRef indices);

} // namespace oslo

#endif // OSLO_PASSES_SIMPLIFY_DATAFLOW_H
