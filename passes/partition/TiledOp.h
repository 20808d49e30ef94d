//===- TiledOp.h - An op whose linked dimensions are split ------*- C++ -*-===//

#ifndef OSLO_PASSES_PARTITION_TILEDOP_H
#define OSLO_PASSES_PARTITION_TILEDOP_H

#include "passes/partition/Remap.h"

namespace oslo {

/// How one dimension is cut into tiles.
struct Tiling {
  /// A table of `width` positions for each rank.
  Positions
  tabulate(int64_t width,
           llvm::function_ref<int64_t(int64_t rank, int64_t column)> get) const;

  AxisSet axes;
  int64_t ranks, extent, tile;
};

/// What the ways of exchanging halos have in common.
class TiledOp {
public:
  /// The op's result on one rank, or nothing if it is left to the general
  /// rules.
  using Result = std::optional<mlir::FailureOr<mlir::Value>>;

  TiledOp(ShardBuilder &builder, const OpSharding &given)
      : builder(builder), fetcher(builder), op(given.op), choice(given) {}

  /// The axes of tiles that the plan puts on a dimension.
  AxisSet getPlannedAxes(mlir::Value value, int64_t dim) const;
  /// The same, or none if every rank has all of it anyway.
  AxisSet getHeldAxes(mlir::Value value, int64_t dim) const;
  Tiling getTiling(mlir::Value value, int64_t dim, AxisSet axes) const;

  /// These do nothing, and say so, if another factor has one of the axes.
  bool split(int factor, AxisSet axes);
  bool split(const ShardingRule::Link &link, AxisSet axes);

  /// The tile of the source of `remap`, which stands for an operand. `steps`
  /// has a request for each linked dimension that is split, in positions of the
  /// operand. They become what is to be fetched of that tile, in turn.
  mlir::FailureOr<mlir::Value> getSource(unsigned operand, const Remap &remap,
                                         llvm::SmallVectorImpl<Fetch> &steps);

  mlir::RankedTensorType getLocalType() const;

  ShardBuilder &builder;
  Fetcher fetcher;
  mlir::Operation *op;
  OpSharding choice;
};

/// For a convolution, a pool or an unpool.
TiledOp::Result slideWindows(TiledOp &tiled);

} // namespace oslo

#endif // OSLO_PASSES_PARTITION_TILEDOP_H
