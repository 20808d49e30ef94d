//===- Spatial.cpp - Convolving and pooling arrays ------------------------===//

#include "tools/import/arrays/Spatial.h"

using namespace mlir;
using namespace oslo;

bool spatial::checkWindow(ArrayBuilder &b, const Window &window) {
  auto [least, most] =
      std::minmax({window.taps, window.stride, window.dilation});
  return b.require(least >= 1 && most <= Window::kLimit &&
                       window.padding >= -Window::kLimit &&
                       window.padding <= Window::kLimit,
                   "has a window of {0} with stride {1}, dilation {2} and "
                   "padding {3}, wanted the first three positive and all "
                   "within {4}",
                   window.taps, window.stride, window.dilation, window.padding,
                   Window::kLimit);
}

/// Checks what makes `extents` of the last dimensions of `input`.
static bool checkSliding(ArrayBuilder &b, Value input, ArrayRef<Window> windows,
                         ArrayRef<int64_t> extents) {
  return llvm::all_of(windows,
                      [&](const Window &window) {
                        return spatial::checkWindow(b, window);
                      }) &&
         b.require(windows.size() == extents.size() &&
                       std::ssize(windows) <= rankOf(input) &&
                       llvm::all_of(extents, [](int64_t n) { return n > 0; }),
                   "cannot fit its windows in {0}; they would give {1}",
                   formatExtents(shapeOf(input)), formatExtents(extents));
}

Value spatial::convolve(ArrayBuilder &b, ConvolutionKind kind, Value input,
                        Value filter, ArrayRef<Window> windows, int64_t groups,
                        ArrayRef<int64_t> extents) {
  int64_t rank = std::ssize(windows) + 2;
  ArrayRef<int64_t> from = shapeOf(input), weights = shapeOf(filter);
  bool isForward = kind == ConvolutionKind::Forward;
  if (!b.require(rank >= 3 && rank <= 5 && rankOf(input) == rank &&
                     rankOf(filter) == rank && groups > 0 &&
                     !llvm::is_contained(weights, 0) &&
                     weights[0] % groups == 0 &&
                     from[1] == (isForward ? weights[1] * groups : weights[0]),
                 "cannot convolve {0} with a filter of {1} in {2} groups, "
                 "along 1 to 3 dimensions",
                 formatExtents(from), formatExtents(weights), groups) ||
      !checkSliding(b, input, windows, extents))
    return input;
  Extents shape{from[0], isForward ? weights[0] : weights[1] * groups};
  llvm::append_range(shape, extents);
  RankedTensorType type = b.typeOf(shape, b.getF32Type());
  if (b.hasComplaint())
    return input;
  return oslo::convolve(b, kind, b.toFloat(input), b.toFloat(filter), windows,
                        type);
}

Value spatial::pool(ArrayBuilder &b, PoolKind kind, Value input,
                    ArrayRef<Window> windows, ArrayRef<int64_t> counts) {
  if (!checkSliding(b, input, windows, counts))
    return input;
  return oslo::pool(b, kind, b.toFloat(input), windows, counts);
}
