//===- Windows.h - Windows that slide over a tensor -------------*- C++ -*-===//

#ifndef OSLO_DIALECTS_OSLO_WINDOWS_H
#define OSLO_DIALECTS_OSLO_WINDOWS_H

#include "dialects/oslo/OsloOps.h"

namespace oslo {

/// Along one dimension, tap `t` of window `w` is at position
/// `w * stride + t * dilation - padding`.
struct Window {
  /// Of the magnitude of each field, so that no position overflows.
  static constexpr int64_t kLimit = int64_t{1} << 24;

  int64_t taps = 1, stride = 1, padding = 0, dilation = 1;

  bool operator==(const Window &) const = default;

  /// From its first tap to its last.
  int64_t getSpan() const { return (taps - 1) * dilation + 1; }
  /// How many fit over `extent` elements and `after` more of padding.
  int64_t count(int64_t extent, int64_t after) const {
    return llvm::divideFloorSigned(padding + extent + after - getSpan(),
                                   stride) +
           1;
  }
  /// Where the last of `count` windows ends.
  int64_t getReach(int64_t count) const {
    return (count - 1) * stride + getSpan() - padding;
  }
  /// The most windows whose spans hold one position.
  int64_t countOverlapping() const {
    return llvm::divideCeilSigned(getSpan(), stride);
  }
};

using Windows = llvm::SmallVector<Window, 3>;

/// Of an op with `strides`, `padding` and `dilations`.
template <typename Op> Windows getWindows(Op op, llvm::ArrayRef<int64_t> taps) {
  Windows windows;
  for (auto [size, stride, padding, dilation] : llvm::zip_equal(
           taps, op.getStrides(), op.getPadding(), op.getDilations()))
    windows.push_back({size, stride, padding, dilation});
  return windows;
}

/// How many elements of its input one element of a pool or an unpool looks at;
/// 1 for any other op.
int64_t countVisits(mlir::Operation *op);

/// Checks the attributes that `getWindows` reads.
mlir::LogicalResult verifyWindows(mlir::Operation *op,
                                  llvm::ArrayRef<int64_t> taps,
                                  llvm::ArrayRef<int64_t> strides,
                                  llvm::ArrayRef<int64_t> padding,
                                  llvm::ArrayRef<int64_t> dilations);

/// Something for each of the three tensors of a convolution.
template <typename T> struct ConvolutionRoles {
  T image, filter, features;

  static ConvolutionRoles of(ConvolutionKind kind, T lhs, T rhs, T result) {
    if (kind == ConvolutionKind::Forward)
      return {lhs, rhs, result};
    if (kind == ConvolutionKind::Transposed)
      return {result, rhs, lhs};
    return {lhs, result, rhs};
  }

  /// The two operands, then the result.
  std::array<T, 3> order(ConvolutionKind kind) const {
    if (kind == ConvolutionKind::Forward)
      return {image, filter, features};
    if (kind == ConvolutionKind::Transposed)
      return {features, filter, image};
    return {image, features, filter};
  }
};

using ConvolutionShapes = ConvolutionRoles<llvm::ArrayRef<int64_t>>;

/// The dimensions that a tensor holds last, as the model numbers them. There
/// are several where channels are in groups, and none if nothing has moved.
struct Channels {
  int64_t begin = 0, end = 0;

  /// Of each tensor of a convolution.
  static constexpr Channels ofConvolution(bool channelsLast) {
    return channelsLast ? Channels{1, 2} : Channels{};
  }

  bool operator==(const Channels &) const = default;
  explicit operator bool() const { return begin < end; }

  /// A list has something for each dimension.
  template <typename List> List toStored(List list) const {
    if (end < std::ssize(list))
      std::rotate(list.begin() + begin, list.begin() + end, list.end());
    return list;
  }
  template <typename List> List toWritten(List list) const {
    if (end < std::ssize(list))
      std::rotate(list.begin() + begin, list.end() - (end - begin), list.end());
    return list;
  }
  int64_t toStored(int64_t dim, int64_t rank) const {
    if (dim < begin)
      return dim;
    return dim < end ? dim + rank - end : dim - (end - begin);
  }
};

/// The first dimension along which windows slide.
inline int64_t getFirstPosition(ConvolutionOp op) {
  return op.getChannelsLast() ? 1 : 2;
}

/// With the channels second, wherever `op` has them.
struct OrderedShapes : ConvolutionShapes {
  explicit OrderedShapes(ConvolutionOp op);
  OrderedShapes(const OrderedShapes &) = delete;

private:
  std::array<llvm::SmallVector<int64_t, 5>, 3> storage;
};

Windows getWindows(ConvolutionOp op);

inline int64_t countGroups(const ConvolutionShapes &shapes) {
  return shapes.image[1] / shapes.filter[1];
}

/// Checks that the ranks, the batch and the channels agree.
mlir::LogicalResult verifyConvolution(mlir::Operation *op,
                                      const ConvolutionShapes &shapes);

/// The `taps` of `windows` are not read: the filter has them.
mlir::Value convolve(TensorBuilder &b, ConvolutionKind kind, mlir::Value lhs,
                     mlir::Value rhs, llvm::ArrayRef<Window> windows,
                     mlir::RankedTensorType type, bool channelsLast = false,
                     mlir::Value into = nullptr);

/// There are `counts` windows along each of the last dimensions.
mlir::Value pool(TensorBuilder &b, PoolKind kind, mlir::Value input,
                 llvm::ArrayRef<Window> windows,
                 llvm::ArrayRef<int64_t> counts);

} // namespace oslo

#endif // OSLO_DIALECTS_OSLO_WINDOWS_H
