//===- Split.h - From one graph to the functions that run -------*- C++ -*-===//

#ifndef OSLO_PASSES_MEMORY_SPLIT_H
#define OSLO_PASSES_MEMORY_SPLIT_H

#include "passes/memory/Slices.h"

namespace oslo {

/// Builds a segment, in no block, of those of the count, forward,
/// input-gradient and weight-gradient functions of `graph` that have results.
/// The loss, the count and the parameters' gradients become sums that each call
/// adds to.
mlir::OwningOpRef<SegmentOp> splitGraph(mlir::func::FuncOp graph,
                                        const OpSet &recomputed,
                                        llvm::StringRef name);

} // namespace oslo

#endif // OSLO_PASSES_MEMORY_SPLIT_H
