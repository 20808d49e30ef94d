//===- ConvolutionKernel.cpp - Products with an unfolded tensor -----------===//

#include "runtime/cpu/Unfold.h"

namespace oslo::runtime::cpu::OSLO_ISA {
namespace {

constexpr int64_t kFilterStride = kUnfoldedRows + 16;
static_assert(kUnfoldedRows % kLanes == 0 &&
              kUnfoldedColumns % kTileColumns == 0);

/// A block of each of the three matrices.
struct Scratch {
  static constexpr int64_t kSourceSize = kUnfoldedRows * kUnfoldedStride;
  static constexpr int64_t kTargetSize = kConvolutionTaskRows * kUnfoldedStride;
  static constexpr int64_t kFilterSize = kConvolutionTaskRows * kFilterStride;

  explicit Scratch(std::byte *bytes)
      : source{reinterpret_cast<float *>(bytes), kUnfoldedStride},
        target{source.data + kSourceSize, kUnfoldedStride},
        filter{target.data + kTargetSize, kFilterStride},
        pieces(reinterpret_cast<Piece *>(filter.data + kFilterSize)) {}

  Matrix<float> source, target, filter;
  Piece *pieces;
};

size_t scratchBytes(const Correlation &work) {
  return (Scratch::kSourceSize + Scratch::kTargetSize + Scratch::kFilterSize) *
             sizeof(float) +
         countPieces(work.source) * sizeof(Piece);
}

template <typename Fn> void forEachPart(Range whole, int64_t length, Fn fn) {
  for (int64_t index = 0; index * length < whole.size; ++index)
    fn(whole.part(index, length));
}

template <typename Fn> void forEachTapBlock(const Unfolding &source, Fn fn) {
  forEachPart({0, std::ssize(source.taps)}, source.tapsPerBlock(), fn);
}

std::span<const Piece> cutTarget(const Correlation &work, Range columns,
                                 const Scratch &scratch) {
  return cutIntoPieces(work.target, {0, 1}, columns, scratch.pieces);
}

/// Where the filter's weights begin for the first row of the task's `group`.
int64_t findFilter(const Correlation &work, const ConvolutionTask &task,
                   int64_t group, Range channels) {
  return (task.groups.first + group) * work.groupStride +
         task.rows.first * work.targetStride +
         channels.first * work.sourceStride;
}

//===----------------------------------------------------------------------===//
// The target
//===----------------------------------------------------------------------===//

template <typename T>
void packFilter(const Correlation &work, const T *filter, int64_t rows,
                int64_t channels, Range taps, Matrix<float> packed) {
  int64_t depth = channels * taps.size;
  int64_t offsets[kUnfoldedRows];
  bool isDense = true;
  for (int64_t channel = 0, k = 0; channel < channels; ++channel)
    for (int64_t tap = 0; tap < taps.size; ++tap, ++k) {
      offsets[k] =
          channel * work.sourceStride + work.tapOffsets[taps.first + tap];
      isDense &= offsets[k] == offsets[0] + k;
    }
  int64_t padded = roundUp(depth, kLanes);
  T weights[kUnfoldedRows] = {};
  for (int64_t row = 0; row < rows; ++row, filter += work.targetStride) {
    if (isDense) {
      loadRow(filter + offsets[0], depth, packed[row], padded);
      continue;
    }
    for (int64_t k = 0; k < depth; ++k)
      weights[k] = filter[offsets[k]];
    loadRow(weights, padded, packed[row], padded);
  }
}

/// A tile's width of the source stays in the L1 cache while the filter passes.
void addToTarget(const Scratch &scratch, Range rows, int64_t depth,
                 int64_t columns) {
  for (int64_t column = 0; column < columns; column += kTileColumns)
    multiplyRows</*TransposeA=*/false>(
        rows.size,
        {scratch.filter, scratch.source.from(0, column),
         scratch.target.from(rows.first, column), depth, /*accumulate=*/true});
}

template <typename T>
void sumTarget(const Correlation &work, const ConvolutionTask &task,
               const Scratch &scratch, T /*type*/) {
  const auto *source = static_cast<const T *>(task.lhs);
  const auto *filter = static_cast<const T *>(task.rhs);
  forEachTapBlock(work.source, [&](Range taps) {
    auto pieces =
        cutIntoPieces(work.source, taps, task.columns, scratch.pieces);
    for (int64_t group = 0; group < task.groups.size; ++group)
      forEachPart(
          task.channels, work.source.channelsPerBlock(), [&](Range part) {
            unfold(work.source, source, task.groups.first + group, part,
                   taps.size, pieces, scratch.source.data);
            packFilter(work, filter + findFilter(work, task, group, part),
                       task.rows.size, part.size, taps, scratch.filter);
            addToTarget(scratch, {group * task.rows.size, task.rows.size},
                        part.size * taps.size, task.columns.size);
          });
  });
}

void computeTarget(const Correlation &work, const ConvolutionTask &task,
                   std::byte *bytes) {
  Scratch scratch(bytes);
  Range rows = task.getAllRows();
  for (int64_t row = 0; row < rows.size; ++row)
    std::fill_n(scratch.target[row], roundUp(task.columns.size, kTileColumns),
                0.0F);
  withStoredType(work.resultType, [&]<typename T>(T) {
    auto *target = static_cast<T *>(task.result);
    if (work.accumulate)
      unfold(work.target, target, task.groups.first, rows, /*taps=*/1,
             cutTarget(work, task.columns, scratch), scratch.target.data);
    withStoredType(work.operandType,
                   [&](auto type) { sumTarget(work, task, scratch, type); });
    fold(work.target, target, task.groups.first, rows,
         cutTarget(work, task.columns, scratch), scratch.target.data);
  });
}

//===----------------------------------------------------------------------===//
// The filter
//===----------------------------------------------------------------------===//

template <int... Lane>
float sumLanes(Floats value, std::integer_sequence<int, Lane...>) {
  unroll<__builtin_ctz(kLanes)>([&](auto round) {
    constexpr int kBit = 1 << decltype(round)::value;
    value += __builtin_shufflevector(value, value, (Lane ^ kBit)...);
  });
  return value[0];
}

/// Both operands have the summed index last, so each element of the tile is a
/// vector of sums, and nothing is transposed.
template <int Rows, int Depth>
[[gnu::noinline]] void addToFilter(Matrix<float> filter, const float *target,
                                   const float *source, int64_t columns) {
  Floats sums[Rows * Depth] = {};
  for (int64_t column = 0; column < columns; column += kLanes)
    unroll<Rows * Depth>([&](auto i) {
      sums[i] += load(target + i / Depth * kUnfoldedStride + column) *
                 load(source + i % Depth * kUnfoldedStride + column);
    });
  unroll<Rows * Depth>([&](auto i) {
    filter[i / Depth][i % Depth] +=
        sumLanes(sums[i], std::make_integer_sequence<int, kLanes>{});
  });
}

void addToFilter(const Scratch &scratch, Range rows, int64_t depth,
                 int64_t columns) {
  forEachTile<4>(rows.size, [&](int64_t row, auto height) {
    forEachTile<3>(depth, [&](int64_t k, auto width) {
      addToFilter<decltype(height)::value, decltype(width)::value>(
          scratch.filter.from(rows.first + row, k),
          scratch.target[rows.first + row], scratch.source[k], columns);
    });
  });
}

template <typename T>
void sumFilter(const Correlation &work, const ConvolutionTask &task, Range taps,
               const Scratch &scratch, T /*type*/) {
  forEachPart(task.columns, kUnfoldedColumns, [&](Range columns) {
    unfold(work.target, static_cast<const T *>(task.rhs), task.groups.first,
           task.getAllRows(), /*taps=*/1, cutTarget(work, columns, scratch),
           scratch.target.data);
    auto pieces = cutIntoPieces(work.source, taps, columns, scratch.pieces);
    for (int64_t group = 0; group < task.groups.size; ++group) {
      unfold(work.source, static_cast<const T *>(task.lhs),
             task.groups.first + group, task.channels, taps.size, pieces,
             scratch.source.data);
      addToFilter(scratch, {group * task.rows.size, task.rows.size},
                  task.channels.size * taps.size, columns.size);
    }
  });
}

void computeFilter(const Correlation &work, const ConvolutionTask &task,
                   std::byte *bytes) {
  Scratch scratch(bytes);
  int64_t rows = task.getAllRows().size;
  forEachTapBlock(work.source, [&](Range taps) {
    withStoredType(work.resultType, [&]<typename T>(T) {
      int64_t depth = task.channels.size * taps.size;
      Matrix<T> filter{static_cast<T *>(task.result) + taps.first +
                           findFilter(work, task, /*group=*/0, task.channels),
                       work.targetStride};
      for (int64_t row = 0; row < rows; ++row)
        loadRow(filter[row], work.accumulate ? depth : 0, scratch.filter[row],
                roundUp(depth, kLanes));
      withStoredType(work.operandType, [&](auto type) {
        sumFilter(work, task, taps, scratch, type);
      });
      for (int64_t row = 0; row < rows; ++row)
        storeRow(scratch.filter[row], depth, filter[row]);
    });
  });
}

} // namespace
} // namespace oslo::runtime::cpu::OSLO_ISA

namespace oslo::runtime::cpu {

ConvolutionKernel convolutionKernel(IsaTag<Isa::OSLO_ISA>) {
  return {OSLO_ISA::computeTarget, OSLO_ISA::computeFilter,
          OSLO_ISA::scratchBytes};
}

} // namespace oslo::runtime::cpu
