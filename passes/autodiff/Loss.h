//===- Loss.h - The loss of one micro-batch ---------------------*- C++ -*-===//
//
// Each micro-batch divides by counts of the whole batch, so that their losses
// and gradients simply add up. A count that depends on inputs alone is a result
// of the graph, which the step sums first, and comes back as an argument.
//
//===----------------------------------------------------------------------===//

#ifndef OSLO_PASSES_AUTODIFF_LOSS_H
#define OSLO_PASSES_AUTODIFF_LOSS_H

#include "dialects/oslo/Segment.h"
#include "dialects/oslo/TensorBuilder.h"

namespace oslo {

struct Loss {
  /// The counts, then the loss.
  llvm::SmallVector<Port> results;
  /// Each tensor of terms, and the f32 gradient of the loss for it.
  llvm::SmallVector<std::pair<mlir::Value, mlir::Value>> seeds;
};

/// Adds the loss to the graph of `call`, which gives the operands of
/// `oslo.loss`. `active` holds the graph's values that have a gradient.
Loss buildLoss(CallOp call, const llvm::DenseSet<mlir::Value> &active);

/// Does that for the counts alone, in the last graph of a forward-only model.
llvm::SmallVector<Port> takeCountsFirst(CallOp call);

/// The f32 weights of `terms`: those `given`, or 1 if that is null, and 0 for
/// the rows that pad a batch.
mlir::Value weighRealSamples(TensorBuilder &b, mlir::Value terms,
                             mlir::Value given);

/// A term of weight 0 may be anything, even NaN.
mlir::Value sumWeighted(TensorBuilder &b, mlir::Value terms,
                        mlir::Value weights);

} // namespace oslo

#endif // OSLO_PASSES_AUTODIFF_LOSS_H
