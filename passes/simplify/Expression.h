//===- Expression.h - A scalar formula that spans several maps --*- C++ -*-===//

#ifndef OSLO_PASSES_SIMPLIFY_EXPRESSION_H
#define OSLO_PASSES_SIMPLIFY_EXPRESSION_H

#include "dialects/oslo/TensorBuilder.h"

#include <map>

namespace oslo {

/// A tensor whose dimensions are named by letters.
struct Named {
  mlir::Value value;
  std::string term;
};

/// Scalar ops, outside any model, whose leaves are elements of the model's
/// tensors. Constants are folded as it grows.
class Expression {
public:
  using Opens = llvm::function_ref<bool(MapOp)>;

  explicit Expression(mlir::Location loc) : scalars(loc, body) {}

  /// The element of `tensor`: the formula of its map if `opens` says so, and of
  /// the maps before that in the same way, or else a leaf.
  mlir::Value read(const Named &tensor, Opens opens);
  /// The formula of `map` on these elements.
  mlir::Value apply(MapOp map, mlir::ValueRange elements);
  /// For further ops on the scalars.
  ScalarBuilder &getBuilder() { return scalars; }

  /// Has each leaf read another tensor of the same rank.
  void replaceLeaves(llvm::function_ref<mlir::Value(const Named &)> replace);

  /// Null if `scalar` is no leaf.
  const Named *getLeaf(mlir::Value scalar) const;
  /// Those that `scalar` depends on, in the order that they were read.
  llvm::SmallVector<Named> getLeaves(mlir::Value scalar) const;
  /// The ops that `scalar` depends on and its own, in order.
  static llvm::SmallVector<mlir::Operation *> getOps(mlir::Value scalar);

  /// A map that gives `scalar`, or the leaf's tensor if that is the same.
  /// `term` has the indices of all leaves.
  mlir::Value build(TensorBuilder &b, mlir::Value scalar, llvm::StringRef term,
                    mlir::RankedTensorType type) const;

private:
  llvm::SmallVector<mlir::BlockArgument> getArguments(mlir::Value scalar) const;

  mlir::Block body;
  ScalarBuilder scalars;
  /// One for each argument of `body`.
  llvm::SmallVector<Named> leaves;
  std::map<std::pair<const void *, std::string>, mlir::Value> known;
};

/// `term`, with each letter of `from` replaced by its like in `to`.
std::string renameIndices(llvm::StringRef term, llvm::StringRef from,
                          llvm::StringRef to);

} // namespace oslo

#endif // OSLO_PASSES_SIMPLIFY_EXPRESSION_H
