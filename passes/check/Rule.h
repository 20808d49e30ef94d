//===- Rule.h - The ways in which an op can run on shards -------*- C++ -*-===//

#ifndef OSLO_PASSES_CHECK_RULE_H
#define OSLO_PASSES_CHECK_RULE_H

#include "passes/check/Contents.h"

#include <functional>

namespace oslo {

/// A sharding rule with its shapes. Along one axis, and likewise under the deal
/// of each visitor, an op runs on replicas, on the shards of one factor, or,
/// where it is linear, on partial sums.
struct Rule {
  struct Tensor {
    llvm::SmallVector<int64_t> shape;
    /// Of each dimension; negative if it may not be split.
    llvm::SmallVector<int> factors;
  };

  /// An operand that holds positions along a factor, and must be shifted to
  /// the shard if that factor is split.
  struct Positions {
    unsigned operand;
    int factor;
  };

  /// Runs on behalf of `op`, at which it reports a failure.
  mlir::FailureOr<llvm::SmallVector<Contents>>
  apply(mlir::Operation *op, const Ranks &ranks,
        llvm::ArrayRef<Contents> contents) const;

  llvm::StringRef name;
  llvm::SmallVector<Tensor> operands, results;
  Reduction reduction = Reduction::Sum;
  std::optional<Positions> positions;
  /// Along these axes the positions may also pick from the first operand's own
  /// shard alone, which then stays split.
  AxisSet picksOwn = 0;
  /// Factors that only these axes may split.
  llvm::SmallDenseMap<int, AxisSet> limits;
  /// Whether the result holds its one operand's elements.
  bool copies = false;
  /// Whether the result holds some elements of its operands, unchanged.
  bool picks = false;
  /// Whether it combines no two elements of one operand, so that a halo stays
  /// one, and the results of attention on several blocks may be merged.
  bool keepsElements = false;
  /// With no operand marked, whether the result is zero.
  std::function<bool(llvm::ArrayRef<bool>)> isLinearIn;
};

} // namespace oslo

#endif // OSLO_PASSES_CHECK_RULE_H
