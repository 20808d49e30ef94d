//===- Partitioning.h - What a plan says of shardings -----------*- C++ -*-===//

#ifndef OSLO_PASSES_PARTITION_PARTITIONING_H
#define OSLO_PASSES_PARTITION_PARTITIONING_H

#include "dialects/oslo/OsloAttrs.h"

namespace oslo {

/// The choices from which the layout of every tensor follows.
struct Partitioning {
  MeshAttr mesh;
  /// What tensor parallelism splits, in order of preference.
  llvm::SmallVector<ParameterDimAttr> splits = {};
  /// Whether what lies between those is split on the sequence.
  bool sequenceParallel = false;
  /// Whether a reduction across the samples covers one micro-batch, on all
  /// data-parallel ranks.
  bool ghostBatches = false;
  TensorMode tensorMode = TensorMode::OneD;
  ContextMode contextMode = ContextMode::Ring;
};

} // namespace oslo

#endif // OSLO_PASSES_PARTITION_PARTITIONING_H
