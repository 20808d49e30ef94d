//===- Cuts.h - Where to cut a graph into segments --------------*- C++ -*-===//

#ifndef OSLO_PASSES_SEGMENT_CUTS_H
#define OSLO_PASSES_SEGMENT_CUTS_H

#include "mlir/IR/Operation.h"

namespace oslo {

/// The positions in `ops` at which a new segment starts, ascending and without
/// 0. `ops` are those that depend on a parameter, in order; `isAnchor` tells
/// the ones with real work, and every segment gets at least one.
llvm::SmallVector<size_t>
findCuts(llvm::ArrayRef<mlir::Operation *> ops,
         llvm::function_ref<bool(mlir::Operation *)> isAnchor);

} // namespace oslo

#endif // OSLO_PASSES_SEGMENT_CUTS_H
