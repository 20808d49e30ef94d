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
  work.isFlipped = true;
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

/// With few channels, the transforms cost more than they save.
bool suitsWinograd(const ConvolutionShape &shape) {
  constexpr int64_t kLeastChannels = 4;
  auto suits = [](const ConvolutionDim &dim) {
    return dim.taps == 3 && dim.stride == 1 && dim.dilation == 1;
  };
  return suits(shape.dims[1]) && suits(shape.dims[2]) &&
         shape.dims[0].taps <= kWinograd.depth &&
         std::min(shape.inputs, shape.outputs) >= kLeastChannels;
}

bool suitsDepthwise(const ConvolutionShape &shape) {
  constexpr int64_t kLeastGroups = 4;
  double span = 1;
  for (const ConvolutionDim &dim : shape.dims)
    span *= double((dim.taps - 1) * dim.dilation + 1);
  return shape.inputs == 1 && shape.outputs == 1 &&
         shape.groups >= kLeastGroups && span <= kDepthwiseSpan;
}

/// Into the form that `winogradKernel` takes.
void joinWindows(Correlation &work) {
  constexpr size_t kTaps = 9;
  for (Unfolding *tensor : {&work.source, &work.target})
    for (int dim : {1, 2})
      tensor->windows[dim] = ceilDiv(tensor->windows[dim], 2);
  size_t count = work.tapOffsets.size() / kTaps;
  for (size_t tap = 0; tap < count; ++tap) {
    work.tapOffsets[tap] = work.tapOffsets[tap * kTaps];
    work.source.taps[tap] =
        work.source.taps[tap * kTaps + (work.isFlipped ? kTaps - 1 : 0)];
  }
  work.tapOffsets.resize(count);
  work.source.taps.resize(count);
}

/// A range cut into parts of `length`.
struct Cut {
  /// Into equal parts of at most `longest`, which are multiples of `unit`, and
  /// if `size` allows into `least` or more.
  Cut(int64_t size, int64_t longest, int64_t unit = 1, int64_t least = 1)
      : size(size),
        length(roundUp(ceilDiv(size, std::max(ceilDiv(size, longest), least)),
                       unit)),
        count(ceilDiv(size, length)) {}

  Range operator[](int64_t index) const {
    return Range{0, size}.part(index % count, length);
  }

  int64_t size, length, count;
};

/// The target's groups and their rows, cut so that each thread gets some of
/// the tasks, of which there are `others` for each part.
class RowCut {
public:
  RowCut(const Unfolding &target, int64_t mostRows, int64_t others,
         int64_t threads)
      : wanted(ceilDiv(threads > 1 ? 2 * threads : 1, others)),
        groups(target.groups,
               std::max<int64_t>(kSharedRows / target.channels, 1),
               target.channels == 1 ? kGroupUnit : 1, wanted),
        rows(target.channels, mostRows, kRowUnit,
             groups.length > 1 ? 1 : ceilDiv(wanted, groups.count)) {}

  int64_t count() const { return groups.count * rows.count; }
  Range getGroups(int64_t index) const { return groups[index / rows.count]; }
  Range getRows(int64_t index) const { return rows[index]; }

private:
  /// Whole register tiles of every `Isa`.
  static constexpr int64_t kRowUnit = 24;
  /// Whole vectors of every `Isa`, for groups of one channel.
  static constexpr int64_t kGroupUnit = 16;
  /// The most that several groups in one task have.
  static constexpr int64_t kSharedRows = 48;

  int64_t wanted;
  Cut groups, rows;
};

/// The phases of a task run one after another, as they write the same lines.
ConvolutionFn prepareTarget(const std::vector<Correlation> &phases,
                            ConvolutionKernel kernel, ThreadPool &pool) {
  constexpr int64_t kColumnUnit = 32;
  const Unfolding &target = phases.front().target;
  Cut columns(target.countColumns(), kernel.blocking.columns, kColumnUnit);
  RowCut rows(target, kernel.blocking.rows, columns.count, pool.size());
  for (const Correlation &phase : phases)
    pool.reserveScratch(kernel.scratchBytes(phase));

  return [=, &pool](const void *lhs, const void *rhs, void *result, void *) {
    auto run = [&](int64_t begin, int64_t end, unsigned thread) {
      for (int64_t index = begin; index < end; ++index)
        for (const Correlation &phase : phases)
          kernel.computeTarget(
              phase,
              {lhs, rhs, result, rows.getGroups(index), rows.getRows(index),
               Range{0, phase.source.channels},
               Range{0, phase.source.countColumns()}.part(index / rows.count(),
                                                          columns.length)},
              pool.scratch(thread));
    };
    pool.parallelFor(columns.count * rows.count(), run);
  };
}

/// Writes a filter of `filterBytes` for each part of `columns`.
auto prepareFilters(const Correlation &work, Cut columns, int64_t filterBytes,
                    ConvolutionKernel kernel, ThreadPool &pool) {
  Cut channels(work.source.channels,
               kernel.blocking.countChannels(std::ssize(work.source.taps)));
  RowCut rows(work.target, kernel.blocking.rows, columns.count * channels.count,
              pool.size());
  pool.reserveScratch(kernel.scratchBytes(work));

  return [=, &pool](const void *lhs, const void *rhs, void *filters) {
    auto run = [&](int64_t begin, int64_t end, unsigned thread) {
      for (int64_t index = begin; index < end; ++index) {
        int64_t part = index / rows.count() / channels.count;
        kernel.computeFilter(
            work,
            {lhs, rhs, static_cast<std::byte *>(filters) + part * filterBytes,
             rows.getGroups(index), rows.getRows(index),
             channels[index / rows.count()], columns[part]},
            pool.scratch(thread));
      }
    };
    pool.parallelFor(columns.count * channels.count * rows.count(), run);
  };
}

ConvolutionFn prepareFilter(const ConvolutionShape &shape, Correlation work,
                            ConvolutionKernel kernel, ThreadPool &pool) {
  int64_t size = countElements(shape).back();
  int64_t bytes = size * int64_t(sizeof(float));
  int64_t copies =
      shape.resultType == DType::F32 ? int64_t(shape.scratchBytes) / bytes : 0;
  Cut columns(work.source.countColumns(), work.source.countColumns(),
              kernel.blocking.columns, copies);
  if (columns.count == 1)
    return [write = prepareFilters(work, columns, bytes, kernel, pool)](
               const void *lhs, const void *rhs, void *result, void *) {
      write(lhs, rhs, result);
    };

  work.accumulate = false;
  return [=, write = prepareFilters(work, columns, bytes, kernel, pool)](
             const void *lhs, const void *rhs, void *result, void *scratch) {
    write(lhs, rhs, scratch);
    auto *sums = static_cast<float *>(result);
    const auto *terms = static_cast<const float *>(scratch);
    if (!shape.accumulate)
      std::fill_n(sums, size, 0.0F);
    for (int64_t part = 0; part < columns.count; ++part)
      for (int64_t i = 0; i < size; ++i)
        sums[i] += terms[part * size + i];
  };
}

} // namespace

ConvolutionFn prepareConvolution(const ConvolutionShape &shape,
                                 ThreadPool &pool, Isa isa) {
  Correlation forward = correlate(joinLines(shape));
  std::vector phases = shape.kind == ConvolutionKind::Transposed
                           ? listPhases(forward)
                           : std::vector{forward};
  bool isWinograd = suitsWinograd(shape);
  if (isWinograd)
    std::ranges::for_each(phases, joinWindows);
  ConvolutionKernel kernel = withIsaTag(isa, [&](auto tag) {
    if (suitsDepthwise(shape))
      return depthwiseKernel(tag);
    return isWinograd ? winogradKernel(tag) : convolutionKernel(tag);
  });
  if (shape.kind == ConvolutionKind::Filter)
    return prepareFilter(shape, phases.front(), kernel, pool);
  return prepareTarget(phases, kernel, pool);
}

} // namespace oslo::runtime::cpu
