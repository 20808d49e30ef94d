//===- ShapeOps.cpp - Ops that copy elements to new places ----------------===//

#include "tools/import/torch/Ops.h"

using namespace mlir;
using namespace oslo;
using namespace oslo::torch;

static Results cat(Call &call) {
  return call.b.concat(call.tensors("tensors"), call.integer("dim", 0));
}

static Results stack(Call &call) {
  SmallVector<Value> parts = call.tensors("tensors");
  for (Value &part : parts)
    part = call.b.unsqueeze(part, call.integer("dim", 0));
  return call.b.concat(parts, call.integer("dim", 0));
}

static Value withRank(ArrayBuilder &b, Value input, int64_t rank) {
  Extents shape(std::max<int64_t>(rank - rankOf(input), 0), 1);
  llvm::append_range(shape, shapeOf(input));
  return b.reshape(input, shape);
}

static Results stackSideways(Call &call) {
  bool isVertical = call.getOp() == "vstack";
  SmallVector<Value> parts = call.tensors("tensors");
  for (Value &part : parts)
    part = withRank(call.b, part, isVertical ? 2 : 1);
  return call.b.concat(parts,
                       !isVertical && !parts.empty() && rankOf(parts[0]) > 1);
}

/// Repeats each element along `dim`, or else all of it.
static Value repeatAlong(ArrayBuilder &b, Value input, int64_t dim,
                         int64_t count, bool each) {
  if (count == 1 || !b.require(dim < rankOf(input), "cannot repeat a scalar"))
    return input;
  Extents spread(shapeOf(input)), result(shapeOf(input));
  spread.insert(spread.begin() + dim + each, count);
  result[dim] *= count;
  return b.reshape(b.broadcast(b.unsqueeze(input, dim + each), spread), result);
}

static Results repeat(Call &call) {
  Extents counts = call.integers("repeats|dims");
  Value result = withRank(call.b, call.self(), std::ssize(counts));
  int64_t dim = std::max<int64_t>(rankOf(result) - std::ssize(counts), 0);
  for (int64_t count : counts)
    result = repeatAlong(call.b, result, dim++, count, /*each=*/false);
  return result;
}

static Results repeatInterleave(Call &call) {
  Value input = call.has("dim") ? call.self() : call.b.reshape(call.self(), -1);
  return repeatAlong(call.b, input, call.dim(input, "dim", 0),
                     call.integer("repeats"), /*each=*/true);
}

static Results flip(Call &call) {
  Value result = call.self();
  for (int64_t dim : call.integers("dims"))
    result = call.b.flip(result, dim);
  return result;
}

static Results roll(Call &call) {
  ArrayBuilder &b = call.b;
  Extents dims = call.integers("dims");
  Value result = dims.empty() ? b.reshape(call.self(), -1) : call.self();
  if (dims.empty())
    dims = {0};
  for (auto [dim, shift] : llvm::zip(dims, call.integers("shifts"))) {
    int64_t extent = b.extent(result, dim);
    int64_t moved = extent ? llvm::mod(shift, extent) : 0;
    result = b.concat({b.slice(result, dim, extent - moved, moved),
                       b.slice(result, dim, 0, extent - moved)},
                      dim);
  }
  return b.reshape(result, shapeOf(call.self()));
}

/// Each copies the elements beside one edge.
static Value padFromInside(ArrayBuilder &b, Value input, StringRef mode,
                           int64_t dim, int64_t low, int64_t high) {
  input = b.padWith(input, dim, std::min<int64_t>(low, 0),
                    std::min<int64_t>(high, 0));
  int64_t extent = b.extent(input, dim);
  auto border = [&](int64_t count, bool isLow) {
    count = std::max<int64_t>(count, 0);
    if (mode == "circular")
      return b.slice(input, dim, isLow ? extent - count : 0, count);
    if (mode == "reflect")
      return b.flip(b.slice(input, dim, isLow ? 1 : extent - 1 - count, count),
                    dim);
    return repeatAlong(b, b.slice(input, dim, isLow ? 0 : extent - 1, 1),
                       b.resolveDim(dim, rankOf(input)), count, /*each=*/true);
  };
  return b.concat(
      {border(low, /*isLow=*/true), input, border(high, /*isLow=*/false)}, dim);
}

static Results pad(Call &call) {
  StringRef op = call.getOp();
  StringRef mode = op.starts_with("reflection")    ? "reflect"
                   : op.starts_with("replication") ? "replicate"
                   : op.ends_with("circular") ? "circular"
                                              : call.text("mode", "constant");
  Value result = call.self();
  Extents amounts = call.integers("pad|padding");
  for (int64_t pair = 0; 2 * pair + 1 < std::ssize(amounts); ++pair) {
    int64_t low = amounts[2 * pair], high = amounts[2 * pair + 1];
    result = mode == "constant"
                 ? call.b.padWith(result, -1 - pair, low, high,
                                  call.number("value", 0))
                 : padFromInside(call.b, result, mode, -1 - pair, low, high);
  }
  return result;
}

static Results diff(Call &call) {
  ArrayBuilder &b = call.b;
  int64_t dim = call.integer("dim", -1);
  SmallVector<Value> parts{call.optionalTensor("prepend"), call.self(),
                           call.optionalTensor("append")};
  llvm::erase(parts, nullptr);
  Value result = b.concat(parts, dim);
  for (int64_t order = call.integer("n", 1); order > 0 && !b.hasComplaint();
       --order) {
    int64_t count = b.extent(result, dim) - 1;
    result =
        b.minus(b.slice(result, dim, 1, count), b.slice(result, dim, 0, count));
  }
  return result;
}

static Results triangle(Call &call) {
  ArrayBuilder &b = call.b;
  Value input = call.self();
  double offset = std::clamp(call.number("diagonal", 0), -0x1p30, 0x1p30);
  return b.elementwise({input, b.positions(b.extent(input, -2), 0, 2),
                        b.positions(b.extent(input, -1))},
                       [&](ScalarBuilder &s) {
                         Scalar edge = offset != 0 ? s[1] + offset : s[1];
                         return (call.getOp() == "tril" ? s[2] <= edge
                                                        : edge <= s[2])
                             .selectOrZero(s[0]);
                       });
}

static Results fillDiagonal(Call &call) {
  ArrayBuilder &b = call.b;
  Value input = call.self();
  b.require(rankOf(input) == 2 && !call.flag("wrap"),
            "is supported only for a matrix, and without wrap");
  Value isDiagonal =
      b.binary(b.positions(b.extent(input, 0), 0, 2),
               b.positions(b.extent(input, 1)), std::mem_fn(&Scalar::equals));
  return b.where(isDiagonal, call.tensor("fill_value"), input);
}

static Results embedDiagonal(Call &call) {
  ArrayBuilder &b = call.b;
  Value input = call.self();
  int64_t offset = call.integer("offset|diagonal", 0);
  b.require(call.integer("dim1", -2) == -2 && call.integer("dim2", -1) == -1,
            "is supported only for the last two dimensions");
  b.require(call.getOp() != "diag" || rankOf(input) == 1,
            "is supported only for a vector; use diagonal");
  input = b.padWith(input, -1, std::max<int64_t>(offset, 0),
                    std::max<int64_t>(-offset, 0));
  int64_t extent = b.extent(input, -1);
  return b.elementwise(
      {b.unsqueeze(input, -2), b.positions(extent, 0, 2), b.positions(extent)},
      [&](ScalarBuilder &s) {
        return (s[1] + double(offset)).equals(s[2]).selectOrZero(s[0]);
      });
}

static Results broadcastAll(Call &call) {
  Results results(call.tensors("tensors"));
  Extents shape = call.b.broadcastShapes(results);
  for (Value &result : results)
    result = call.b.broadcast(result, shape);
  return results;
}

static Results meshgrid(Call &call) {
  Results grids(call.tensors("tensors"));
  Extents dims = dimsBetween(0, std::ssize(grids)), shape(grids.size());
  if (call.text("indexing") == "xy" && dims.size() > 1)
    std::swap(dims[0], dims[1]);
  for (auto [grid, dim] : llvm::zip(grids, dims))
    shape[dim] = getTensorType(grid).getNumElements();
  for (auto [grid, dim] : llvm::zip(grids, dims))
    grid = call.b.broadcast(call.b.reshape(grid, -1), shape, dim);
  return grids;
}

static Results embedding(Call &call) {
  ArrayBuilder &b = call.b;
  Value table = call.tensor("weight");
  int64_t padding = call.integer("padding_idx", -1);
  b.require(!call.flag("scale_grad_by_freq"),
            "is not supported with scale_grad_by_freq");
  if (!b.require(rankOf(table) == 2, "needs a matrix as its table"))
    return {};
  return b.gather(table, b.cast(call.tensor("indices"), b.getI32Type()),
                  /*dim=*/0,
                  padding < 0 ? std::nullopt : std::optional(padding));
}

void oslo::torch::addShapeOps(Table &table) {
  table.add("cat concat concatenate", cat);
  table.add("stack", stack);
  table.add("hstack vstack", stackSideways);
  table.add("repeat tile", repeat);
  table.add("repeat_interleave.self_int", repeatInterleave);
  table.add("flip", flip);
  table.add("roll", roll);
  table.add(
      "pad constant_pad_nd _pad_circular reflection_pad1d "
      "reflection_pad2d reflection_pad3d replication_pad1d replication_pad2d "
      "replication_pad3d",
      pad);
  table.add("diff", diff);
  table.add("tril triu", triangle);
  table.add("fill_diagonal", fillDiagonal);
  table.add("diag diag_embed", embedDiagonal);
  table.addRowWise("broadcast_tensors", broadcastAll);
  table.add("meshgrid", meshgrid);
  table.addRowWise("embedding", embedding);
}
