//===- Stripes.h - A sequence that is dealt out in turn ---------*- C++ -*-===//
//
// Under a causal mask, the last of several contiguous shards has most of the
// work. If rank r holds tokens r, r + ranks and so on, every rank's queries see
// half of every rank's keys (Brandon et al., "Striped Attention", 2023).
//
//===----------------------------------------------------------------------===//

#ifndef OSLO_PASSES_PARTITION_STRIPES_H
#define OSLO_PASSES_PARTITION_STRIPES_H

#include "passes/partition/ShardBuilder.h"

namespace oslo {

/// Each contiguous shard of `length` tokens is first padded with zeros to a
/// multiple of the ranks, so that all send each other the same amount.
class Stripes {
public:
  Stripes(ShardBuilder &builder, AxisSet axes, int64_t length);

  /// Of a rank's stripe.
  int64_t getPaddedLength() const { return ranks * perRank; }

  /// From this rank's contiguous shard along `dim` to its stripe, and back. The
  /// exchange is built once for each shard.
  mlir::Value deal(mlir::Value shard, int64_t dim) const;
  mlir::Value collect(mlir::Value stripe, int64_t dim) const;

  /// Likewise for a dimension that holds the shards of all ranks, one after
  /// another.
  mlir::Value dealAll(mlir::Value shards, int64_t dim) const;
  mlir::Value collectAll(mlir::Value stripes, int64_t dim) const;

private:
  mlir::Value &getStripe(mlir::Value shard, int64_t dim) const;
  mlir::Value transpose(mlir::Value input, int64_t dim, int64_t rows,
                        int64_t columns) const;

  ShardBuilder &builder;
  TensorBuilder &b;
  AxisSet axes;
  int64_t length, ranks, perRank;
};

} // namespace oslo

#endif // OSLO_PASSES_PARTITION_STRIPES_H
