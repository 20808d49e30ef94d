//===- Unfold.h - Between a tensor and a block of its matrix ----*- C++ -*-===//
//
// Only for sources that are compiled once per `Isa`.
//
//===----------------------------------------------------------------------===//

#ifndef OSLO_RUNTIME_CPU_UNFOLD_H
#define OSLO_RUNTIME_CPU_UNFOLD_H

#include "runtime/cpu/ConvolutionKernel.h"
#include "runtime/cpu/Simd.h"

#include <span>

namespace oslo::runtime::cpu::OSLO_ISA {

/// The slack keeps rows in different cache sets, and takes the lanes that
/// overhang a row's end.
inline constexpr int64_t kUnfoldedStride = kUnfolded.columns + 16;

/// At most one vector of a row of a block. Lanes [begin, end) are inside the
/// tensor, and the others are zero or belong to the next piece.
struct Piece {
  /// Of lane 0: from its channel's start in sample 0, and from the start of its
  /// channel's rows in the block.
  int64_t inTensor;
  int32_t inBlock;
  int16_t begin, end;
};

struct Offsets {
  static constexpr int64_t kMost = std::max(kUnfolded.rows, kUnfolded.depth);

  int64_t count = 0;
  int64_t at[kMost];
};

/// Where the weights of some rows, channels and taps lie in a filter. `inner`
/// is what runs along its memory: the rows if it is flipped, and else the rest.
struct FilterBlock {
  FilterBlock(const Correlation &work, int64_t rows, int64_t channels,
              Range taps) {
    Offsets &ofRows = work.isFlipped ? inner : outer;
    Offsets &ofDepth = work.isFlipped ? outer : inner;
    for (int64_t row = 0; row < rows; ++row)
      ofRows.at[ofRows.count++] = row * work.targetStride;
    for (int64_t channel = 0; channel < channels; ++channel)
      for (int64_t tap = 0; tap < taps.size; ++tap)
        ofDepth.at[ofDepth.count++] =
            channel * work.sourceStride + work.tapOffsets[taps.first + tap];
  }

  Offsets outer, inner;
};

/// The most that `cutIntoPieces` gives for one block.
inline int64_t countPieces(const Unfolding &unfolding) {
  return kUnfolded.countTaps(std::ssize(unfolding.taps)) *
         (kUnfolded.columns / kLanes +
          kUnfolded.columns / unfolding.windows[2] + 2 + kTileVectors);
}

/// Calls `fn(column, sample, window, count)` for each vector of `columns`. None
/// spans two lines of windows.
template <typename Fn>
void forEachVector(const Triple &windows, Range columns, Fn fn) {
  int64_t line = columns.first / windows[2];
  int64_t sample = line / windows[1] / windows[0];
  Triple at{line / windows[1] % windows[0], line % windows[1],
            columns.first % windows[2]};
  for (int64_t column = 0; column < columns.size;) {
    int64_t count =
        std::min({kLanes, windows[2] - at[2], columns.size - column});
    fn(column, sample, at, count);
    column += count;
    int dim = 2;
    for (at[2] += count; dim >= 0 && at[dim] == windows[dim]; --dim) {
      at[dim] = 0;
      ++(dim > 0 ? at[dim - 1] : sample);
    }
  }
}

/// How one channel is unfolded; all are alike. Rows end in zeros, up to a whole
/// tile.
inline std::span<const Piece> cutIntoPieces(const Unfolding &unfolding,
                                            Range taps, Range columns,
                                            Piece *pieces) {
  const Triple &extents = unfolding.extents, &strides = unfolding.strides;
  int64_t sampleSize =
      unfolding.groups * unfolding.channels * program::volumeOf(extents);
  auto countLanesBefore = [&](int64_t distance, int64_t count) {
    if (distance <= 0 || distance > (count - 1) * strides[2])
      return int16_t(distance <= 0 ? 0 : count);
    return int16_t(strides[2] == 1 ? distance : ceilDiv(distance, strides[2]));
  };
  Piece *next = pieces;
  for (int64_t tap = 0; tap < taps.size; ++tap) {
    const Triple &offset = unfolding.taps[taps.first + tap];
    auto cut = [&](int64_t column, int64_t sample, Triple at, int64_t count) {
      int64_t z = at[0] * strides[0] + offset[0];
      int64_t y = at[1] * strides[1] + offset[1];
      int64_t x = at[2] * strides[2] + offset[2];
      auto inBlock = int32_t(tap * kUnfoldedStride + column);
      if (z < 0 || z >= extents[0] || y < 0 || y >= extents[1])
        *next++ = {0, inBlock, 0, 0};
      else
        *next++ = {sample * sampleSize + (z * extents[1] + y) * extents[2] + x,
                   inBlock, countLanesBefore(-x, count),
                   countLanesBefore(extents[2] - x, count)};
    };
    forEachVector(unfolding.windows, columns, cut);
    for (int64_t column = columns.size;
         column < roundUp(columns.size, kTileColumns); column += kLanes)
      *next++ = {0, int32_t(tap * kUnfoldedStride + column), 0, 0};
  }
  return {pieces, next};
}

/// Zeroes the lanes outside those of `piece`, whatever they hold.
inline Floats keepLanes(Floats value, Piece piece) {
  static constexpr auto kStep = [] {
    std::array<int32_t, 2 * kLanes> masks{};
    std::fill_n(masks.begin(), kLanes, -1);
    return masks;
  }();
  auto firstLanes = [](int64_t count) {
    Ints mask;
    std::memcpy(&mask, kStep.data() + kLanes - count, sizeof(mask));
    return mask;
  };
  return Floats(Ints(value) & firstLanes(piece.end) & ~firstLanes(piece.begin));
}

template <typename T>
[[gnu::noinline]] Floats loadLanes(const T *tensor, int64_t first,
                                   int64_t stride, Piece piece) {
  T lanes[kLanes] = {};
  for (int64_t lane = piece.begin; lane < piece.end; ++lane)
    lanes[lane] = tensor[first + lane * stride];
  return load(lanes);
}

template <int First, typename T, int... Lane>
Floats loadEverySecond(const T *source, std::integer_sequence<int, Lane...>) {
  return __builtin_shufflevector(load(source), load(source + kLanes),
                                 (First + 2 * Lane)...);
}

/// Fills the rows of `block` that `channels` of `group` have.
template <typename T>
void unfold(const Unfolding &unfolding, const T *tensor, int64_t group,
            Range channels, int64_t taps, std::span<const Piece> pieces,
            float *block) {
  int64_t plane = program::volumeOf(unfolding.extents);
  int64_t stride = unfolding.strides[2];
  int64_t size =
      unfolding.batch * unfolding.groups * unfolding.channels * plane;
  // From below this, whole vectors can be loaded.
  uint64_t limit = std::max<int64_t>(size - stride * kLanes + 1, 0);
  auto copy = [&](auto loadWhole) {
    for (int64_t channel = 0; channel < channels.size; ++channel) {
      int64_t start =
          (group * unfolding.channels + channels.first + channel) * plane;
      float *rows = block + channel * taps * kUnfoldedStride;
      for (Piece piece : pieces) {
        int64_t first = start + piece.inTensor;
        store(rows + piece.inBlock,
              uint64_t(first) < limit
                  ? keepLanes(loadWhole(tensor + first), piece)
                  : loadLanes(tensor, first, stride, piece));
      }
    }
  };
  if (stride == 1)
    return copy([](const T *source) { return load(source); });
  limit = stride == 2 ? limit : 0;
  copy([](const T *source) {
    return loadEverySecond<0>(source,
                              std::make_integer_sequence<int, kLanes>{});
  });
}

/// The way back, for a tensor with one tap that is never outside it.
template <typename T>
void fold(const Unfolding &unfolding, T *tensor, int64_t group, Range channels,
          std::span<const Piece> pieces, const float *block) {
  int64_t plane = program::volumeOf(unfolding.extents);
  int64_t stride = unfolding.strides[2];
  for (int64_t channel = 0; channel < channels.size; ++channel) {
    T *start = tensor +
               (group * unfolding.channels + channels.first + channel) * plane;
    for (Piece piece : pieces) {
      Floats value = load(block + channel * kUnfoldedStride + piece.inBlock);
      if (stride == 1 && piece.end == kLanes) {
        store(start + piece.inTensor, value);
        continue;
      }
      T lanes[kLanes];
      store(lanes, value);
      for (int64_t lane = 0; lane < piece.end; ++lane)
        start[piece.inTensor + lane * stride] = lanes[lane];
    }
  }
}

} // namespace oslo::runtime::cpu::OSLO_ISA

#endif // OSLO_RUNTIME_CPU_UNFOLD_H
