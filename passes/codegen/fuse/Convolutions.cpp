//===- Convolutions.cpp - Convolutions as their libraries take them -------===//

#include "passes/codegen/Convolutions.h"

#include "dialects/oslo/Windows.h"
#include "passes/codegen/Space.h"
#include "passes/codegen/fuse/Legalize.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace oslo;

/// Whether both ends have the same padding, and no window lies wholly in it.
static bool isSymmetric(const Window &window, int64_t extent, int64_t count) {
  return window.padding >= 0 && window.padding < window.getSpan() &&
         window.count(extent, window.padding) == count;
}

/// `extent` elements, where element `i` of `input` is at `i + by` among
/// zeros.
static Value shift(TensorBuilder &b, Value input, int64_t dim, int64_t by,
                   int64_t extent) {
  int64_t low = std::max<int64_t>(by, 0), first = low - by;
  int64_t padded = low + getTensorType(input).getDimSize(dim);
  return b.slice(b.pad(input, dim, low, std::max(padded, first + extent)), dim,
                 first, extent);
}

/// cuDNN pads both ends alike, and has one type for all three tensors.
Value codegen::legalizeConvolution(TensorBuilder &b, ConvolutionOp op,
                                   Target target) {
  if (target != Target::Cuda)
    return nullptr;
  ConvolutionShapes shapes = getShapes(op);
  Windows given = getWindows(op), windows = given;
  Value lhs = op.getLhs();
  RankedTensorType type = op.getType().clone(getElementTypeOrSelf(lhs));
  bool givesImage = op.getKind() == ConvolutionKind::Transposed;
  SmallVector<int64_t> uneven;
  for (auto [index, window] : llvm::enumerate(windows)) {
    auto dim = int64_t(index) + 2;
    if (isSymmetric(window, shapes.image[dim], shapes.features[dim]))
      continue;
    uneven.push_back(dim);
    int64_t padding = std::exchange(window.padding, 0);
    int64_t reach = window.getReach(shapes.features[dim]);
    if (givesImage)
      type = withExtent(type, dim, reach);
    else
      lhs = shift(b, lhs, dim, padding, reach);
  }
  if (uneven.empty() && type == op.getType())
    return nullptr;
  if (type == op.getType() && !givesImage)
    return convolve(b, op.getKind(), lhs, op.getRhs(), windows, type,
                    op.getInto());

  Value result = convolve(b, op.getKind(), lhs, op.getRhs(), windows, type);
  if (givesImage)
    for (int64_t dim : uneven)
      result =
          shift(b, result, dim, -given[dim - 2].padding, shapes.image[dim]);
  result = b.convert(result, op.getType().getElementType());
  return op.getInto() ? b.add(op.getInto(), result) : result;
}

/// cuDNN's tensor-core kernels first copy all three tensors into another
/// layout. Small ones fit the workspace that every rank has.
static int64_t getCudnnScratchBytes(ConvolutionOp op) {
  constexpr int64_t kSmall = int64_t{16} << 20, kMost = int64_t{1} << 30;
  int64_t bytes = getByteSize(op.getLhs().getType()) +
                  getByteSize(op.getRhs().getType()) +
                  getByteSize(op.getType());
  return bytes <= kSmall ? 0 : std::min(bytes + kSmall, kMost);
}

/// A small filter gives the threads too little to share, so they sum parts of
/// the batch's windows into copies of it.
static int64_t getCpuScratchBytes(ConvolutionOp op) {
  constexpr int64_t kMost = int64_t{1} << 20, kWindowsPerPart = 4096;
  if (op.getKind() != ConvolutionKind::Filter ||
      !op.getType().getElementType().isF32())
    return 0;
  int64_t bytes = getByteSize(op.getType());
  int64_t windows =
      codegen::getNumElements(op.getRhs()) / op.getType().getDimSize(0);
  int64_t parts = std::min(kMost / bytes, windows / kWindowsPerPart);
  return parts < 2 ? 0 : parts * bytes;
}

int64_t oslo::getScratchBytes(ConvolutionOp op, Target target) {
  return target == Target::Cuda ? getCudnnScratchBytes(op)
                                : getCpuScratchBytes(op);
}
