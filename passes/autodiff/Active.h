//===- Active.h - The values that have a gradient ---------------*- C++ -*-===//

#ifndef OSLO_PASSES_AUTODIFF_ACTIVE_H
#define OSLO_PASSES_AUTODIFF_ACTIVE_H

#include "dialects/oslo/OsloOps.h"

namespace oslo {

/// Adds the values of `block` from which a gradient can flow back to a trained
/// parameter, or to a value that is in `active` already.
inline void markActive(mlir::Block &block,
                       llvm::DenseSet<mlir::Value> &active) {
  auto isActive = [&](mlir::Value value) { return active.contains(value); };
  for (mlir::Operation &op : block) {
    auto parameter = llvm::dyn_cast<ParameterOp>(op);
    if (parameter ? parameter.isTrained()
                  : !llvm::isa<StopGradientOp>(op) &&
                        llvm::any_of(op.getOperands(), isActive))
      active.insert_range(
          llvm::make_filter_range(op.getResults(), isFloatTensor));
  }
}

} // namespace oslo

#endif // OSLO_PASSES_AUTODIFF_ACTIVE_H
