//===- Ranges.h - Evaluating integers that no data affects ------*- C++ -*-===//

#ifndef OSLO_PASSES_SIMPLIFY_RANGES_H
#define OSLO_PASSES_SIMPLIFY_RANGES_H

#include "dialects/oslo/TensorBuilder.h"

#include <map>

namespace oslo {

/// The integers from `low` to `high`, both included. True is 1.
struct Interval {
  int64_t low = 0, high = 0;

  bool operator==(const Interval &) const = default;
};

/// Bounds on an element of a map from integers to integers, given bounds on its
/// operands' elements. Those that are single numbers give a single number.
Interval evaluate(MapOp map, llvm::ArrayRef<Interval> operands);

/// Works out integer vectors that are made from iotas and constants, such as
/// positions and their differences.
class KnownVectors {
public:
  /// A constant scalar if all elements of `vector` are the same, and an iota
  /// plus a constant if they count up. Otherwise `vector` itself.
  mlir::Value simplify(TensorBuilder &b, mlir::Value vector);

  using Elements = std::vector<int64_t>;

  /// Empty if they are not known.
  const Elements &get(mlir::Value vector);

private:
  Elements compute(mlir::Operation *op);

  std::map<const void *, Elements> known;
};

} // namespace oslo

#endif // OSLO_PASSES_SIMPLIFY_RANGES_H
