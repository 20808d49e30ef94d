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

/// The most rows of a task, and the most rows and columns of a block of the
/// source. Sums are taken block by block, so every way to cut the work gives
/// the same bits.
struct Blocking {
  int64_t rows, depth, columns;

  /// A block has all the taps of some channels, or some taps of one.
  constexpr int64_t countTaps(int64_t taps) const {
    return std::clamp<int64_t>(taps, 1, depth);
  }
  constexpr int64_t countChannels(int64_t taps) const {
    return depth / countTaps(taps);
  }
};

inline constexpr Blocking kUnfolded{.rows = 192, .depth = 144, .columns = 384};
inline constexpr Blocking kWinograd{.rows = 96, .depth = 64, .columns = 192};
inline constexpr Blocking kDepthwise{.rows = 1, .depth = 512, .columns = 1024};
/// The most positions that one depthwise window may span.
inline constexpr int64_t kDepthwiseSpan = 512;

using Triple = std::array<int64_t, 3>;

struct Range {
  int64_t first = 0, size = 0;

  /// Part `index`, if it is cut into parts of `length`.
  Range part(int64_t index, int64_t length) const {
    return {first + index * length,
            std::clamp<int64_t>(size - index * length, 0, length)};
  }

  template <typename Fn> void forEachPart(int64_t length, Fn fn) const {
    for (int64_t index = 0; index * length < size; ++index)
      fn(part(index, length));
  }
};

/// How a tensor of [batch, groups, channels, extents...] unfolds: tap t of
/// window w is at w * strides + taps[t].
struct Unfolding {
  int64_t batch, groups, channels;
  Triple extents, windows, strides;
  std::vector<Triple> taps;

  int64_t countColumns() const { return batch * program::volumeOf(windows); }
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
  /// Whether it leads back from the features. The filter's two kinds of channel
  /// then change places, and its taps run backwards.
  bool isFlipped = false;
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
  /// Where the filter's weights begin for the first row of its `group`.
  int64_t findFilter(const Correlation &work, int64_t group,
                     int64_t channel) const {
    return (groups.first + group) * work.groupStride +
           rows.first * work.targetStride + channel * work.sourceStride;
  }
};

struct ConvolutionKernel {
  using Run = void (*)(const Correlation &, const ConvolutionTask &,
                       std::byte *scratch);
  /// Of the source and the filter, for at most one block of columns.
  Run computeTarget;
  /// Of the source and the target, for at most one block of channels.
  Run computeFilter;
  size_t (*scratchBytes)(const Correlation &);
  Blocking blocking;
};

ConvolutionKernel convolutionKernel(IsaTag<Isa::Baseline>);
ConvolutionKernel convolutionKernel(IsaTag<Isa::Avx2>);
ConvolutionKernel convolutionKernel(IsaTag<Isa::Avx512>);

/// For 3 x 3 taps in the last two dimensions. A window of either tensor stands
/// for 2 x 2 of them, and a tap for the 3 x 3 that begin there.
ConvolutionKernel winogradKernel(IsaTag<Isa::Baseline>);
ConvolutionKernel winogradKernel(IsaTag<Isa::Avx2>);
ConvolutionKernel winogradKernel(IsaTag<Isa::Avx512>);

/// For groups of one input and one output.
ConvolutionKernel depthwiseKernel(IsaTag<Isa::Baseline>);
ConvolutionKernel depthwiseKernel(IsaTag<Isa::Avx2>);
ConvolutionKernel depthwiseKernel(IsaTag<Isa::Avx512>);

} // namespace oslo::runtime::cpu

#endif // OSLO_RUNTIME_CPU_CONVOLUTIONKERNEL_H
