//===- Formula.h - Scalar formulas across maps ------------------*- C++ -*-===//

#ifndef OSLO_PASSES_SIMPLIFY_FORMULA_H
#define OSLO_PASSES_SIMPLIFY_FORMULA_H

#include "dialects/oslo/TensorBuilder.h"

namespace oslo {

/// A scalar as a function of indices, with no regard to where one map ends and
/// the next begins. It is an `arith` or `math` op on other formulas, or a leaf:
/// an element of a tensor that no map yields. Transposes, broadcasts and
/// selects with a constant condition are seen through, and all formulas that
/// are reached from one root use the root's names for indices.
///
/// A formula is a view of the IR. Every walk over one has a bounded depth, so
/// none follows a residual stream through the whole model.
class Formula {
public:
  using Test = llvm::function_ref<bool(const Formula &)>;

  /// The element of `tensor` whose dimensions are named `indices`.
  Formula(mlir::Value tensor, llvm::StringRef indices);
  /// A result in the body of a map, under that map's indices, or the result of
  /// another tensor op, under "abc...".
  explicit Formula(mlir::Operation *op);

  bool operator==(const Formula &other) const = default;

  /// The scalar op, or for a leaf the tensor op.
  mlir::Operation *getOp() const { return value.getDefiningOp(); }
  template <typename Op> Op as() const { return value.getDefiningOp<Op>(); }
  template <typename... Ops> bool is() const {
    return mlir::isa_and_nonnull<Ops...>(getOp());
  }
  bool isLeaf() const { return mlir::isa<mlir::TensorType>(value.getType()); }
  /// The leaf's tensor, or the result of the map that holds the scalar.
  mlir::Value getTensor() const;
  /// The names of the dimensions of `getTensor()`.
  llvm::StringRef getIndices() const { return indices; }

  /// A leaf has none.
  unsigned getNumOperands() const;
  Formula operator[](unsigned operand) const;
  /// For a leaf that is an `oslo.reduce` or `oslo.mean` over one dimension, an
  /// element of its operand, with that dimension named `index`.
  std::optional<Formula> getReduced(char index) const;

  /// Folds arithmetic on constants. True is 1.
  std::optional<double> getConstant() const;
  /// False only if it is certain that none of `some` indices matters.
  bool variesAlong(llvm::StringRef some) const;
  /// The outermost parts that pass `test`, which may be this formula itself.
  std::vector<Formula> find(Test test) const;

  /// A tensor of `shape` that holds this formula, which must not vary along any
  /// index but `along`. It reuses the tensors that exist.
  mlir::Value materialize(TensorBuilder &b, llvm::StringRef along,
                          llvm::ArrayRef<int64_t> shape) const;

private:
  Formula() = default;
  void enterMaps();
  mlir::Attribute fold(int depth) const;
  bool variesAlong(llvm::StringRef some, int depth) const;
  void find(Test test, int depth, std::vector<Formula> &found) const;
  bool isTensorWithin(llvm::StringRef along) const;

  mlir::Value value;
  std::string indices;
};

} // namespace oslo

#endif // OSLO_PASSES_SIMPLIFY_FORMULA_H
