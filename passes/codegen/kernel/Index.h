//===- Index.h - Positions in a row-major tensor ----------------*- C++ -*-===//
//
// An index stands for one position in each lane of a vector. It is kept as a
// sum of bounded variables, so that most divisions cancel at compile time, and
// it stays known whether the lanes are equal, adjacent or scattered.
//
//===----------------------------------------------------------------------===//

#ifndef OSLO_PASSES_CODEGEN_KERNEL_INDEX_H
#define OSLO_PASSES_CODEGEN_KERNEL_INDEX_H

#include "mlir/IR/Value.h"

namespace oslo::codegen {

class Scope;

/// How a number differs between lanes.
enum class Lanes : uint8_t {
  Equal,
  /// Lane `i` is `i` above a multiple of the vector's width.
  Aligned,
  /// Lane `i` is `i` above lane 0.
  Adjacent,
  Scattered,
};

/// A number that is in [0, extent) in the active lanes of `scope`.
struct Variable {
  /// A vector if the lanes are scattered, and otherwise lane 0.
  mlir::Value value;
  int64_t extent = 1;
  Lanes lanes = Lanes::Equal;
  Scope *scope = nullptr;
};

class Index {
public:
  struct Term {
    Variable variable;
    int64_t factor = 1;
  };
  using Key = llvm::SmallVector<int64_t, 8>;

  Index(int64_t constant = 0) : constant(constant) {}
  Index(Variable variable);

  Index operator+(const Index &rhs) const;
  Index operator*(int64_t factor) const;
  /// The quotient and the remainder.
  std::pair<Index, Index> divide(int64_t divisor) const;

  int64_t getMin() const { return constant; }
  int64_t getMax() const;
  bool isUniform() const;

  /// The outermost scope in which all variables exist; null if there are none.
  Scope *getScope() const;
  /// Computes the sum, in `getScope()` or else in `fallback`.
  Variable collapse(Scope &fallback) const;
  /// Equal for equal sums.
  Key getKey() const;

private:
  /// Takes out the part that is a multiple of `divisor`, and gives it divided.
  Index extractMultiples(int64_t divisor);

  /// By falling factor.
  llvm::SmallVector<Term, 3> terms;
  int64_t constant = 0;
};

} // namespace oslo::codegen

#endif // OSLO_PASSES_CODEGEN_KERNEL_INDEX_H
