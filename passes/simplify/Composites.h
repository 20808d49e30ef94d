//===- Composites.h - The matchers of --oslo-find-composites ----*- C++ -*-===//

#ifndef OSLO_PASSES_SIMPLIFY_COMPOSITES_H
#define OSLO_PASSES_SIMPLIFY_COMPOSITES_H

#include "passes/simplify/Formula.h"

namespace oslo {

/// Another way to compute a formula: as the element at `indices` of the tensor
/// that `build` gives.
struct Replacement {
  std::string indices;
  std::function<mlir::Value(TensorBuilder &)> build;
};

std::optional<Replacement> matchMean(const Formula &root);
/// Wants means as `oslo.mean`.
std::optional<Replacement> matchNorm(const Formula &root);
std::optional<Replacement> matchCrossEntropy(const Formula &root);
std::optional<Replacement> matchSoftmax(const Formula &root);

/// The operand of a reduction over one dimension, with that dimension last.
struct Rows {
  /// Names the reduced dimension `index`.
  static std::optional<Rows> of(const Formula &reduction, char index);
  /// One for each index of `root` that may be the reduced dimension.
  static std::vector<Rows> within(const Formula &root,
                                  const Formula &reduction);

  llvm::StringRef getColumn() const {
    return llvm::StringRef(indices).take_back();
  }
  mlir::Value materialize(TensorBuilder &b, const Formula &formula) const {
    return formula.materialize(b, indices, shape);
  }

  Formula element;
  std::string indices;
  llvm::SmallVector<int64_t> shape;
};

bool isSum(const Formula &formula);

} // namespace oslo

#endif // OSLO_PASSES_SIMPLIFY_COMPOSITES_H
