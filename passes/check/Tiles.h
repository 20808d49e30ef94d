//===- Tiles.h - Halos, and the windows that read them ----------*- C++ -*-===//

#ifndef OSLO_PASSES_CHECK_TILES_H
#define OSLO_PASSES_CHECK_TILES_H

#include "dialects/oslo/OsloOps.h"
#include "dialects/oslo/Windows.h"
#include "passes/check/Contents.h"

namespace oslo {

/// A halo is a part of the tile that receives it, so it stays split.
Contents inferHalo(exec::CollectiveOp op, const Ranks &ranks, Contents source);

/// Notes in `result` whether the `pieces` lie in the order of the ranks that
/// they come from, along the axes that split the joined dimension.
void joinHalos(ConcatOp op, const Ranks &ranks, llvm::ArrayRef<Contents> pieces,
               Contents &result);

/// The axes along which `op` may pick from the rank's shard alone: its part of
/// what other axes have cut, or its window of a tile with halos.
AxisSet getAxesPickedWithin(const Ranks &ranks, const Contents &positions);

/// Checks the `image`, of `shape`, whose last dimensions `windows` slide over,
/// `counts` times each. They must find their halos in place where it is split.
/// Without `counts` it has an element for each window, and only the order of
/// its halos shows.
mlir::LogicalResult checkHalos(mlir::Operation *op, const Ranks &ranks,
                               const Contents &image,
                               llvm::ArrayRef<int64_t> shape,
                               llvm::ArrayRef<Window> windows,
                               llvm::ArrayRef<int64_t> counts = {});

} // namespace oslo

#endif // OSLO_PASSES_CHECK_TILES_H
