//===- Resampling.cpp - Interpolation and adaptive pooling ----------------===//
//
// Along one dimension, each element of the result has a few taps in the input.
// A gather lays them side by side, and a pooling joins them; the two become one
// kernel, and so do their gradients.
//
//===----------------------------------------------------------------------===//

#include "tools/import/arrays/Spatial.h"

using namespace mlir;
using namespace oslo;
using namespace oslo::spatial;

namespace {
struct Tap {
  int64_t position;
  double weight = 1;
};
using Taps = SmallVector<Tap, 4>;
using FindTaps = function_ref<Taps(int64_t)>;
} // namespace

/// Gives the `count` lists of taps one length, by repeating their last with no
/// weight, and gathers them. That length is the second result.
static std::pair<Value, int64_t> gatherTaps(ArrayBuilder &b, Value input,
                                            int64_t dim, int64_t count,
                                            FindTaps findTaps, bool weighs) {
  SmallVector<Taps> lists = llvm::map_to_vector(llvm::seq(count), findTaps);
  size_t length = 1;
  for (const Taps &taps : lists)
    length = std::max(length, taps.size());
  SmallVector<double> positions, weights;
  for (Taps &taps : lists) {
    taps.resize(length, {taps.back().position, 0});
    for (auto [position, weight] : taps) {
      positions.push_back(double(position));
      weights.push_back(weight);
    }
  }
  Value gathered = b.gather(
      input, b.literal(std::ssize(positions), b.getI32Type(), positions), dim);
  if (weighs) {
    Extents shape(rankOf(input) - dim, 1);
    shape.front() = std::ssize(weights);
    gathered = b.times(gathered, b.literal(shape, b.getF32Type(), weights));
  }
  return {gathered, length};
}

static Value sumTaps(ArrayBuilder &b, Value input, int64_t dim, int64_t count,
                     FindTaps findTaps) {
  auto [terms, length] =
      gatherTaps(b, input, dim, count, findTaps, /*weighs=*/true);
  Windows windows(rankOf(input) - dim);
  windows.front() = {.taps = length, .stride = length};
  Extents counts(shapeOf(input).drop_front(dim));
  counts.front() = count;
  return spatial::pool(b, PoolKind::Sum, terms, windows, counts);
}

static bool checkExtents(ArrayBuilder &b, int64_t from, int64_t to) {
  auto [least, most] = std::minmax(from, to);
  return b.require(least > 0 && most <= Window::kLimit,
                   "resamples {0} elements to {1}, wanted both from 1 to {2}",
                   from, to, Window::kLimit);
}

//===----------------------------------------------------------------------===//
// Adaptive pooling
//===----------------------------------------------------------------------===//

static Taps findAdaptiveTaps(int64_t window, int64_t count, int64_t extent) {
  int64_t begin = window * extent / count;
  int64_t end = llvm::divideCeilSigned((window + 1) * extent, count);
  Taps taps;
  for (int64_t position = begin; position < end; ++position)
    taps.push_back({position, 1.0 / double(end - begin)});
  return taps;
}

/// One pooling does all dimensions, so that the first of equal maxima is the
/// first in the whole window.
static Value poolAdaptively(ArrayBuilder &b, PoolKind kind, Value input,
                            ArrayRef<int64_t> counts) {
  int64_t first = rankOf(input) - std::ssize(counts);
  if (!b.require(first >= 0, "cannot pool {0} to {1}",
                 formatExtents(shapeOf(input)), formatExtents(counts)))
    return input;
  bool sums = kind == PoolKind::Sum;
  Windows windows;
  double scale = 1;
  for (int64_t dim = first; dim < rankOf(input); ++dim) {
    int64_t extent = b.extent(input, dim), count = counts[dim - first];
    if (!checkExtents(b, extent, count))
      return input;
    int64_t length = extent / count;
    auto findTaps = [&](int64_t window) {
      return findAdaptiveTaps(window, count, extent);
    };
    if (extent % count == 0)
      scale /= double(length);
    else
      std::tie(input, length) =
          gatherTaps(b, input, dim, count, findTaps, sums);
    windows.push_back({.taps = length, .stride = length});
  }
  Value pooled = spatial::pool(b, kind, input, windows, counts);
  return sums ? b.scaled(pooled, scale) : pooled;
}

Value spatial::averageAdaptively(ArrayBuilder &b, Value input,
                                 ArrayRef<int64_t> counts) {
  // A reduction spreads one long window over the threads.
  if (llvm::all_of(counts, [](int64_t count) { return count == 1; }))
    return b.average(input, dimsBetween(-std::ssize(counts), 0),
                     /*keepDims=*/true);
  return poolAdaptively(b, PoolKind::Sum, input, counts);
}

Value spatial::maximizeAdaptively(ArrayBuilder &b, Value input,
                                  ArrayRef<int64_t> counts) {
  return poolAdaptively(b, PoolKind::Max, input, counts);
}

//===----------------------------------------------------------------------===//
// Interpolation
//===----------------------------------------------------------------------===//

namespace {
/// Places samples in f32, as PyTorch does, since that decides which neighbour
/// is nearest.
struct Sampler {
  Sampler(const Resizing &resizing, int64_t from, int64_t to)
      : resizing(resizing), from(from), to(to), step(float(from) / float(to)) {
    if (resizing.alignsCorners)
      step = to > 1 ? float(from - 1) / float(to - 1) : 0;
    else if (resizing.scale > 0)
      step = float(1 / resizing.scale);
  }

  int64_t clamp(double position) const {
    return int64_t(std::clamp(std::floor(position), 0.0, double(from - 1)));
  }

  int64_t findNearest(int64_t sample) const {
    if (resizing.interpolation == Interpolation::NearestExact)
      return clamp(float((double(sample) + 0.5) * step));
    if (to == from || to == 2 * from)
      return sample * from / to;
    return clamp(float(sample) * step);
  }

  /// Of a neighbour at that distance: a tent, or Keys's cubic.
  double weigh(double distance) const {
    double x = std::abs(distance);
    if (resizing.interpolation == Interpolation::Linear)
      return std::max(1 - x, 0.0);
    double a = resizing.antialiases ? -0.5 : -0.75;
    if (x <= 1)
      return ((a + 2) * x - (a + 3)) * x * x + 1;
    return x < 2 ? (((x - 5) * x + 8) * x - 4) * a : 0;
  }

  int64_t getRadius() const {
    return resizing.interpolation == Interpolation::Linear ? 1 : 2;
  }

  /// Past the ends, the last element is repeated.
  Taps findNeighbours(int64_t sample) const {
    float centre = resizing.alignsCorners
                       ? step * float(sample)
                       : step * (float(sample) + 0.5F) - 0.5F;
    Taps taps;
    for (int64_t offset = 1 - getRadius(); offset <= getRadius(); ++offset) {
      double position = std::floor(centre) + double(offset);
      taps.push_back({clamp(position), weigh(position - centre)});
    }
    return taps;
  }

  /// The filter widens with the step, and is cut off at the ends.
  Taps findAntialiased(int64_t sample) const {
    double width = std::max(step, 1.0F), centre = step * (double(sample) + 0.5);
    double support = double(getRadius()) * width, total = 0;
    int64_t first = clamp(centre - support + 0.5);
    Taps taps;
    for (int64_t position :
         llvm::seq_inclusive(first, clamp(centre + support - 0.5))) {
      taps.push_back(
          {position, weigh((double(position) + 0.5 - centre) / width)});
      total += taps.back().weight;
    }
    for (Tap &tap : taps)
      tap.weight /= total == 0 ? 1 : total;
    return taps;
  }

  const Resizing &resizing;
  int64_t from, to;
  float step;
};
} // namespace

static Value repeatElements(ArrayBuilder &b, Value input, int64_t dim,
                            int64_t times) {
  Extents shape(shapeOf(input)), repeated = shape;
  repeated.insert(repeated.begin() + dim + 1, times);
  shape[dim] *= times;
  return b.reshape(b.broadcast(b.unsqueeze(input, dim + 1), repeated), shape);
}

static Value pickNearest(ArrayBuilder &b, Value input, int64_t dim,
                         const Sampler &sampler) {
  int64_t times = sampler.to / sampler.from;
  if (sampler.to % sampler.from == 0 &&
      llvm::all_of(llvm::seq(sampler.to), [&](int64_t sample) {
        return sampler.findNearest(sample) == sample / times;
      }))
    return repeatElements(b, input, dim, times);
  auto findTaps = [&](int64_t sample) {
    return Taps{Tap{sampler.findNearest(sample)}};
  };
  return gatherTaps(b, input, dim, sampler.to, findTaps, /*weighs=*/false)
      .first;
}

Value spatial::resize(ArrayBuilder &b, Value input, int64_t dim, int64_t extent,
                      const Resizing &resizing) {
  dim = b.resolveDim(dim, rankOf(input));
  int64_t from = b.extent(input, dim);
  if (!checkExtents(b, from, extent) ||
      !b.require(resizing.scale <= 0 ||
                     resizing.scale * double(Window::kLimit) >= 1,
                 "has a scale of {0}, which is too small", resizing.scale) ||
      b.hasComplaint() || rankOf(input) == 0)
    return input;
  Sampler sampler(resizing, from, extent);
  Interpolation kind = resizing.interpolation;
  if (kind == Interpolation::Nearest || kind == Interpolation::NearestExact)
    return pickNearest(b, input, dim, sampler);
  if (extent == from && (kind == Interpolation::Linear || sampler.step == 1))
    return input;
  return sumTaps(b, input, dim, extent, [&](int64_t sample) {
    return resizing.antialiases ? sampler.findAntialiased(sample)
                                : sampler.findNeighbours(sample);
  });
}
