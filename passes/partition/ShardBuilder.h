//===- ShardBuilder.h - Builds one rank's part of a graph -------*- C++ -*-===//

#ifndef OSLO_PASSES_PARTITION_SHARDBUILDER_H
#define OSLO_PASSES_PARTITION_SHARDBUILDER_H

#include "passes/partition/OpSharding.h"
#include "passes/partition/Partitioner.h"
#include "passes/partition/Resharder.h"

namespace oslo {

struct LocalRoute;

using Shards = llvm::SmallVector<Shard>;

/// Knows the shards of the global values that were visited so far. Whatever
/// fails does so because micro-batches would have to exchange values.
class ShardBuilder {
public:
  ShardBuilder(mlir::Location loc, const Sharding &sharding)
      : sharding(sharding), b(loc, loc.getContext()),
        resharder(b, sharding.mesh, sharding.ghostBatches) {}

  void define(mlir::Value global, Shard shard);
  /// For a shard whose padding is zero, as that of a parameter always is.
  void noteZeroPadding(mlir::Value local) { zeroedDims[local] = ~0U; }

  /// The layout in which `global` is at hand; null for a constant.
  LayoutAttr getLayout(mlir::Value global) const {
    return shards.lookup(global).layout;
  }
  /// Reshards `global`, once for each layout. Padding may hold anything.
  mlir::FailureOr<mlir::Value> getLocal(mlir::Value global, LayoutAttr layout);

  /// What a strategy made of `local` in the way that `how` names; null at
  /// first. So a gradient finds what its forward op has exchanged already.
  mlir::Value &getExchanged(mlir::Value local, mlir::Attribute how) {
    return exchanged[{local, how}];
  }

  /// Whether the factor can be split along `axes` too.
  bool canSplit(const OpSharding &choice, int factor, AxisSet axes) const;

  /// As the op takes it under `choice`: with the identity as the padding of
  /// what is reduced, and with positions relative to the shard.
  mlir::FailureOr<mlir::Value> buildOperand(const OpSharding &choice,
                                            mlir::OpOperand &operand);
  mlir::FailureOr<llvm::SmallVector<mlir::Value>>
  buildOperands(const OpSharding &choice);
  /// Runs the op, unchanged, on shards of its operands.
  mlir::FailureOr<Shards> build(const OpSharding &choice);
  Shards buildOn(const OpSharding &choice, mlir::ValueRange operands);

  const Sharding &sharding;
  TensorBuilder b;
  Resharder resharder;
  ShardObserver observer;
  /// Along which a reshape takes or gives shards of extent 1.
  AxisSet thinAxes = 0;
  /// Of each global value that holds the rows of experts.
  llvm::DenseMap<mlir::Value, std::shared_ptr<const LocalRoute>> routes;

private:
  mlir::FailureOr<Shard> buildConstant(mlir::OpResult value, LayoutAttr layout);

  /// Each value as it is produced, and in the other layouts that it is used in.
  llvm::DenseMap<mlir::Value, Shard> shards;
  llvm::DenseMap<std::pair<mlir::Value, mlir::Attribute>, mlir::Value>
      resharded, exchanged;
  /// A bit for each dimension of a shard whose padding is known to be zero.
  llvm::DenseMap<mlir::Value, unsigned> zeroedDims;
};

} // namespace oslo

#endif // OSLO_PASSES_PARTITION_SHARDBUILDER_H
