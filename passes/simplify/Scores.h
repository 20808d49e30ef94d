//===- Scores.h - The scale, masks and bias of attention --------*- C++ -*-===//

#ifndef OSLO_PASSES_SIMPLIFY_SCORES_H
#define OSLO_PASSES_SIMPLIFY_SCORES_H

#include "passes/simplify/Expression.h"

namespace oslo {

/// The operand of a softmax as `scale` * `product` + the sum of `addends`,
/// where all `conditions` hold. Scalars are those of an `Expression`.
struct Scores {
  struct Condition {
    mlir::Value holds;
    /// What the model adds, or puts in the score's place, where it does not.
    double fill = 0;
  };

  /// Empty if `input` has another form. `term` names its dimensions.
  static std::optional<Scores> read(Expression &expression, mlir::Value input,
                                    llvm::StringRef term);

  /// The result of an `oslo.contract`.
  Named product;
  double scale = 1;
  llvm::SmallVector<mlir::Value> addends;
  llvm::SmallVector<Condition> conditions;
};

/// What `oslo.attention` can hide by position alone.
struct Band {
  bool causal = false;
  int64_t window = 0;

  /// Empty if `mask` is another pattern. It is a map of iotas to [queries,
  /// keys].
  static std::optional<Band> of(MapOp mask);
};

} // namespace oslo

#endif // OSLO_PASSES_SIMPLIFY_SCORES_H
