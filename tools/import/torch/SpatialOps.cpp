//===- SpatialOps.cpp - Convolution, pooling and upsampling ---------------===//

#include "tools/import/arrays/Spatial.h"
#include "tools/import/torch/Ops.h"

#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace oslo;
using namespace oslo::torch;
using spatial::Interpolation;

/// 2 for "max_pool2d_with_indices".
static int64_t countDims(const Call &call) {
  return call.getOp().drop_until(llvm::isDigit).front() - '0';
}

/// Empty after a complaint.
static Windows readWindows(Call &call, Value input, ArrayRef<int64_t> taps,
                           ArrayRef<int64_t> strides,
                           ArrayRef<int64_t> padding) {
  int64_t count = std::ssize(taps);
  Extents dilations = call.integers("dilation", count, 1);
  call.b.require(rankOf(input) == count + 1 || rankOf(input) == count + 2,
                 "slides along {0} dimensions, but got {1}", count,
                 formatExtents(shapeOf(input)));
  Windows windows;
  for (auto [size, stride, low, dilation] :
       llvm::zip(taps, strides, padding, dilations))
    spatial::checkWindow(
        call.b, windows.emplace_back(Window{size, stride, low, dilation}));
  return call.b.hasComplaint() ? Windows() : windows;
}

//===----------------------------------------------------------------------===//
// Convolution
//===----------------------------------------------------------------------===//

static Results translateConvolution(Call &call, bool isTransposed) {
  ArrayBuilder &b = call.b;
  Value input = call.self(), filter = call.tensor("weight");
  int64_t count = rankOf(filter) - 2;
  if (!b.require(count > 0,
                 "needs a filter of 3 or more dimensions, but got {0}",
                 formatExtents(shapeOf(filter))))
    return {};
  bool namesPadding = call.getOverload() == "padding";
  bool keepsSize = namesPadding && call.text("padding", "valid") == "same";
  Windows windows = readWindows(
      call, input, shapeOf(filter).drop_front(2),
      call.integers("stride", count, 1),
      namesPadding ? Extents(count, 0) : call.integers("padding", count, 0));
  Extents extra = call.integers("output_padding", count, 0);
  if (b.hasComplaint())
    return {};

  Extents extents(shapeOf(input).take_back(count));
  for (auto [window, extent, more] : llvm::zip(windows, extents, extra)) {
    if (keepsSize)
      window.padding = (window.getSpan() - 1) / 2;
    else if (isTransposed)
      extent = window.getReach(extent) - window.padding + more;
    else
      extent = window.count(extent, window.padding);
  }
  bool hasBatch = rankOf(input) == count + 2;
  Value result = spatial::convolve(
      b, isTransposed ? ConvolutionKind::Transposed : ConvolutionKind::Forward,
      hasBatch ? input : b.unsqueeze(input, 0), filter, windows,
      call.integer("groups", 1), extents);
  if (Value bias = call.optionalTensor("bias"))
    result = b.plus(result, b.broadcast(bias, shapeOf(result), /*dims=*/{1}));
  return hasBatch ? result : b.squeeze(result, 0);
}

//===----------------------------------------------------------------------===//
// Pooling
//===----------------------------------------------------------------------===//

namespace {
struct Pooling {
  explicit Pooling(Call &call) : input(call.self()) {
    int64_t count = countDims(call);
    Extents taps = call.integers("kernel_size", count);
    windows = readWindows(
        call, input, taps,
        call.integers("stride").empty() ? taps : call.integers("stride", count),
        call.integers("padding", count, 0));
    extents = shapeOf(input).take_back(windows.size());
    bool roundsUp = call.flag("ceil_mode");
    for (auto [window, extent] : llvm::zip_equal(windows, extents)) {
      int64_t fit = window.count(
          extent, window.padding + (roundsUp ? window.stride - 1 : 0));
      // The last window must start before the input ends.
      bool isOutside = (fit - 1) * window.stride >= extent + window.padding;
      counts.push_back(fit - (roundsUp && isOutside));
    }
  }

  Value input;
  Windows windows;
  ArrayRef<int64_t> extents;
  Extents counts;
};
} // namespace

/// Those that give positions too have them as a second result.
static Results withPositions(Call &call, Value maxima, bool hasPositions) {
  if (!hasPositions)
    return maxima;
  return {maxima,
          call.unsupportedResult(Extents(shapeOf(maxima)),
                                 "gives its maxima, but not their positions")};
}

static Results maxPool(Call &call) {
  Pooling pooling(call);
  return withPositions(call,
                       spatial::pool(call.b, PoolKind::Max, pooling.input,
                                     pooling.windows, pooling.counts),
                       call.getOp().ends_with("indices"));
}

/// How many elements each window covers along `dim` of those that are pooled,
/// shaped to broadcast.
static Value countCovered(ArrayBuilder &b, const Pooling &pooling, size_t dim,
                          bool countsPadding) {
  const Window &window = pooling.windows[dim];
  int64_t border = countsPadding ? window.padding : 0;
  SmallVector<double> sizes;
  for (int64_t index = 0; index < pooling.counts[dim]; ++index) {
    int64_t start = index * window.stride - window.padding;
    int64_t end = std::min(start + window.taps, pooling.extents[dim] + border);
    sizes.push_back(double(end - std::max(start, -border)));
  }
  Extents shape(pooling.windows.size() - dim, 1);
  shape.front() = pooling.counts[dim];
  return b.literal(shape, b.getF32Type(), sizes);
}

static Results averagePool(Call &call) {
  ArrayBuilder &b = call.b;
  Pooling pooling(call);
  Value sums = spatial::pool(b, PoolKind::Sum, pooling.input, pooling.windows,
                             pooling.counts);
  if (b.hasComplaint())
    return {};
  if (call.has("divisor_override"))
    return b.scaled(sums, 1 / double(call.integer("divisor_override")));
  Value sizes = b.scalar(1);
  for (size_t dim = 0; dim < pooling.windows.size(); ++dim)
    sizes = b.times(sizes, countCovered(b, pooling, dim,
                                        call.flag("count_include_pad", true)));
  return b.over(sums, sizes);
}

//===----------------------------------------------------------------------===//
// Upsampling
//===----------------------------------------------------------------------===//

/// 0 for each that is not given.
static SmallVector<double> readScales(Call &call, int64_t count) {
  SmallVector<double> scales = call.numbers("scale_factors");
  if (scales.empty())
    for (StringRef name : {"scales_d", "scales_h", "scales_w|scales"})
      scales.push_back(call.number(name, 0));
  if (!call.b.require(std::ssize(scales) >= count, "has {0} scales, wanted {1}",
                      scales.size(), count))
    return SmallVector<double>(count);
  return SmallVector<double>(ArrayRef(scales).take_back(count));
}

static Results upsample(Call &call, Interpolation interpolation) {
  ArrayBuilder &b = call.b;
  int64_t count = countDims(call);
  Value image = call.self();
  SmallVector<double> scales = readScales(call, count);
  Extents extents = call.integers("output_size", count, 0);
  for (int64_t index = count; index-- > 0;) {
    int64_t dim = index - count;
    double scaled = double(b.extent(image, dim)) * scales[index];
    if (!call.has("output_size") && std::abs(scaled) < INT32_MAX)
      extents[index] = int64_t(scaled);
    image = spatial::resize(b, image, dim, extents[index],
                            {interpolation, call.flag("align_corners"),
                             call.getOp().ends_with("_aa"), scales[index]});
  }
  return image;
}

/// Between [..., c * r * r, h, w] and [..., c, h * r, w * r].
static Results shufflePixels(Call &call, bool toSpace) {
  ArrayBuilder &b = call.b;
  Value image = call.self();
  int64_t r = call.integer("upscale_factor|downscale_factor");
  if (!b.require(rankOf(image) >= 3 && r > 0 && r <= Window::kLimit,
                 "cannot shuffle {0} by {1}", formatExtents(shapeOf(image)), r))
    return {};
  auto after = [&](ArrayRef<int64_t> leading, ArrayRef<int64_t> last) {
    return llvm::to_vector_of<int64_t>(
        llvm::concat<const int64_t>(leading, last));
  };
  ArrayRef<int64_t> outer = shapeOf(image).drop_back(3);
  Extents kept = dimsBetween(0, std::ssize(outer));
  int64_t h = b.extent(image, -2), w = b.extent(image, -1);
  if (toSpace)
    return b.reshape(b.permute(b.reshape(image, after(outer, {-1, r, r, h, w})),
                               after(kept, {-5, -2, -4, -1, -3})),
                     after(outer, {-1, h * r, w * r}));
  Value blocks =
      b.reshape(image, after(outer, {b.extent(image, -3), h / r, r, w / r, r}));
  return b.reshape(b.permute(blocks, after(kept, {-5, -3, -1, -4, -2})),
                   after(outer, {-1, h / r, w / r}));
}

//===----------------------------------------------------------------------===//
// The rows
//===----------------------------------------------------------------------===//

/// "conv{0}d" stands for conv1d, conv2d and conv3d.
static std::string inEachRank(const char *pattern) {
  std::string names;
  for (int rank = 1; rank <= 3; ++rank)
    names += (rank > 1 ? " " : "") + llvm::formatv(pattern, rank).str();
  return names;
}

void torch::addSpatialOps(Table &table) {
  table.add("convolution _convolution", [](Call &call) {
    return translateConvolution(call, call.flag("transposed"));
  });
  table.add(inEachRank("conv{0}d"), [](Call &call) {
    return translateConvolution(call, /*isTransposed=*/false);
  });
  table.add(inEachRank("conv_transpose{0}d"), [](Call &call) {
    return translateConvolution(call, /*isTransposed=*/true);
  });

  table.add(inEachRank("max_pool{0}d max_pool{0}d_with_indices"), maxPool);
  table.add(inEachRank("avg_pool{0}d"), averagePool);
  table.add(inEachRank("adaptive_avg_pool{0}d _adaptive_avg_pool{0}d"),
            [](Call &call) -> Results {
              return spatial::averageAdaptively(
                  call.b, call.self(),
                  call.integers("output_size", countDims(call)));
            });
  table.add(inEachRank("adaptive_max_pool{0}d"), [](Call &call) {
    Value maxima = spatial::maximizeAdaptively(
        call.b, call.self(), call.integers("output_size", countDims(call)));
    return withPositions(call, maxima, /*hasPositions=*/true);
  });

  auto addUpsampling = [&](StringRef ops, Interpolation interpolation) {
    table.add(ops, [=](Call &call) { return upsample(call, interpolation); });
  };
  addUpsampling(inEachRank("upsample_nearest{0}d"), Interpolation::Nearest);
  addUpsampling(inEachRank("_upsample_nearest_exact{0}d"),
                Interpolation::NearestExact);
  addUpsampling("upsample_linear1d upsample_bilinear2d upsample_trilinear3d "
                "_upsample_bilinear2d_aa",
                Interpolation::Linear);
  addUpsampling("upsample_bicubic2d _upsample_bicubic2d_aa",
                Interpolation::Cubic);
  table.add("pixel_shuffle",
            [](Call &call) { return shufflePixels(call, /*toSpace=*/true); });
  table.add("pixel_unshuffle",
            [](Call &call) { return shufflePixels(call, /*toSpace=*/false); });
}
