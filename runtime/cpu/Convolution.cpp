//===- Convolution.cpp - Convolutions on the CPU --------------------------===//

#include "runtime/cpu/Convolution.h"

#include "runtime/cpu/ConvolutionKernel.h"

#include <utility>

namespace oslo::runtime::cpu {
namespace {

using namespace program;

/// Vectors do not span lines, so lines that are read whole are joined.
ConvolutionShape joinLines(ConvolutionShape shape) {
  auto isPlain = [](const ConvolutionDim &dim) {
    return dim ==
           ConvolutionDim{.positions = dim.windows, .windows = dim.windows};
  };
  auto &[depth, height, width] = shape.dims;
  for (int round = 0; round < 2 && isPlain(width) && isPlain(height); ++round) {
    width.positions = width.windows *= height.windows;
    height = std::exchange(depth, {});
  }
  return shape;
}

template <typename Fn> void forEachTriple(const Triple &extents, Fn fn) {
  for (int64_t z = 0; z < extents[0]; ++z)
    for (int64_t y = 0; y < extents[1]; ++y)
      for (int64_t x = 0; x < extents[2]; ++x)
        fn(Triple{z, y, x});
}

/// From the image to the features.
Correlation correlate(const ConvolutionShape &shape) {
  Triple windows = collect(shape, &ConvolutionDim::windows);
  Triple taps = collect(shape, &ConvolutionDim::taps);
  Correlation work{
      .source = {shape.batch, shape.groups, shape.inputs,
                 collect(shape, &ConvolutionDim::positions), windows,
                 collect(shape, &ConvolutionDim::stride), /*taps=*/{}},
      .target = {shape.batch, shape.groups, shape.outputs, windows, windows,
                 /*strides=*/{1, 1, 1}, /*taps=*/{Triple{}}},
      .targetStride = shape.inputs * volumeOf(taps),
      .sourceStride = volumeOf(taps),
      .tapOffsets = {},
      .groupStride = shape.outputs * shape.inputs * volumeOf(taps),
      .operandType = shape.operandType,
      .resultType = shape.resultType,
      .accumulate = shape.accumulate};
  forEachTriple(taps, [&](Triple tap) {
    for (int dim = 0; dim < 3; ++dim)
      tap[dim] = tap[dim] * shape.dims[dim].dilation - shape.dims[dim].padding;
    work.tapOffsets.push_back(std::ssize(work.source.taps));
    work.source.taps.push_back(tap);
  });
  return work;
}

/// The way back, to the positions that are `phase` past a multiple of the
/// strides. Those are all met by the same taps, so no zeros are multiplied.
Correlation transpose(const Correlation &forward, Triple phase) {
  Correlation work = forward;
  std::swap(work.source, work.target);
  std::swap(work.sourceStride, work.targetStride);
  const Triple &strides = work.target.strides;
  for (int dim = 0; dim < 3; ++dim)
    work.source.windows[dim] = work.target.windows[dim] =
        ceilDiv(work.target.extents[dim] - phase[dim], strides[dim]);
  work.target.taps = {phase};
  work.source.taps.clear();
  work.tapOffsets.clear();
  for (int64_t index : forward.tapOffsets) {
    Triple tap = forward.source.taps[index];
    bool meets = true;
    for (int dim = 0; dim < 3; ++dim) {
      meets &= (phase[dim] - tap[dim]) % strides[dim] == 0;
      tap[dim] = (phase[dim] - tap[dim]) / strides[dim];
    }
    if (meets) {
      work.source.taps.push_back(tap);
      work.tapOffsets.push_back(index);
    }
  }
  return work;
}

std::vector<Correlation> listPhases(const Correlation &forward) {
  Triple count;
  for (int dim = 0; dim < 3; ++dim)
    count[dim] =
        std::min(forward.source.strides[dim], forward.source.extents[dim]);
  std::vector<Correlation> phases;
  forEachTriple(count, [&](Triple phase) {
    phases.push_back(transpose(forward, phase));
  });
  return phases;
}

/// Of equal parts of `size`, none above `longest`, and if `size` allows enough
/// for each of `threads` to get some. It is a multiple of `unit`.
int64_t choosePartLength(int64_t size, int64_t longest, int64_t unit,
                         int64_t otherTasks, int64_t threads) {
  int64_t wanted = threads > 1 ? 2 * threads : 1;
  int64_t parts = std::max(ceilDiv(size, longest), ceilDiv(wanted, otherTasks));
  return roundUp(ceilDiv(size, parts), unit);
}

// Whole register tiles of every `Isa`.
constexpr int64_t kRowUnit = 24, kColumnUnit = 32;

/// The phases of a task run one after another, as they write the same lines.
ConvolutionFn prepareTarget(std::vector<Correlation> phases,
                            ConvolutionKernel kernel, ThreadPool &pool) {
  const Unfolding &target = phases.front().target;
  Range rows{0, target.channels};
  int64_t groups = target.groups, columns = target.countColumns();
  int64_t width = choosePartLength(columns, kUnfoldedColumns, kColumnUnit,
                                   groups, /*threads=*/1);
  int64_t across = ceilDiv(columns, width);
  int64_t height = choosePartLength(rows.size, kConvolutionTaskRows, kRowUnit,
                                    groups * across, pool.size());
  int64_t down = ceilDiv(rows.size, height);
  for (const Correlation &phase : phases)
    pool.reserveScratch(kernel.scratchBytes(phase));

  return [=, &pool](const void *lhs, const void *rhs, void *result, void *) {
    auto run = [&](int64_t begin, int64_t end, unsigned thread) {
      for (int64_t index = begin; index < end; ++index)
        for (const Correlation &phase : phases)
          kernel.computeTarget(
              phase,
              {lhs, rhs, result, index / down / across,
               rows.part(index % down, height), Range{0, phase.source.channels},
               Range{0, phase.source.countColumns()}.part(index / down % across,
                                                          width)},
              pool.scratch(thread));
    };
    pool.parallelFor(groups * across * down, run);
  };
}

/// Writes `parts` filters of `filterBytes`, each summed over some columns.
auto prepareFilters(const Correlation &work, int64_t parts, int64_t filterBytes,
                    ConvolutionKernel kernel, ThreadPool &pool) {
  Range rows{0, work.target.channels}, channels{0, work.source.channels};
  Range columns{0, work.source.countColumns()};
  int64_t width = roundUp(ceilDiv(columns.size, parts), kUnfoldedColumns);
  int64_t outer = parts * work.source.groups;
  int64_t depth =
      choosePartLength(channels.size, work.source.channelsPerBlock(),
                       /*unit=*/1, outer, /*threads=*/1);
  int64_t across = ceilDiv(channels.size, depth);
  int64_t height = choosePartLength(rows.size, kConvolutionTaskRows, kRowUnit,
                                    outer * across, pool.size());
  int64_t down = ceilDiv(rows.size, height);
  pool.reserveScratch(kernel.scratchBytes(work));

  return [=, &pool](const void *lhs, const void *rhs, void *filters) {
    auto run = [&](int64_t begin, int64_t end, unsigned thread) {
      for (int64_t index = begin; index < end; ++index) {
        int64_t part = index / down / across % parts;
        kernel.computeFilter(
            work,
            {lhs, rhs, static_cast<std::byte *>(filters) + part * filterBytes,
             index / down / across / parts, rows.part(index % down, height),
             channels.part(index / down % across, depth),
             columns.part(part, width)},
            pool.scratch(thread));
      }
    };
    pool.parallelFor(outer * across * down, run);
  };
}

ConvolutionFn prepareFilter(const ConvolutionShape &shape,
                            ConvolutionKernel kernel, ThreadPool &pool) {
  Correlation work = correlate(shape);
  int64_t size = countElements(shape).back();
  int64_t bytes = size * int64_t(sizeof(float));
  int64_t parts = int64_t(shape.scratchBytes) / bytes;
  if (parts < 2 || shape.resultType != DType::F32)
    return [write = prepareFilters(work, /*parts=*/1, bytes, kernel, pool)](
               const void *lhs, const void *rhs, void *result, void *) {
      write(lhs, rhs, result);
    };

  work.accumulate = false;
  return [=, write = prepareFilters(work, parts, bytes, kernel, pool)](
             const void *lhs, const void *rhs, void *result, void *scratch) {
    write(lhs, rhs, scratch);
    auto *sums = static_cast<float *>(result);
    const auto *terms = static_cast<const float *>(scratch);
    if (!shape.accumulate)
      std::fill_n(sums, size, 0.0F);
    for (int64_t part = 0; part < parts; ++part)
      for (int64_t i = 0; i < size; ++i)
        sums[i] += terms[part * size + i];
  };
}

} // namespace

ConvolutionFn prepareConvolution(const ConvolutionShape &shape,
                                 ThreadPool &pool, Isa isa) {
  ConvolutionShape joined = joinLines(shape);
  ConvolutionKernel kernel =
      withIsaTag(isa, [](auto tag) { return convolutionKernel(tag); });
  if (shape.kind == ConvolutionKind::Filter)
    return prepareFilter(joined, kernel, pool);
  Correlation forward = correlate(joined);
  return prepareTarget(shape.kind == ConvolutionKind::Forward
                           ? std::vector{forward}
                           : listPhases(forward),
                       kernel, pool);
}

} // namespace oslo::runtime::cpu
