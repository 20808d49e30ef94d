//===- ConvolutionKernel.h - One thread's share of it -----------*- C++ -*-===//
//
// A tensor is unfolded into a matrix, with a row for each channel and tap, and
// a column for each sample and window. Only one block of that matrix exists at
// a time, in a thread's scratch, and the convolution is a product with it.
//
//===----------------------------------------------------------------------===//

#ifndef OSLO_RUNTIME_CPU_CONVOLUTIONKERNEL_H
#define OSLO_RUNTIME_CPU_CONVOLUTIONKERNEL_H

#include "runtime/cpu/Isa.h"
#include "runtime/program/Convolution.h"

#include <algorithm>
#include <cstddef>

namespace oslo::runtime::cpu {

/// The most rows and columns of an unfolded block, and rows of a task. Sums are
/// taken block by block, so every way to cut the work gives the same bits.
inline constexpr int64_t kUnfoldedRows = 144, kUnfoldedColumns = 384;
inline constexpr int64_t kConvolutionTaskRows = 192;

using Triple = std::array<int64_t, 3>;

struct Range {
  int64_t first = 0, size = 0;

  /// Part `index`, if it is cut into parts of `length`.
  Range part(int64_t index, int64_t length) const {
    return {first + index * length,
            std::clamp<int64_t>(size - index * length, 0, length)};
  }
};

/// How a tensor of [batch, groups, channels, extents...] unfolds: tap t of
/// window w is at w * strides + taps[t].
struct Unfolding {
  int64_t batch, groups, channels;
  Triple extents, windows, strides;
  std::vector<Triple> taps;

  int64_t countColumns() const { return batch * program::volumeOf(windows); }
  /// A block has all the taps of some channels, or some taps of one.
  int64_t tapsPerBlock() const {
    return std::clamp<int64_t>(std::ssize(taps), 1, kUnfoldedRows);
  }
  int64_t channelsPerBlock() const { return kUnfoldedRows / tapsPerBlock(); }
};

/// target = filter * source, where both tensors are unfolded into equally many
/// columns, and the target has one tap. So filter = target * source'.
struct Correlation {
  Unfolding source, target;
  /// Where in a group's filter a channel of each tensor and each tap lie.
  int64_t targetStride, sourceStride;
  std::vector<int64_t> tapOffsets;
  int64_t groupStride;
  program::DType operandType, resultType;
  bool accumulate;
};

/// Within a group, `rows` are channels of the target, and `channels` those of
/// the source. Small groups share a task, which then has all their rows, so
/// that the way to unfold is worked out once.
struct ConvolutionTask {
  const void *lhs, *rhs;
  void *result;
  Range groups, rows, channels, columns;

  /// Over all its groups.
  Range getAllRows() const { return {rows.first, groups.size * rows.size}; }
};

struct ConvolutionKernel {
  using Run = void (*)(const Correlation &, const ConvolutionTask &,
                       std::byte *scratch);
  /// Of the source and the filter, for at most one block of columns.
  Run computeTarget;
  /// Of the source and the target, for at most one block of channels.
  Run computeFilter;
  size_t (*scratchBytes)(const Correlation &);
};

ConvolutionKernel convolutionKernel(IsaTag<Isa::Baseline>);
ConvolutionKernel convolutionKernel(IsaTag<Isa::Avx2>);
ConvolutionKernel convolutionKernel(IsaTag<Isa::Avx512>);

} // namespace oslo::runtime::cpu

#endif // OSLO_RUNTIME_CPU_CONVOLUTIONKERNEL_H
