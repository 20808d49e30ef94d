//===- GraphFolding.h - Fewer nodes for a picture ---------------*- C++ -*-===//

#ifndef OSLO_PASSES_PLAN_JSON_GRAPHFOLDING_H
#define OSLO_PASSES_PLAN_JSON_GRAPHFOLDING_H

#include "passes/memory/Slices.h"

namespace oslo {

/// Ops of one pass that a picture shows as one node.
struct OpGroup {
  /// The one that stands for all comes first.
  llvm::SmallVector<mlir::Operation *> ops;
  bool isBackward = false;
};

/// Groups the ops of `call`'s partitioned `graph` so that the groups form no
/// cycle. Products, lookups of weights, collectives and other library calls
/// stay apart; the pointwise work between them is joined; and what only casts
/// or rearranges goes with its neighbour. Constants are left out.
std::vector<OpGroup> foldGraph(mlir::func::FuncOp graph, CallOp call);

} // namespace oslo

#endif // OSLO_PASSES_PLAN_JSON_GRAPHFOLDING_H
