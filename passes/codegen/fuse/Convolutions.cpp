//===- Convolutions.cpp - Convolutions as their libraries take them -------===//

#include "passes/codegen/fuse/Convolutions.h"

#include "dialects/oslo/Transposes.h"
#include "dialects/oslo/Windows.h"
#include "passes/codegen/fuse/Legalize.h"
#include "passes/codegen/kernel/Space.h"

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

/// The CPU's kernels take the channels second.
static Value moveChannelsSecond(TensorBuilder &b, ConvolutionOp op) {
  int64_t last = op.getType().getRank() - 1;
  auto reorder = [&](Value tensor) {
    return tensor ? moveDimension(b, tensor, last, 1) : nullptr;
  };
  Value lhs = reorder(op.getLhs()), rhs = reorder(op.getRhs());
  Value result =
      convolve(b, op.getKind(), lhs, rhs, getWindows(op),
               op.getType().clone(OrderedShapes(op).order(op.getKind()).back()),
               /*channelsLast=*/false, reorder(op.getInto()));
  return moveDimension(b, result, 1, last);
}

/// cuDNN pads both ends alike, and has one type for all three tensors.
static Value legalizeForCudnn(TensorBuilder &b, ConvolutionOp op) {
  OrderedShapes shapes(op);
  int64_t first = getFirstPosition(op);
  Windows given = getWindows(op), windows = given;
  Value lhs = op.getLhs();
  RankedTensorType type = op.getType().clone(getElementTypeOrSelf(lhs));
  bool givesImage = op.getKind() == ConvolutionKind::Transposed;
  SmallVector<int64_t> uneven;
  for (auto [index, window] : llvm::enumerate(windows)) {
    int64_t dim = first + int64_t(index), count = shapes.features[2 + index];
    if (isSymmetric(window, shapes.image[2 + index], count))
      continue;
    uneven.push_back(int64_t(index));
    int64_t padding = std::exchange(window.padding, 0);
    int64_t reach = window.getReach(count);
    if (givesImage)
      type = withExtent(type, dim, reach);
    else
      lhs = shift(b, lhs, dim, padding, reach);
  }
  if (uneven.empty() && type == op.getType())
    return nullptr;
  if (type == op.getType() && !givesImage)
    return convolve(b, op.getKind(), lhs, op.getRhs(), windows, type,
                    op.getChannelsLast(), op.getInto());

  Value result = convolve(b, op.getKind(), lhs, op.getRhs(), windows, type,
                          op.getChannelsLast());
  if (givesImage)
    for (int64_t index : uneven)
      result = shift(b, result, first + index, -given[index].padding,
                     shapes.image[2 + index]);
  result = b.convert(result, op.getType().getElementType());
  return op.getInto() ? b.add(op.getInto(), result) : result;
}

Value codegen::legalizeConvolution(TensorBuilder &b, ConvolutionOp op,
                                   Target target) {
  if (target == Target::Cuda)
    return legalizeForCudnn(b, op);
  return op.getChannelsLast() ? moveChannelsSecond(b, op) : nullptr;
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
