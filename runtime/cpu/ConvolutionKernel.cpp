//===- ConvolutionKernel.cpp - Products with an unfolded tensor -----------===//

#include "runtime/cpu/DotProducts.h"
#include "runtime/cpu/Unfold.h"

namespace oslo::runtime::cpu::OSLO_ISA {
namespace {

constexpr int64_t kFilterStride = Offsets::kMost + 16;
static_assert(kUnfolded.depth % kLanes == 0 &&
              kUnfolded.columns % kTileColumns == 0);

/// A block of each of the three matrices.
struct Scratch {
  static constexpr int64_t kSourceSize = kUnfolded.depth * kUnfoldedStride;
  static constexpr int64_t kTargetSize = kUnfolded.rows * kUnfoldedStride;
  static constexpr int64_t kFilterSize = Offsets::kMost * kFilterStride;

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

template <typename Fn> void forEachTapBlock(const Unfolding &source, Fn fn) {
  Range{0, std::ssize(source.taps)}.forEachPart(
      kUnfolded.countTaps(std::ssize(source.taps)), fn);
}

std::span<const Piece> cutTarget(const Correlation &work, Range columns,
                                 const Scratch &scratch) {
  return cutIntoPieces(work.target, {0, 1}, columns, scratch.pieces);
}

//===----------------------------------------------------------------------===//
// The target
//===----------------------------------------------------------------------===//

/// Each of `packed`'s rows has the elements at `columns` from one of `rows`.
template <typename T>
void packFilter(const T *filter, const Offsets &rows, const Offsets &columns,
                Matrix<float> packed) {
  bool isDense = true;
  for (int64_t i = 0; i < columns.count; ++i)
    isDense &= columns.at[i] == columns.at[0] + i;
  int64_t padded = roundUp(columns.count, kLanes);
  T weights[Offsets::kMost] = {};
  for (int64_t row = 0; row < rows.count; ++row) {
    const T *first = filter + rows.at[row];
    if (isDense) {
      loadRow(first + columns.at[0], columns.count, packed[row], padded);
      continue;
    }
    for (int64_t i = 0; i < columns.count; ++i)
      weights[i] = first[columns.at[i]];
    loadRow(weights, padded, packed[row], padded);
  }
}

/// A tile's width of the source stays in the L1 cache while the filter passes.
template <bool TransposeA>
[[gnu::noinline]] void addToTarget(const Scratch &scratch, Range rows,
                                   int64_t depth, int64_t columns) {
  for (int64_t column = 0; column < columns; column += kTileColumns)
    multiplyRows<TransposeA>(rows.size,
                             {scratch.filter, scratch.source.from(0, column),
                              scratch.target.from(rows.first, column), depth,
                              /*accumulate=*/true});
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
      task.channels.forEachPart(
          kUnfolded.countChannels(std::ssize(work.source.taps)),
          [&](Range part) {
            unfold(work.source, source, task.groups.first + group, part,
                   taps.size, pieces, scratch.source.data);
            FilterBlock block(work, task.rows.size, part.size, taps);
            packFilter(filter + task.findFilter(work, group, part.first),
                       block.outer, block.inner, scratch.filter);
            (work.isFlipped
                 ? addToTarget<true>
                 : addToTarget<false>)(scratch,
                                       {group * task.rows.size, task.rows.size},
                                       part.size * taps.size,
                                       task.columns.size);
          });
  });
}

/// Reads what `fold` writes. `unfold` would also touch the elements beside
/// those, which other threads are writing.
template <typename T>
void readTarget(const Unfolding &unfolding, const T *tensor, int64_t group,
                Range channels, std::span<const Piece> pieces, float *block) {
  int64_t plane = program::volumeOf(unfolding.extents);
  int64_t stride = unfolding.strides[2];
  for (int64_t channel = 0; channel < channels.size; ++channel) {
    const T *start =
        tensor +
        (group * unfolding.channels + channels.first + channel) * plane;
    for (Piece piece : pieces)
      store(block + channel * kUnfoldedStride + piece.inBlock,
            stride == 1 && piece.end == kLanes
                ? load(start + piece.inTensor)
                : loadLanes(start, piece.inTensor, stride, piece));
  }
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
      readTarget(work.target, target, task.groups.first, rows,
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

template <typename T>
void sumFilter(const Correlation &work, const ConvolutionTask &task, Range taps,
               const Scratch &scratch, T /*type*/) {
  task.columns.forEachPart(kUnfolded.columns, [&](Range columns) {
    unfold(work.target, static_cast<const T *>(task.rhs), task.groups.first,
           task.getAllRows(), /*taps=*/1, cutTarget(work, columns, scratch),
           scratch.target.data);
    auto pieces = cutIntoPieces(work.source, taps, columns, scratch.pieces);
    for (int64_t group = 0; group < task.groups.size; ++group) {
      unfold(work.source, static_cast<const T *>(task.lhs),
             task.groups.first + group, task.channels, taps.size, pieces,
             scratch.source.data);
      int64_t row = group * task.rows.size;
      addDotProducts<kUnfoldedStride>(
          scratch.filter.from(row, 0), scratch.target[row], task.rows.size,
          scratch.source.data, task.channels.size * taps.size, columns.size);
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
      Matrix<T> filter{
          static_cast<T *>(task.result) + taps.first +
              task.findFilter(work, /*group=*/0, task.channels.first),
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
          OSLO_ISA::scratchBytes, kUnfolded};
}

} // namespace oslo::runtime::cpu
