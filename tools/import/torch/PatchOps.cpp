//===- PatchOps.cpp - Patches and samples of images -----------------------===//

#include "tools/import/arrays/Formulas.h"
#include "tools/import/torch/Ops.h"

using namespace mlir;
using namespace oslo;
using namespace oslo::formula;
using namespace oslo::torch;

/// The position that each [tap, window] meets along spatial dimension `axis`.
static Value locateTaps(Call &call, int64_t axis, int64_t extent) {
  ArrayBuilder &b = call.b;
  auto get = [&](StringRef name) {
    return std::clamp<int64_t>(call.integers(name, 2)[axis], 0, INT32_MAX);
  };
  int64_t taps = get("kernel_size"), dilation = get("dilation");
  int64_t padding = get("padding"),
          stride = std::max<int64_t>(get("stride"), 1);
  int64_t windows =
      (extent + 2 * padding - dilation * (taps - 1) - 1) / stride + 1;
  return b.binary(b.positions(taps, 0, 2), b.positions(windows),
                  [&](Scalar tap, Scalar window) {
                    return tap * double(dilation) + window * double(stride) -
                           double(padding);
                  });
}

static Results imageToColumns(Call &call) {
  ArrayBuilder &b = call.b;
  Value image = call.self();
  if (!b.require(rankOf(image) == 4, "needs a batch of images"))
    return {};
  Value patches = b.gather(image, locateTaps(call, 1, b.extent(image, 3)), 3);
  patches = b.gather(patches, locateTaps(call, 0, b.extent(image, 2)), 2);
  return b.reshape(
      b.moveDim(patches, 3, 4),
      {b.extent(image, 0), -1, b.extent(patches, 3) * b.extent(patches, 5)});
}

static Results columnsToImage(Call &call) {
  ArrayBuilder &b = call.b;
  Extents size = call.integers("output_size", 2);
  Value rows = locateTaps(call, 0, size[0]);
  Value columns = locateTaps(call, 1, size[1]);
  Value patches = b.reshape(b.toFloat(call.self()),
                            {b.extent(call.self(), 0), -1, b.extent(rows, 0),
                             b.extent(columns, 0), b.extent(rows, 1),
                             b.extent(columns, 1)});
  b.typeOf(size, b.getF32Type());
  if (!b.require(rankOf(call.self()) == 3, "needs a batch of columns") ||
      b.hasComplaint())
    return {};
  patches =
      b.scatter(Reduction::Sum, b.moveDim(patches, 3, 4), rows, size[0], 2);
  return b.scatter(Reduction::Sum, patches, columns, size[1], 3);
}

namespace {
/// A pixel along one axis, which is negative outside, and its share.
struct Neighbor {
  Value position, weight;
};
enum Sampling : uint8_t { Linear, Nearest };
enum Outside : uint8_t { Zeros, Border };
} // namespace

static SmallVector<Neighbor> findNeighbors(Call &call, Value coordinate,
                                           int64_t count) {
  ArrayBuilder &b = call.b;
  auto extent = double(count);
  Value place = b.unary(coordinate, [&](Scalar x) {
    x = call.flag("align_corners") ? (x + 1) * ((extent - 1) / 2)
                                   : (x + 1) * (extent / 2) - 0.5;
    if (call.integer("padding_mode") == Border)
      x = x.max(x.like(0)).min(x.like(extent - 1));
    return x;
  });
  auto position = [&](function_ref<Scalar(Scalar)> round) {
    return b.unary(place, [&](Scalar x) {
      x = round(x);
      return ((x.like(0) <= x) & (x < x.like(extent)))
          .select(x, x.like(-1))
          .to(b.getI32Type());
    });
  };
  if (call.integer("interpolation_mode") == Nearest)
    return {{position(roundToEven), b.scalar(1)}};
  Value rest = b.unary(place, [](Scalar x) { return x - floor(x); });
  return {
      {position([](Scalar x) { return floor(x); }), b.minus(b.scalar(1), rest)},
      {position([](Scalar x) { return floor(x) + 1; }), rest}};
}

static Results sampleGrid(Call &call) {
  ArrayBuilder &b = call.b;
  Value image = call.self(), grid = b.toFloat(call.tensor("grid"));
  b.require(call.integer("interpolation_mode") <= Nearest &&
                call.integer("padding_mode") <= Border,
            "is not supported with bicubic sampling or reflection");
  b.require(rankOf(image) == 4 && rankOf(grid) == 4 &&
                b.extent(image, 0) == b.extent(grid, 0),
            "is supported only for a batch of images in two dimensions");
  int64_t width = b.extent(image, -1);
  Value pixels = b.reshape(image, {b.extent(image, 0), b.extent(image, 1), -1});
  auto rows = findNeighbors(call, b.pick(grid, -1, 1), b.extent(image, -2));
  auto columns = findNeighbors(call, b.pick(grid, -1, 0), width);
  if (b.hasComplaint())
    return {};
  Value sum;
  for (auto [row, rowWeight] : rows) {
    for (auto [column, columnWeight] : columns) {
      Value index = b.binary(row, column, [&](Scalar y, Scalar x) {
        return (y.min(x) < x.like(0)).select(x.like(-1), y * double(width) + x);
      });
      Value weight =
          b.broadcast(b.times(rowWeight, columnWeight), shapeOf(index));
      Value term =
          b.times(b.gather(pixels, index, 2, /*frozen=*/{}, /*batch=*/1),
                  b.unsqueeze(weight, 1));
      sum = sum ? b.plus(sum, term) : term;
    }
  }
  return sum;
}

static Results shuffleChannels(Call &call) {
  ArrayBuilder &b = call.b;
  Value input = call.self();
  Extents shape{b.extent(input, 0), call.integer("groups"), -1};
  for (int64_t dim : dimsBetween(2, rankOf(input)))
    shape.push_back(b.extent(input, dim));
  return b.reshape(b.moveDim(b.reshape(input, shape), 1, 2), shapeOf(input));
}

void oslo::torch::addPatchOps(Table &table) {
  table.add("im2col", imageToColumns);
  table.add("col2im", columnsToImage);
  table.add("grid_sampler grid_sampler_2d", sampleGrid);
  table.add("channel_shuffle", shuffleChannels);
}
