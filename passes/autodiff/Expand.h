//===- Expand.h - Replaces composite ops by their parts ---------*- C++ -*-===//

#ifndef OSLO_PASSES_AUTODIFF_EXPAND_H
#define OSLO_PASSES_AUTODIFF_EXPAND_H

#include "dialects/oslo/Segment.h"

namespace oslo {

/// Expands every op that cannot be sharded as it is, then merges equal ops and
/// drops unused ones.
void expandComposites(mlir::func::FuncOp graph);

/// Likewise expands attention and its gradient in every segment, and marks
/// their insides.
void expandAttention(mlir::ModuleOp module);

/// Likewise expands the transforms of one rank's graph.
void expandTransforms(mlir::func::FuncOp graph);

} // namespace oslo

#endif // OSLO_PASSES_AUTODIFF_EXPAND_H
