//===- Indexing.h - Reading and writing at coordinates ----------*- C++ -*-===//
//
// Every lookup of a traced graph says, for each element of some shape, where in
// a table it lies: one i32 tensor of coordinates for each dimension of the
// table, all of which broadcast to that shape.
//
// A dimension whose coordinates are `ArrayBuilder::positions` is not looked up
// at all, and coordinates that are broadcast are read once. So samples stay
// apart, and rows move as rows, however the source has spelled it.
//
//===----------------------------------------------------------------------===//

#ifndef OSLO_TOOLS_IMPORT_ARRAYS_INDEXING_H
#define OSLO_TOOLS_IMPORT_ARRAYS_INDEXING_H

#include "tools/import/arrays/Arrays.h"

namespace oslo {

/// Element `i` is `start + i * step`.
struct Ramp {
  int64_t start = 0, step = 0;
};

/// If `vector`, with any unit dimensions, is known to be one.
std::optional<Ramp> findRamp(mlir::Value vector);

/// `coordinates`, with a negative one counted from the end of `extent`.
mlir::Value wrapNegative(ArrayBuilder &b, mlir::Value coordinates,
                         int64_t extent);

/// The result has `shape`. A coordinate out of range gives zero.
mlir::Value gatherAt(ArrayBuilder &b, mlir::Value table,
                     mlir::ValueRange coordinates, ArrayBuilder::Dims shape);

/// How the updates of one element combine. The last of them replaces the
/// others. Integers are summed and compared in f32, so exactly up to 2^24.
enum class Combine : uint8_t { Replace, Sum, Mean, Max, Min };

/// `table` with `updates`, whose shape the coordinates broadcast to. An element
/// that has updates counts as one of them if `includeSelf`. A coordinate out of
/// range drops its update.
mlir::Value scatterAt(ArrayBuilder &b, mlir::Value table,
                      mlir::ValueRange coordinates, mlir::Value updates,
                      Combine combine, bool includeSelf = true);

} // namespace oslo

#endif // OSLO_TOOLS_IMPORT_ARRAYS_INDEXING_H
