//===- Slices.h - The ops that some results need ----------------*- C++ -*-===//

#ifndef OSLO_PASSES_MEMORY_SLICES_H
#define OSLO_PASSES_MEMORY_SLICES_H

#include "dialects/oslo/Segment.h"

namespace oslo {

using OpSet = llvm::DenseSet<mlir::Operation *>;

/// The ops that compute `roots`, going back only through those that `follow`
/// accepts.
OpSet getSlice(mlir::ValueRange roots,
               llvm::function_ref<bool(mlir::Operation *)> follow);

llvm::SmallVector<Port> getResultsOfKinds(mlir::func::FuncOp graph,
                                          llvm::ArrayRef<PortKind> kinds);
llvm::SmallVector<mlir::Value> getValues(llvm::ArrayRef<Port> ports);

/// The ops that depend on the whole batch's value of a tally.
OpSet getTallyReaders(mlir::func::FuncOp graph);

/// The ops of a segment's graph that its results and the loss need, but for
/// those readers.
OpSet getForwardOps(mlir::func::FuncOp graph);

/// The other ops that its gradients and the loss need.
OpSet getBackwardOps(mlir::func::FuncOp graph, const OpSet &forward);

/// Whether `op` is a call of its own, whose operands and results are in memory.
bool isLibraryOp(mlir::Operation *op);

/// Whether `op` can be computed inside its consumer's kernel, element by
/// element.
bool isElementwise(mlir::Operation *op);

/// `total` plus `term`. A product or a scatter adds into the total's buffer by
/// itself, unless its result `isShared` with other users.
mlir::Value addTo(mlir::Value total, mlir::Value term, bool isShared,
                  TensorBuilder &b);

} // namespace oslo

#endif // OSLO_PASSES_MEMORY_SLICES_H
