//===- Sharding.h - Which classes lie on which axes -------------*- C++ -*-===//

#ifndef OSLO_PASSES_PARTITION_SHARDING_H
#define OSLO_PASSES_PARTITION_SHARDING_H

#include "passes/partition/DimClasses.h"

#include "llvm/Support/Error.h"

namespace oslo {

/// An assignment of dimension classes to mesh axes. The batch lies on `dp` and
/// `mb`. On `tp`, each tensor and op is split on the first of `splits` that it
/// has; with `sequenceParallel`, what lies between those is split on the
/// sequence. With `ghostBatches`, a reduction across the samples covers one
/// micro-batch, on all data-parallel ranks.
struct Sharding {
  const DimClasses &classes;
  MeshAttr mesh;
  llvm::SmallVector<DimClass> splits;
  bool sequenceParallel = false, ghostBatches = false;

  /// From a plan's choices, if they suit the model.
  static llvm::Expected<Sharding>
  create(ModelOp model, const DimClasses &classes, MeshAttr mesh,
         llvm::ArrayRef<ParameterDimAttr> splits, bool sequenceParallel,
         bool ghostBatches);

  AxisSet getBatchAxes() const { return mesh.getActive(kBatchAxes); }
  /// A split over one rank still counts, since it may pad.
  AxisSet getTensorAxis() const {
    return mesh.getTp() > 1 || !splits.empty() ? axisBit(Axis::Tensor) : 0;
  }

  /// Of an input, a parameter or an edge of the model.
  LayoutAttr getLayout(mlir::Value value) const;

  /// Of the gradient of a parameter or an edge. That of a parameter stays a
  /// partial sum until the end of the step.
  LayoutAttr getGradLayout(mlir::Value value) const;
};

} // namespace oslo

#endif // OSLO_PASSES_PARTITION_SHARDING_H
