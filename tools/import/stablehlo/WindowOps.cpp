//===- WindowOps.cpp - Convolution, pooling and running sums --------------===//

#include "tools/import/stablehlo/Table.h"

#include "dialects/oslo/Windows.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "llvm/ADT/StringExtras.h"

#include <cmath>

using namespace mlir;
using namespace oslo;
using namespace oslo::stablehlo;

static constexpr int64_t kMaxSpatialDims = 3;

/// Pairs each of `taps` with its stride, low padding and dilation.
static Windows readWindows(Call &call, ArrayRef<int64_t> taps,
                           StringRef dilationsName) {
  int64_t count = std::ssize(taps);
  Extents padding = call.integers("padding", 2 * count, 0);
  Windows windows;
  for (auto [dim, size, stride, dilation] :
       llvm::enumerate(taps, call.integers("window_strides", count, 1),
                       call.integers(dilationsName, count, 1))) {
    call.b.require(size > 0 && size <= INT32_MAX && stride > 0 && dilation > 0,
                   "has a window of {0} with stride {1} and dilation {2}", size,
                   stride, dilation);
    windows.push_back({size, stride, padding[2 * dim], dilation});
  }
  return windows;
}

//===----------------------------------------------------------------------===//
// Convolution
//===----------------------------------------------------------------------===//

/// Takes a layout such as "[b, 0, 1, f]" off `text`, and gives where the two
/// `letters` lie in it, and then the spatial dimensions.
static Extents takeLayout(ArrayBuilder &b, StringRef &text, StringRef letters,
                          int64_t rank) {
  StringRef layout;
  std::tie(layout, text) = text.split('[').second.split(']');
  std::string names;
  for (StringRef name : llvm::split(layout, ','))
    names += name.trim();
  std::string wanted = (letters + "012").str().substr(0, rank);
  b.require(std::ssize(names) == rank &&
                std::ranges::is_permutation(names, wanted),
            "has the layout [{0}] for a tensor of rank {1}", layout, rank);
  return llvm::map_to_vector(
      wanted, [&](char name) { return int64_t(names.find(name)); });
}

/// An image whose elements lie `spacings` apart is the features of a transposed
/// convolution, with the taps in reverse and the channels swapped.
static Value convolveSpaced(ArrayBuilder &b, Value image, Value filter,
                            Windows windows, ArrayRef<int64_t> spacings,
                            int64_t groups, ArrayRef<int64_t> shape) {
  Extents grouped(shapeOf(filter));
  grouped[0] /= groups;
  grouped.insert(grouped.begin(), groups);
  Extents swapped(shapeOf(filter));
  swapped[0] = groups * grouped[2];
  swapped[1] = grouped[1];
  filter = b.reshape(b.moveDim(b.reshape(filter, grouped), 1, 2), swapped);

  Extents dense(shape), strides;
  for (auto [at, window, spacing] : llvm::enumerate(windows, spacings)) {
    filter = b.flip(filter, int64_t(at) + 2);
    dense[at + 2] = (shape[at + 2] - 1) * window.stride + 1;
    strides.push_back(std::exchange(window.stride, spacing));
    window.padding = window.getSpan() - 1 - window.padding;
  }
  RankedTensorType type = b.typeOf(dense, b.getF32Type());
  if (b.hasComplaint())
    return image;
  Value result =
      convolve(b, ConvolutionKind::Transposed, image, filter, windows, type);
  for (auto [at, stride] : llvm::enumerate(strides))
    result = b.slice(result, int64_t(at) + 2, 0, shape[at + 2], stride);
  return result;
}

static Results translateConvolution(Call &call) {
  ArrayBuilder &b = call.b;
  int64_t rank = std::ssize(call.getResultShape()), spatial = rank - 2;
  if (!b.require(spatial >= 1 && spatial <= kMaxSpatialDims,
                 "has {0} spatial dimensions, wanted 1 to {1}", spatial,
                 kMaxSpatialDims))
    return {};
  StringRef layouts = call.text("dimension_numbers");
  Value image =
      b.permute(b.toFloat(call[0]), takeLayout(b, layouts, "bf", rank));
  Value filter =
      b.permute(b.toFloat(call[1]), takeLayout(b, layouts, "oi", rank));
  Extents order = takeLayout(b, layouts, "bf", rank);
  b.require(call.integer("batch_group_count", 1) == 1,
            "has groups of samples, which is not supported");
  if (b.hasComplaint())
    return {};

  Extents shape = applyPermutation(call.getResultShape(), order);
  Windows windows =
      readWindows(call, shapeOf(filter).drop_front(2), "rhs_dilation");
  Extents spacings = call.integers("lhs_dilation", spatial, 1);
  for (auto [at, isReversed] :
       llvm::enumerate(call.integers("window_reversal", spatial, 0)))
    if (isReversed)
      filter = b.flip(filter, int64_t(at) + 2);
  int64_t groups = call.integer("feature_group_count", 1);
  b.require(groups > 0 && b.extent(filter, 0) % groups == 0 &&
                b.extent(image, 1) == groups * b.extent(filter, 1),
            "has {0} groups, which do not fit its channels", groups);
  if (b.hasComplaint())
    return {};
  Value result =
      llvm::count(spacings, 1) == spatial
          ? convolve(b, ConvolutionKind::Forward, image, filter, windows,
                     b.typeOf(shape, b.getF32Type()))
          : convolveSpaced(b, image, filter, windows, spacings, groups, shape);
  return b.permute(result, invertPermutationVector(order));
}

//===----------------------------------------------------------------------===//
// Pooling
//===----------------------------------------------------------------------===//

/// Null unless each window reaches from one end of `dim` to its own position.
static Value sumRunning(Call &call, const Window &window, int64_t dim) {
  int64_t extent = call.b.extent(call[0], dim);
  if (window.taps != extent || window.stride != 1 || window.dilation != 1 ||
      call.getResultShape()[dim] != extent ||
      (window.padding != 0 && window.padding != extent - 1))
    return {};
  return call.b.cumsum(
      call.b.cast(call[0], call.b.promote(call[0], call.b.getI32Type())), dim,
      /*reverse=*/window.padding == 0);
}

static Results reduceWindows(Call &call) {
  ArrayBuilder &b = call.b;
  int64_t rank = rankOf(call[0]);
  ArrayRef<int64_t> shape = call.getResultShape();
  Windows all = readWindows(call, call.integers("window_dimensions", rank),
                            "window_dilations");
  StringRef combiner = call.getCombiner();
  bool isSum = combiner == "stablehlo.add";
  double sign = combiner == "stablehlo.minimum" ? -1 : 1;
  std::optional<double> start = getSplat(call[1]);
  b.require(start && (isSum ? *start == 0
                            : (sign < 0 || combiner == "stablehlo.maximum") &&
                                  *start * sign <= -INT32_MAX),
            "is no sum from 0, maximum from -inf or minimum from inf");
  b.require(std::ssize(shape) == rank &&
                llvm::count(call.integers("base_dilations", rank, 1), 1) ==
                    rank,
            "dilates its operand, which is not supported");
  if (b.hasComplaint())
    return {};

  Extents order, sliding, counts;
  Windows windows;
  for (auto [dim, window] : llvm::enumerate(all)) {
    if (window == Window() && shape[dim] == shapeOf(call[0])[dim]) {
      order.push_back(int64_t(dim));
      continue;
    }
    sliding.push_back(int64_t(dim));
    windows.push_back(window);
    counts.push_back(shape[dim]);
  }
  if (sliding.empty())
    return call[0];
  if (isSum && sliding.size() == 1)
    if (Value sums = sumRunning(call, windows.front(), sliding.front()))
      return sums;
  order.append(sliding);
  Value input = b.scaled(b.toFloat(b.permute(call[0], order)), sign);
  Value pooled =
      pool(b, isSum ? PoolKind::Sum : PoolKind::Max, input, windows, counts);
  return b.permute(b.scaled(pooled, sign), invertPermutationVector(order));
}

void stablehlo::addWindowOps(Table &table) {
  table.add("convolution", translateConvolution);
  table.add("reduce_window", reduceWindows);
}
