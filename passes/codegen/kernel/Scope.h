//===- Scope.h - A place where code is being written ------------*- C++ -*-===//

#ifndef OSLO_PASSES_CODEGEN_KERNEL_SCOPE_H
#define OSLO_PASSES_CODEGEN_KERNEL_SCOPE_H

#include "passes/codegen/kernel/Index.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

#include <map>

namespace oslo::codegen {

using Values = llvm::SmallVector<mlir::Value>;

/// A kernel's entry, the body of a loop or a branch, or code under a mask.
/// While an inner scope is open, what is added to an outer one comes before it.
///
/// A value that is equal in all lanes is a scalar, and the methods that take
/// several values broadcast as needed.
class Scope {
public:
  Scope(mlir::Location loc, mlir::Block &entry, int64_t width,
        mlir::IntegerType indexType);
  /// The lanes of `parent` in which `mask` holds.
  Scope(Scope &parent, mlir::Value mask);
  Scope(const Scope &) = delete;

  mlir::ImplicitLocOpBuilder &getBuilder() { return builder; }
  unsigned getDepth() const { return depth; }
  int64_t getWidth() const { return width; }
  /// Null if all lanes are active.
  mlir::Value getMask() const { return mask; }

  mlir::Value constant(mlir::TypedAttr value);
  mlir::Value integer(mlir::Type type, int64_t value);
  mlir::Value index(int64_t value) { return integer(indexType, value); }
  /// From a signed integer of any width.
  mlir::Value toIndex(mlir::Value value) { return resize(value, indexType); }
  mlir::Value resize(mlir::Value value, mlir::IntegerType type);

  mlir::Value broadcast(mlir::Value value);
  /// Makes all of `values` vectors if one is.
  void unify(llvm::MutableArrayRef<mlir::Value> values);
  /// The value of each lane.
  mlir::Value spread(const Variable &variable);

  template <typename Op, typename... Operands>
  mlir::Value apply(Operands... operands) {
    Values values{operands...};
    unify(values);
    return builder.createOrFold<Op>(values);
  }
  mlir::Value add(mlir::Value lhs, mlir::Value rhs);
  mlir::Value multiply(mlir::Value lhs, int64_t rhs);
  mlir::Value equals(mlir::Value lhs, int64_t rhs);
  /// Whether 0 <= value < limit.
  mlir::Value isBelow(mlir::Value value, int64_t limit);
  mlir::Value select(mlir::Value condition, mlir::Value ifTrue,
                     mlir::Value ifFalse) {
    return apply<mlir::arith::SelectOp>(condition, ifTrue, ifFalse);
  }

  /// A scalar of this scope.
  Variable variable(mlir::Value value, int64_t extent) {
    return {value, extent, Lanes::Equal, this};
  }
  /// A vector's positions from `first`, a multiple of the width, on.
  Variable vectorAt(mlir::Value first, int64_t extent) {
    return {first, extent, width > 1 ? Lanes::Aligned : Lanes::Equal, this};
  }

  /// `body` takes the counter and what its last run gave, at first `initial`.
  Values
  loop(mlir::Value begin, mlir::Value end, int64_t step, const Values &initial,
       llvm::function_ref<Values(Scope &, mlir::Value, const Values &)> body);
  /// Counts from 0, and needs no loop for one run.
  Values repeat(
      int64_t count, const Values &initial,
      llvm::function_ref<Values(Scope &, const Index &, const Values &)> body);
  /// A null `condition` always holds.
  Values branch(mlir::Value condition, const Values &otherwise,
                llvm::function_ref<Values(Scope &)> body);
  void when(mlir::Value condition, llvm::function_ref<void(Scope &)> body);

  /// What has been computed here.
  std::map<Index::Key, mlir::Value> elements;
  std::map<Index::Key, std::pair<Index, Index>> divisions;

private:
  Scope(Scope &parent, mlir::Block &block);
  void fill(mlir::Operation *op, llvm::function_ref<Values(Scope &)> body);

  std::optional<mlir::ImplicitLocOpBuilder> ownBuilder;
  mlir::ImplicitLocOpBuilder &builder;
  int64_t width;
  mlir::IntegerType indexType;
  unsigned depth = 0;
  mlir::Value mask;
};

/// `element`, or a vector of it if `like` is a vector.
mlir::Type withElement(mlir::Value like, mlir::Type element);

} // namespace oslo::codegen

#endif // OSLO_PASSES_CODEGEN_KERNEL_SCOPE_H
