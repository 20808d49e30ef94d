//===- ShardingRule.h - The factors along which an op splits ----*- C++ -*-===//

#ifndef OSLO_DIALECTS_OSLO_SHARDINGRULE_H
#define OSLO_DIALECTS_OSLO_SHARDINGRULE_H

#include "dialects/oslo/OsloAttrs.h"

namespace oslo {

/// A factor is a set of dimensions, across an op's operands and results, that
/// are split together. A result that lacks a split factor is partial.
struct ShardingRule {
  /// Marks a dimension that the op needs whole.
  static constexpr int kWhole = -1;

  struct Factor {
    int64_t extent = 0;
    /// Its dimensions are multiples of `extent`, so shards may not be padded.
    bool onlyEven = false;
  };

  /// Elements of a tensor that are positions along a factor, and so move with
  /// the start of the shard.
  struct Positions {
    bool inResult = false;
    unsigned tensor = 0;
    int factor = kWhole;
  };

  struct Dimension {
    bool inResult = false;
    unsigned tensor = 0, dim = 0;
  };

  /// Dimensions that run in the same direction, but that the op needs whole
  /// since an element depends on others along it. A strategy may split them.
  using Link = llvm::SmallVector<Dimension, 4>;

  /// From one term for each operand and result of `op`, in which a letter names
  /// a factor and '_' is whole.
  static ShardingRule fromTerms(mlir::Operation *op,
                                llvm::ArrayRef<llvm::StringRef> operands,
                                llvm::ArrayRef<llvm::StringRef> results);

  /// Prints as in "ab,bc->ac".
  std::string str() const;

  llvm::SmallVector<Factor> factors;
  /// The factor of each dimension.
  llvm::SmallVector<llvm::SmallVector<int>> operands, results;
  Reduction reduction = Reduction::Sum;
  std::optional<Positions> positions;
  llvm::SmallVector<Link, 0> links;
};

} // namespace oslo

#endif // OSLO_DIALECTS_OSLO_SHARDINGRULE_H
