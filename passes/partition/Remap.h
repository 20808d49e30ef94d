//===- Remap.h - Tensors that only rearrange another ------------*- C++ -*-===//

#ifndef OSLO_PASSES_PARTITION_REMAP_H
#define OSLO_PASSES_PARTITION_REMAP_H

#include "passes/partition/Fetcher.h"

namespace oslo {

/// A tensor as a choice of the positions of `source`, along each dimension by
/// itself. Periodic padding is one, and so are a crop, a roll and a flip.
struct Remap {
  /// With all its positions as they are.
  static Remap of(mlir::Value value);
  /// Looks through slices, pads, concatenations and gathers at fixed positions
  /// along `dims`, as long as they fill with `fill` alone.
  static Remap trace(mlir::Value value, llvm::ArrayRef<int64_t> dims,
                     double fill);

  /// From positions of the tensor to those of `source`.
  Positions translate(int64_t dim, Positions wanted) const;

  mlir::Value source;
  /// For each dimension; empty if it is taken as it is.
  llvm::SmallVector<Positions, 0> positions;
};

/// Where in its operand each element of a slice, a pad or a gather is, or where
/// in its result a scatter puts each update. Empty if that is not known.
Positions getFixedPositions(mlir::Operation *op);
/// How many of those there are for each element of the dimension.
int64_t countTaps(mlir::Operation *op);

} // namespace oslo

#endif // OSLO_PASSES_PARTITION_REMAP_H
