//===- DepthwiseKernel.cpp - Groups of one channel ------------------------===//
//
// Unfolding would copy each element once for each product that it is in. Here a
// vector has one element of several groups instead, so that any size, stride
// and dilation fills it, and a tap is a fixed distance.
//
//===----------------------------------------------------------------------===//

#include "runtime/cpu/ConvolutionKernel.h"
#include "runtime/cpu/Simd.h"

namespace oslo::runtime::cpu::OSLO_ISA::depthwise {
namespace {

using program::volumeOf;

constexpr int64_t kMostPositions = 4 * kDepthwiseSpan;
constexpr int kWindowsAtOnce = 7, kTapsAtOnce = 9;

/// Each has room for a square that starts at its end.
struct Scratch {
  Floats source[kMostPositions + kLanes];
  Floats target[kDepthwise.columns + kLanes];
  Floats filter[kDepthwise.depth + kLanes];
  /// From a window's first position to each tap.
  int64_t distances[kDepthwise.depth + kTapsAtOnce];
  /// `target` or `filter`, with a row for each group.
  float rows[kLanes][kDepthwise.columns + kLanes];
};

/// Windows of one sample: whole lines of a plane, or a part of one line.
struct Box {
  Box(const Unfolding &tensor, Range columns) {
    const Triple &windows = tensor.windows;
    int64_t rest = columns.first;
    for (int dim = 2; dim >= 0; --dim) {
      first[dim] = std::exchange(rest, rest / windows[dim]) % windows[dim];
      auto [least, most] = std::ranges::minmax_element(
          tensor.taps, {}, [dim](const Triple &tap) { return tap[dim]; });
      leastTap[dim] = tensor.taps.empty() ? 0 : (*least)[dim];
      extents[dim] = tensor.taps.empty() ? 1 : (*most)[dim] - leastTap[dim] + 1;
    }
    sample = rest;
    auto grow = [&](int dim, int64_t wanted) {
      int64_t room = kMostPositions / (volumeOf(extents) / extents[dim]);
      count[dim] = std::min({wanted, windows[dim] - first[dim],
                             (room - extents[dim]) / tensor.strides[dim] + 1});
      extents[dim] += (count[dim] - 1) * tensor.strides[dim];
    };
    grow(2, columns.size);
    if (count[2] == windows[2])
      grow(1, columns.size / windows[2]);
  }

  int64_t sample = 0;
  Triple first{}, count{1, 1, 1};
  /// Of the positions that the windows meet.
  Triple leastTap{}, extents{};
};

/// Up to a vector of groups, in one box.
struct Piece {
  const Correlation &work;
  Range groups;
  Box box;
  Scratch &scratch;

  /// Where the first group has `position`.
  int64_t locate(const Unfolding &tensor, const Triple &position) const {
    int64_t index = box.sample * tensor.groups + groups.first;
    for (int dim = 0; dim < 3; ++dim)
      index = index * tensor.extents[dim] + position[dim];
    return index;
  }

  /// It may write to the rest of the last square.
  template <typename T>
  void loadAcross(const Unfolding &tensor, const T *data, int64_t start,
                  int64_t count, Floats *vectors) const {
    int64_t plane = volumeOf(tensor.extents);
    int64_t size = tensor.batch * tensor.groups * plane;
    for (int64_t i = 0; i < count; i += kLanes)
      storeTransposed(
          {reinterpret_cast<float *>(vectors + i), kLanes}, [&](int64_t lane) {
            int64_t at = start + i + std::min(lane, groups.size - 1) * plane;
            return load(data + at, size - at);
          });
  }

  template <typename T> void loadSource(const T *data) const;
  template <typename T> void storeTarget(T *data) const;
  void multiply() const;
  void addToFilter() const;

  /// Calls `fn(windows, positions)` with the starts of each line in the
  /// scratch.
  template <typename Fn> void forEachLine(Fn fn) const {
    for (int64_t y = 0; y < box.count[1]; ++y)
      fn(scratch.target + y * box.count[2],
         scratch.source + y * work.source.strides[1] * box.extents[2]);
  }
};

/// With zeros for the padding.
template <typename T> void Piece::loadSource(const T *data) const {
  const Unfolding &tensor = work.source;
  Triple low;
  for (int dim = 0; dim < 3; ++dim)
    low[dim] = box.first[dim] * tensor.strides[dim] + box.leastTap[dim];
  int64_t width = box.extents[2];
  int64_t begin = std::clamp<int64_t>(-low[2], 0, width);
  int64_t end = std::clamp(tensor.extents[2] - low[2], begin, width);
  Floats *line = scratch.source;
  for (int64_t z = low[0]; z < low[0] + box.extents[0]; ++z)
    for (int64_t y = low[1]; y < low[1] + box.extents[1]; ++y, line += width) {
      bool isInside =
          z >= 0 && z < tensor.extents[0] && y >= 0 && y < tensor.extents[1];
      std::fill_n(line, begin, Floats{});
      if (isInside)
        loadAcross(tensor, data, locate(tensor, {z, y, low[2] + begin}),
                   end - begin, line + begin);
      std::fill(line + (isInside ? end : begin), line + width, Floats{});
    }
  for (size_t tap = 0; tap < tensor.taps.size(); ++tap) {
    int64_t &distance = scratch.distances[tap] = 0;
    for (int dim = 0; dim < 3; ++dim)
      distance = distance * box.extents[dim] + tensor.taps[tap][dim] -
                 box.leastTap[dim];
  }
}

void spreadToRows(const Floats *vectors, int64_t count, Scratch &scratch) {
  for (int64_t i = 0; i < count; i += kLanes)
    storeTransposed({scratch.rows[0] + i, std::ssize(scratch.rows[0])},
                    [&](int64_t row) { return vectors[i + row]; });
}

/// Writes `count` elements that lie `step` apart, and spoils those of `row`.
template <typename T>
void storeSpaced(float *row, int64_t count, T *destination, int64_t step,
                 bool accumulate) {
  T dense[kDepthwise.columns];
  for (int64_t i = 0; accumulate && i < count; ++i)
    dense[i] = destination[i * step];
  for (int64_t i = 0; accumulate && i < count; i += kLanes)
    store(row + i, load(row + i) + load(dense + i, count - i));
  storeRow(row, count, step == 1 ? destination : dense);
  for (int64_t i = 0; step > 1 && i < count; ++i)
    destination[i * step] = dense[i];
}

template <typename T> void Piece::storeTarget(T *data) const {
  const Unfolding &tensor = work.target;
  Triple position;
  for (int dim = 0; dim < 3; ++dim)
    position[dim] = box.first[dim] * tensor.strides[dim] + tensor.taps[0][dim];
  int64_t lines = box.count[1], length = box.count[2];
  if (tensor.strides[1] == 1 && tensor.strides[2] == 1)
    length *= std::exchange(lines, 1);
  spreadToRows(scratch.target, lines * length, scratch);
  for (int64_t group = 0; group < groups.size; ++group) {
    T *start =
        data + locate(tensor, position) + group * volumeOf(tensor.extents);
    for (int64_t y = 0; y < lines; ++y)
      storeSpaced(scratch.rows[group] + y * length, length,
                  start + y * tensor.strides[1] * tensor.extents[2],
                  tensor.strides[2], work.accumulate);
  }
}

void Piece::multiply() const {
  int64_t taps = std::ssize(work.source.taps), stride = work.source.strides[2];
  forEachLine([&](Floats *windows, const Floats *positions) {
    forEachTile<kWindowsAtOnce>(box.count[2], [&](int64_t x, auto count) {
      Floats sums[count()] = {};
      for (int64_t tap = 0; tap < taps; ++tap) {
        const Floats *first = positions + x * stride + scratch.distances[tap];
        unroll<count>([&](auto i) {
          sums[i] += scratch.filter[tap] * first[i * stride];
        });
      }
      unroll<count>([&](auto i) { windows[x + i] = sums[i]; });
    });
  });
}

void Piece::addToFilter() const {
  int64_t taps = std::ssize(work.source.taps), stride = work.source.strides[2];
  std::fill_n(scratch.distances + taps, kTapsAtOnce, 0);
  for (int64_t tap = 0; tap < taps; tap += kTapsAtOnce) {
    Floats sums[kTapsAtOnce] = {};
    const int64_t *distances = scratch.distances + tap;
    forEachLine([&](const Floats *windows, const Floats *positions) {
      for (int64_t x = 0; x < box.count[2]; ++x)
        unroll<kTapsAtOnce>([&](auto i) {
          sums[i] += windows[x] * positions[x * stride + distances[i]];
        });
    });
    unroll<kTapsAtOnce>([&](auto i) {
      if (tap + i < taps)
        scratch.filter[tap + i] += sums[i];
    });
  }
}

/// Calls `fn` for each box of `columns`, once its source is loaded.
template <typename Fn>
void forEachPiece(const Correlation &work, const ConvolutionTask &task,
                  Range groups, Scratch &scratch, Fn fn) {
  for (Range left = task.columns; left.size > 0;) {
    Piece piece{work, groups,
                Box(work.source, left.part(0, kDepthwise.columns)), scratch};
    withStoredType(work.operandType, [&]<typename T>(T) {
      piece.loadSource(static_cast<const T *>(task.lhs));
    });
    fn(piece);
    int64_t done = volumeOf(piece.box.count);
    left = {left.first + done, left.size - done};
  }
}

void computeTarget(const Correlation &work, const ConvolutionTask &task,
                   std::byte *bytes) {
  auto &scratch = *reinterpret_cast<Scratch *>(bytes);
  task.groups.forEachPart(kLanes, [&](Range groups) {
    withStoredType(work.operandType, [&]<typename T>(T) {
      const T *filter =
          static_cast<const T *>(task.rhs) + groups.first * work.groupStride;
      for (size_t tap = 0; tap < work.tapOffsets.size(); ++tap) {
        T weights[kLanes] = {};
        for (int64_t group = 0; group < groups.size; ++group)
          weights[group] =
              filter[group * work.groupStride + work.tapOffsets[tap]];
        scratch.filter[tap] = load(weights);
      }
    });
    forEachPiece(work, task, groups, scratch, [&](const Piece &piece) {
      piece.multiply();
      withStoredType(work.resultType, [&]<typename T>(T) {
        piece.storeTarget(static_cast<T *>(task.result));
      });
    });
  });
}

void computeFilter(const Correlation &work, const ConvolutionTask &task,
                   std::byte *bytes) {
  auto &scratch = *reinterpret_cast<Scratch *>(bytes);
  int64_t taps = work.groupStride;
  task.groups.forEachPart(kLanes, [&](Range groups) {
    std::fill_n(scratch.filter, taps, Floats{});
    forEachPiece(work, task, groups, scratch, [&](const Piece &piece) {
      withStoredType(work.operandType, [&]<typename T>(T) {
        piece.loadAcross(work.target, static_cast<const T *>(task.rhs),
                         piece.locate(work.target, piece.box.first),
                         volumeOf(piece.box.count), scratch.target);
      });
      piece.addToFilter();
    });
    spreadToRows(scratch.filter, taps, scratch);
    withStoredType(work.resultType, [&]<typename T>(T) {
      for (int64_t group = 0; group < groups.size; ++group)
        storeSpaced(scratch.rows[group], taps,
                    static_cast<T *>(task.result) +
                        (groups.first + group) * taps,
                    /*step=*/1, work.accumulate);
    });
  });
}

} // namespace
} // namespace oslo::runtime::cpu::OSLO_ISA::depthwise

namespace oslo::runtime::cpu {

ConvolutionKernel depthwiseKernel(IsaTag<Isa::OSLO_ISA>) {
  namespace own = OSLO_ISA::depthwise;
  return {own::computeTarget, own::computeFilter,
          [](const Correlation &) { return sizeof(own::Scratch); }, kDepthwise};
}

} // namespace oslo::runtime::cpu
