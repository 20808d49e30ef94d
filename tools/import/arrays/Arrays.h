//===- Arrays.h - Building tensors as NumPy does ----------------*- C++ -*-===//
//
// What the importers of traced graphs share. Elements are f32, i32 or i1.
//
// A graph comes from a file, so nothing here trusts its arguments. A builder
// that is given nonsense notes a complaint, and returns some valid value of any
// shape; the importer asks for the complaint once for each op of its source.
//
// Tensors may be empty. Ops on them are invalid, but `concat` and the
// reductions do not use them, so they end up dead.
//
//===----------------------------------------------------------------------===//

#ifndef OSLO_TOOLS_IMPORT_ARRAYS_ARRAYS_H
#define OSLO_TOOLS_IMPORT_ARRAYS_ARRAYS_H

#include "dialects/oslo/TensorBuilder.h"

#include "llvm/Support/FormatVariadic.h"

namespace oslo {

using Extents = llvm::SmallVector<int64_t>;

inline llvm::ArrayRef<int64_t> shapeOf(mlir::Value value) {
  return getTensorType(value).getShape();
}
inline int64_t rankOf(mlir::Value value) {
  return getTensorType(value).getRank();
}
inline mlir::Type elementOf(mlir::Value value) {
  return getTensorType(value).getElementType();
}
/// `first`, `first` + 1, ..., `end` - 1.
Extents dimsBetween(int64_t first, int64_t end);
/// "[2, 3]"
std::string formatExtents(llvm::ArrayRef<int64_t> extents);

enum class Fold : uint8_t { Sum, Product, Max, Min, Any, All };

/// A negative dimension counts from the end.
class ArrayBuilder : public TensorBuilder {
public:
  using TensorBuilder::TensorBuilder;
  using Value = mlir::Value;
  using Dims = llvm::ArrayRef<int64_t>;

  //===--- Complaints ---===//

  /// Gives `condition`, and complains if it is false. The text follows an op's
  /// name, as in "needs a matrix, but got {0}".
  template <typename... Values>
  bool require(bool condition, const char *format, Values &&...values) {
    if (!condition && complaint.empty())
      complaint = llvm::formatv(format, std::forward<Values>(values)...);
    return condition;
  }
  bool hasComplaint() const { return !complaint.empty(); }
  /// The first since the last call, or an empty string.
  std::string takeComplaint() { return std::exchange(complaint, {}); }

  /// `dim` counted from the front. A scalar accepts 0 and -1, and gives 0.
  int64_t resolveDim(int64_t dim, int64_t rank);
  /// Also checks that none repeats.
  Extents resolveDims(Dims dims, int64_t rank);
  int64_t extent(Value input, int64_t dim);
  /// A scalar's type if `shape` is negative or too large.
  mlir::RankedTensorType typeOf(Dims shape, mlir::Type element);

  //===--- Constants ---===//

  /// A `value` that `element` cannot hold is clamped.
  Value full(Dims shape, mlir::Type element, double value);
  Value scalar(double value) { return full({}, getF32Type(), value); }
  /// The i32 index along `dim`, with extent 1 in the other of `rank`
  /// dimensions.
  Value positions(int64_t extent, int64_t dim = 0, int64_t rank = 1);
  /// From row-major `values`. Repeats, ramps and bands become maps of iotas,
  /// which later passes see through and which take no memory.
  Value literal(Dims shape, mlir::Type element, llvm::ArrayRef<double> values);

  //===--- Shapes ---===//

  /// One extent may be -1.
  Value reshape(Value input, Dims shape);
  Value unsqueeze(Value input, int64_t dim);
  /// Drops those of `dims` whose extent is 1.
  Value squeeze(Value input, Dims dims);
  /// Dimension `i` of the result is dimension `order[i]` of `input`.
  Value permute(Value input, Dims order);
  Value moveDim(Value input, int64_t from, int64_t to);
  /// Aligns the last dimensions.
  Value broadcast(Value input, Dims shape);
  /// Dimension `i` of `input` becomes `dims[i]`; an extent of 1 may grow.
  Value broadcast(Value input, Dims shape, Dims dims);
  Extents broadcastShapes(mlir::ValueRange inputs);
  /// `count` elements, `step` apart.
  Value slice(Value input, int64_t dim, int64_t start, int64_t count,
              int64_t step = 1);
  /// One position, without its dimension.
  Value pick(Value input, int64_t dim, int64_t position);
  Value flip(Value input, int64_t dim);
  /// A negative amount cuts.
  Value padWith(Value input, int64_t dim, int64_t low, int64_t high,
                double fill = 0);
  /// Promotes the elements, and passes over empty inputs.
  Value concat(mlir::ValueRange inputs, int64_t dim);
  /// `whole`, with `part` in place of its elements from `start` on.
  Value replaceSlice(Value whole, Value part, int64_t dim, int64_t start);

  //===--- Elementwise ---===//

  /// Broadcasts the operands, and leaves their types as they are.
  Value elementwise(mlir::ValueRange inputs, MapBody body);
  /// The latest in i1, i32, f32 among `inputs` and `atLeast`.
  mlir::Type promote(mlir::ValueRange inputs, mlir::Type atLeast = {});
  /// Their formulas see operands of the promoted type.
  Value unary(Value input, llvm::function_ref<Scalar(Scalar)> formula,
              mlir::Type atLeast = {});
  Value binary(Value lhs, Value rhs,
               llvm::function_ref<Scalar(Scalar, Scalar)> formula,
               mlir::Type atLeast = {});
  Value cast(Value input, mlir::Type element);
  Value toFloat(Value input) { return cast(input, getF32Type()); }
  Value where(Value condition, Value ifTrue, Value ifFalse);
  Value plus(Value lhs, Value rhs);
  Value minus(Value lhs, Value rhs);
  Value times(Value lhs, Value rhs);
  /// In f32.
  Value over(Value lhs, Value rhs);
  Value scaled(Value input, double factor);

  //===--- Reductions and products ---===//

  /// Integers are summed and compared in f32, so exactly up to 2^24. Equal
  /// extremes share the gradient.
  Value fold(Fold kind, Value input, Dims dims, bool keepDims = false);
  /// Divides the sum by its count less `correction`.
  Value average(Value input, Dims dims, bool keepDims = false,
                int64_t correction = 0);
  /// The first position of the `Fold::Max` or `Fold::Min`.
  Value argFold(Fold kind, Value input, int64_t dim, bool keepDims = false);
  /// As einsum with explicit `indices`, for one or two operands. An extent of 1
  /// is broadcast.
  Value einsum(llvm::StringRef indices, mlir::ValueRange inputs);
  /// As NumPy's.
  Value matmul(Value lhs, Value rhs);

private:
  /// `input` as an operand of a map that yields `shape`, with its term.
  std::pair<Value, std::string> align(Value input, Dims shape, Dims dims);
  Value restoreDims(Value reduced, Value input, Dims dims);

  std::string complaint;
};

} // namespace oslo

#endif // OSLO_TOOLS_IMPORT_ARRAYS_ARRAYS_H
