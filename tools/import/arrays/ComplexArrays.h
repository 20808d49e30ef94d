//===- ComplexArrays.h - Complex tensors, as pairs of floats ----*- C++ -*-===//
//
// A complex tensor has one more dimension, of its real and imaginary parts.
//
//===----------------------------------------------------------------------===//

#ifndef OSLO_TOOLS_IMPORT_ARRAYS_COMPLEXARRAYS_H
#define OSLO_TOOLS_IMPORT_ARRAYS_COMPLEXARRAYS_H

#include "tools/import/arrays/Arrays.h"

namespace oslo {

/// Broadcasts them, and adds the last dimension.
mlir::Value joinParts(ArrayBuilder &b, mlir::Value real, mlir::Value imaginary);
std::array<mlir::Value, 2> splitParts(ArrayBuilder &b, mlir::Value complex);

/// With an imaginary part of zero.
mlir::Value toComplex(ArrayBuilder &b, mlir::Value real);

/// At zero, both the result and its gradient are zero.
mlir::Value getMagnitude(ArrayBuilder &b, mlir::Value complex);
mlir::Value getAngle(ArrayBuilder &b, mlir::Value complex);

/// Lets an importer's rows, which know only real tensors, serve complex ones. A
/// row is shown stand-ins, and what it builds of those is built again of the
/// complex tensors. That is right for whatever moves, adds, multiplies or
/// divides its arguments.
class ComplexValues {
public:
  /// The row's ops are those that `b` appends from now on.
  explicit ComplexValues(ArrayBuilder &b)
      : b(b), last(&b.getInsertionBlock()->back()) {}

  /// The real part, as the same tensor each time.
  mlir::Value getStandIn(mlir::Value complex);
  /// Replaces the row's results by complex ones, or complains.
  void finish(llvm::MutableArrayRef<mlir::Value> results);

private:
  /// Null if `real` does not depend on a stand-in.
  mlir::Value lookup(mlir::Value real) const { return wholes.lookup(real); }
  mlir::Value promote(mlir::Value real);
  void follow(mlir::Operation *op);
  mlir::Value rebuild(MapOp op);
  mlir::Value rebuild(ContractOp op);
  mlir::Value rebuildOnBothParts(mlir::Operation *op);

  ArrayBuilder &b;
  mlir::Operation *last;
  llvm::DenseMap<mlir::Value, mlir::Value> wholes, standIns;
};

inline constexpr const char *kNotOnComplex =
    "is not supported on complex numbers";

} // namespace oslo

#endif // OSLO_TOOLS_IMPORT_ARRAYS_COMPLEXARRAYS_H
