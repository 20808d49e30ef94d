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

} // namespace oslo

#endif // OSLO_PASSES_AUTODIFF_LOSS_H
