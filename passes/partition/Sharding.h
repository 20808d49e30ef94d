//===- Sharding.h - Which classes lie on which axes -------------*- C++ -*-===//

#ifndef OSLO_PASSES_PARTITION_SHARDING_H
#define OSLO_PASSES_PARTITION_SHARDING_H

#include "passes/partition/DimClasses.h"
#include "passes/partition/Partitioning.h"

#include "llvm/Support/Error.h"

namespace oslo {

/// Along `axes`, each tensor and op is split on the first of `classes` that it
/// has. Several assignments may split the same dimension. Of several with the
/// same axes, the first that applies counts.
struct Assignment {
  AxisSet axes = 0;
  llvm::SmallVector<DimClass> classes;
  /// If any, it applies only where one of these splits another dimension.
  /// Elsewhere an op leaves its operands split as they are.
  AxisSet beside = 0;
};

/// A plan's choices, applied to the classes of a model.
struct Sharding : Partitioning {
  const DimClasses &classes;
  /// Major to minor.
  llvm::SmallVector<Assignment> assignments = {};

  /// Fails with the reason if the choices do not suit the model.
  static llvm::Expected<Sharding>
  create(ModelOp model, const DimClasses &classes, const Partitioning &choices);

  /// Along which the loss, its counts and the gradients of weights stay partial
  /// sums until the end of the step.
  AxisSet getSummedAxes() const;

  /// Of an input, a parameter or an edge of the model, or of any value that is
  /// no constant if it lay between segments.
  LayoutAttr getLayout(mlir::Value value) const;

  /// Of the gradient of a parameter or an edge.
  LayoutAttr getGradLayout(mlir::Value value) const;
};

} // namespace oslo

#endif // OSLO_PASSES_PARTITION_SHARDING_H
