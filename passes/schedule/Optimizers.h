//===- Optimizers.h - The formulas of the update ----------------*- C++ -*-===//
//
// docs/optimizers.md writes them out. No state changes in a step whose squared
// norm is not finite, which all ranks see alike.
//
//===----------------------------------------------------------------------===//

#ifndef OSLO_PASSES_SCHEDULE_OPTIMIZERS_H
#define OSLO_PASSES_SCHEDULE_OPTIMIZERS_H

#include "dialects/oslo/TensorBuilder.h"

namespace oslo {

/// What turns a gradient as it is summed into its true value.
inline Scalar getUnscaling(ScalarBuilder &s) {
  return s.f32(1) / s.setting(Setting::LossScale);
}

struct UpdateOperands {
  /// A scalar, of all gradients.
  mlir::Value squaredNorm;
  /// Of the parameter that each row belongs to. `whole` is what the optimizer
  /// knows of all of it: LAMB's squared norms, or NovoGrad's second moment.
  mlir::Value rates, decays;
  llvm::SmallVector<mlir::Value> whole;
  /// Of [rows, columns]: the gradients, the master copy, and then the buffers
  /// of `Optimizer::getStateNames`.
  mlir::ValueRange elements;
};

/// The new master copy and state.
llvm::SmallVector<mlir::Value> applyOptimizer(TensorBuilder &b,
                                              Optimizer optimizer,
                                              const UpdateOperands &operands);

/// The tensors whose squares must first be summed over each whole parameter.
/// Of `elements`, it needs the first `countNormReads`.
llvm::SmallVector<mlir::Value> getNormed(TensorBuilder &b, Optimizer optimizer,
                                         const UpdateOperands &operands);

/// How many tensors that gives.
inline int64_t countNorms(Optimizer optimizer) {
  return optimizer.kind == OptimizerKind::Lamb ? 2 : optimizer.usesNorms();
}

inline int64_t countNormReads(Optimizer optimizer) {
  return optimizer.kind == OptimizerKind::Lamb ? 4 : optimizer.usesNorms();
}

/// NovoGrad's new second `moments`, from the parameters' squared `norms`.
mlir::Value averageNorms(TensorBuilder &b, mlir::Value squaredNorm,
                         mlir::Value norms, mlir::Value moments);

} // namespace oslo

#endif // OSLO_PASSES_SCHEDULE_OPTIMIZERS_H
