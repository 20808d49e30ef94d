//===- Spatial.h - Convolving, pooling and resizing arrays ------*- C++ -*-===//
//
// As `ArrayBuilder` does, each function complains about nonsense, and then
// gives some valid value.
//
//===----------------------------------------------------------------------===//

#ifndef OSLO_TOOLS_IMPORT_ARRAYS_SPATIAL_H
#define OSLO_TOOLS_IMPORT_ARRAYS_SPATIAL_H

#include "dialects/oslo/Windows.h"
#include "tools/import/arrays/Arrays.h"

namespace oslo::spatial {

/// Whether the methods of `window` are safe to call; complains if not.
bool checkWindow(ArrayBuilder &b, const Window &window);

/// A `Forward` or `Transposed` `oslo.convolution`, whose result has `extents`
/// after its batch and channels.
mlir::Value convolve(ArrayBuilder &b, ConvolutionKind kind, mlir::Value input,
                     mlir::Value filter, llvm::ArrayRef<Window> windows,
                     int64_t groups, llvm::ArrayRef<int64_t> extents);

/// An `oslo.pool` with `counts` windows along the last dimensions.
mlir::Value pool(ArrayBuilder &b, PoolKind kind, mlir::Value input,
                 llvm::ArrayRef<Window> windows,
                 llvm::ArrayRef<int64_t> counts);

/// The mean or the maximum of `counts` windows that cover the last dimensions
/// as evenly as they can.
mlir::Value averageAdaptively(ArrayBuilder &b, mlir::Value input,
                              llvm::ArrayRef<int64_t> counts);
mlir::Value maximizeAdaptively(ArrayBuilder &b, mlir::Value input,
                               llvm::ArrayRef<int64_t> counts);

enum class Interpolation : uint8_t { Nearest, NearestExact, Linear, Cubic };

/// As in `torch.nn.functional.interpolate`.
struct Resizing {
  Interpolation interpolation = Interpolation::Nearest;
  bool alignsCorners = false, antialiases = false;
  /// If above 0, it places the samples, in place of the ratio of the extents.
  double scale = 0;
};

mlir::Value resize(ArrayBuilder &b, mlir::Value input, int64_t dim,
                   int64_t extent, const Resizing &resizing);

} // namespace oslo::spatial

#endif // OSLO_TOOLS_IMPORT_ARRAYS_SPATIAL_H
