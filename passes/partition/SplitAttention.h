//===- SplitAttention.h - Attention over a split sequence -------*- C++ -*-===//

#ifndef OSLO_PASSES_PARTITION_SPLITATTENTION_H
#define OSLO_PASSES_PARTITION_SPLITATTENTION_H

#include "dialects/oslo/Attention.h"
#include "passes/partition/ShardBuilder.h"

namespace oslo {

/// Attention or its gradient, with contiguous shards of the sequence along
/// `axes` on the way in and out.
struct SplitAttention {
  /// Gives 'q' or 'k' for a tensor's term, or 0 if the tensor is not split.
  using PickSplit = llvm::function_ref<char(llvm::StringRef)>;

  /// `choice`, with the dimensions that `pick` names split too.
  OpSharding splitSequence(PickSplit pick) const;
  mlir::FailureOr<llvm::SmallVector<mlir::Value>>
  buildOperands(PickSplit pick) const;
  /// A result that is not split is a partial sum along `axes`.
  Shards describeResults(PickSplit pick, mlir::ValueRange locals) const;

  /// The op on other operands, whose shapes give those of its results.
  mlir::Operation *clone(mlir::ValueRange operands) const;

  /// Of the whole, for 'q' or 'k'.
  int64_t getLength(char index) const;
  int64_t getShardLength(char index) const {
    return builder.sharding.mesh.getShardExtent(getLength(index), axes);
  }
  int64_t getRanks() const { return builder.sharding.mesh.getSize(axes); }

  ShardBuilder &builder;
  const OpSharding &choice;
  AttentionForm form;
  AxisSet axes;
};

/// Queries stay, and keys and values travel round the ranks.
mlir::FailureOr<Shards> attendInRing(const SplitAttention &attention);

/// The ranks trade their parts of the sequence for parts of the heads.
mlir::FailureOr<Shards> attendByHeads(const SplitAttention &attention);

/// `input` with the dimensions from `dim` on, `count` of them, reshaped to
/// `extents`.
mlir::Value reshapeDims(TensorBuilder &b, mlir::Value input, size_t dim,
                        size_t count, llvm::ArrayRef<int64_t> extents);

} // namespace oslo

#endif // OSLO_PASSES_PARTITION_SPLITATTENTION_H
