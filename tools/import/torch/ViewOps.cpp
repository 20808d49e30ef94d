//===- ViewOps.cpp - Ops that share their operand's memory ----------------===//

#include "tools/import/torch/Ops.h"
#include "tools/import/torch/Tensor.h"

using namespace mlir;
using namespace oslo;
using namespace oslo::torch;

static Results reshape(Call &call) {
  return call.b.reshape(
      call.self(), call.has("other") ? Extents(shapeOf(call.tensor("other")))
                                     : call.integers("size|shape"));
}

/// Puts `sizes` in place of the dimensions from `first` to `last`.
static Value replaceDims(ArrayBuilder &b, Value input, int64_t first,
                         int64_t last, ArrayRef<int64_t> sizes) {
  Extents shape(shapeOf(input).take_front(first));
  llvm::append_range(shape, sizes);
  for (int64_t dim : dimsBetween(last + 1, rankOf(input)))
    shape.push_back(b.extent(input, dim));
  return b.reshape(input, shape);
}

static Results flatten(Call &call) {
  Value input = call.self();
  int64_t first = call.dim(input, "start_dim", 0);
  int64_t last = call.dim(input, "end_dim", -1), count = 1;
  for (int64_t dim : dimsBetween(first, last + 1))
    count *= call.b.extent(input, dim);
  return replaceDims(call.b, input, first, last, count);
}

static Results unflatten(Call &call) {
  int64_t dim = call.dim(call.self());
  return replaceDims(call.b, call.self(), dim, dim, call.integers("sizes"));
}

static Results squeeze(Call &call) {
  Value input = call.self();
  return call.b.squeeze(input, call.has("dim") ? call.integers("dim")
                                               : dimsBetween(0, rankOf(input)));
}

static Value swapDims(Call &call, int64_t first, int64_t second) {
  Value input = call.self();
  int64_t rank = rankOf(input);
  if (rank == 0)
    return input;
  Extents order = dimsBetween(0, rank);
  std::swap(order[call.b.resolveDim(first, rank)],
            order[call.b.resolveDim(second, rank)]);
  return call.b.permute(input, order);
}

static Results reverseDims(Call &call) {
  Extents order = dimsBetween(0, rankOf(call.self()));
  std::ranges::reverse(order);
  return call.b.permute(call.self(), order);
}

static Results moveDims(Call &call) {
  ArrayBuilder &b = call.b;
  Value input = call.self();
  int64_t rank = rankOf(input);
  Extents from = b.resolveDims(call.integers("source"), rank);
  Extents to = b.resolveDims(call.integers("destination"), rank);
  Extents order(rank, -1);
  for (auto [source, destination] : llvm::zip(from, to))
    order[destination] = source;
  for (int64_t dim : dimsBetween(0, rank))
    if (!llvm::is_contained(order, dim))
      *llvm::find(order, -1) = dim;
  return b.permute(input, order);
}

static Results expand(Call &call) {
  Value input = call.self();
  Extents shape = call.has("other") ? Extents(shapeOf(call.tensor("other")))
                                    : call.integers("size");
  for (auto [extent, old] :
       llvm::zip(llvm::reverse(shape), llvm::reverse(shapeOf(input))))
    extent = extent == -1 ? old : extent;
  return call.b.broadcast(input, shape);
}

namespace {
/// What Python's `start:end:step` takes of a dimension.
struct Span {
  explicit Span(Call &call) : dim(call.dim(call.self(), "dim", 0)) {
    int64_t extent = call.b.extent(call.self(), dim);
    auto bound = [&](StringRef name, int64_t usual) {
      int64_t position = call.integer(name, usual);
      return std::clamp<int64_t>(position < 0 ? position + extent : position, 0,
                                 extent);
    };
    start = bound("start", 0);
    step = std::max<int64_t>(call.integer("step", 1), 1);
    count = llvm::divideCeilSigned(
        std::max<int64_t>(bound("end", extent) - start, 0), step);
  }

  int64_t dim, start, count, step;
};
} // namespace

static Results slice(Call &call) {
  Span span(call);
  return call.b.slice(call.self(), span.dim, span.start, span.count, span.step);
}

static int64_t getPosition(Call &call, StringRef name) {
  int64_t position = call.integer(name);
  return position < 0
             ? position + call.b.extent(call.self(), call.integer("dim"))
             : position;
}

static Results selectOne(Call &call) {
  return call.b.pick(call.self(), call.integer("dim"),
                     getPosition(call, "index"));
}

static Results narrow(Call &call) {
  return call.b.slice(call.self(), call.integer("dim"),
                      getPosition(call, "start"), call.integer("length"));
}

/// The functional form of a write to the view that `makeView` gives.
static Results scatterInto(Call &call, Results (*makeView)(Call &)) {
  Tensor whole(call.self());
  Value view = makeView(call).front();
  Value source = call.b.cast(call.tensor("src"), elementOf(view));
  source = call.b.broadcast(source, shapeOf(view));
  if (!call.b.hasComplaint())
    whole.withView(view).write(call.b, source);
  return whole.read(call.b);
}

//===----------------------------------------------------------------------===//
// Splits
//===----------------------------------------------------------------------===//

/// Piece `i` ends at `getEnd(i)`.
static Results splitAt(Call &call, function_ref<int64_t(int64_t)> getEnd) {
  Value input = call.self();
  int64_t dim = call.dim(input, "dim", 0), start = 0;
  Results pieces;
  for (int64_t piece = 0; piece < call.countResults(); ++piece) {
    int64_t end = std::min(getEnd(piece), call.b.extent(input, dim));
    pieces.push_back(call.b.slice(input, dim, start, end - start));
    start = end;
  }
  call.b.require(start == call.b.extent(input, dim),
                 "was exported with {0} pieces, which hold {1} of {2} elements",
                 pieces.size(), start, call.b.extent(input, dim));
  return pieces;
}

static int64_t getSplitExtent(Call &call) {
  return call.b.extent(call.self(), call.integer("dim", 0));
}

static Results split(Call &call) {
  Extents sizes = call.integers("split_size|split_sizes", call.countResults());
  int64_t end = 0;
  return splitAt(call, [&](int64_t piece) { return end += sizes[piece]; });
}

static Results chunk(Call &call) {
  int64_t size = llvm::divideCeilSigned(
      getSplitExtent(call), std::max<int64_t>(call.integer("chunks"), 1));
  return splitAt(call, [&](int64_t piece) { return (piece + 1) * size; });
}

static Results tensorSplit(Call &call) {
  int64_t extent = getSplitExtent(call), count = call.countResults();
  Extents ends = call.integers("indices|tensor_indices_or_sections");
  return splitAt(call, [&](int64_t piece) {
    if (call.has("sections"))
      return (piece + 1) * (extent / count) +
             std::min(piece + 1, extent % count);
    if (piece >= std::ssize(ends))
      return extent;
    return ends[piece] < 0 ? ends[piece] + extent : ends[piece];
  });
}

static Results unbind(Call &call) {
  Results pieces = splitAt(call, [](int64_t piece) { return piece + 1; });
  for (Value &piece : pieces)
    piece = call.b.squeeze(piece, call.integer("dim", 0));
  return pieces;
}

//===----------------------------------------------------------------------===//
// Overlapping views
//===----------------------------------------------------------------------===//

static Results unfold(Call &call) {
  ArrayBuilder &b = call.b;
  Value input = call.self();
  int64_t dim = call.dim(input, "dimension"), extent = b.extent(input, dim);
  int64_t size = call.integer("size"), step = call.integer("step");
  if (!b.require(rankOf(input) > 0 && step > 0 && size > 0 && size <= extent,
                 "takes windows of {0}, {1} apart, from {2} elements", size,
                 step, extent))
    return {};
  int64_t count = (extent - size) / step + 1;
  Value windows =
      size == step
          ? replaceDims(b, b.slice(input, dim, 0, count * size), dim, dim,
                        {count, size})
          : b.gather(input,
                     b.plus(b.scaled(b.positions(count, 0, 2), double(step)),
                            b.positions(size)),
                     dim);
  return b.moveDim(windows, dim + 1, -1);
}

static Results diagonal(Call &call) {
  ArrayBuilder &b = call.b;
  Value input = call.self();
  Extents dims = b.resolveDims(
      {call.integer("dim1", 0), call.integer("dim2", 1)}, rankOf(input));
  if (!b.require(dims.size() == 2, "needs two dimensions"))
    return input;
  input = b.moveDim(b.moveDim(input, dims[0], -1),
                    dims[1] - (dims[1] > dims[0]), -1);
  int64_t rows = b.extent(input, -2), columns = b.extent(input, -1);
  int64_t row = std::max<int64_t>(-call.integer("offset", 0), 0);
  int64_t column = std::max<int64_t>(call.integer("offset", 0), 0);
  int64_t count = std::max<int64_t>(std::min(rows - row, columns - column), 0);
  int64_t last = rankOf(input) - 1;
  return b.slice(replaceDims(b, input, last - 1, last, rows * columns), -1,
                 count ? row * columns + column : 0, count, columns + 1);
}

void oslo::torch::addViewOps(Table &table) {
  using enum Aliasing;
  auto same = [](Call &call) { return call.self(); };
  table.addRowWise("alias lift_fresh requires_grad positive resolve_conj "
                   "resolve_neg",
                   same, View);
  table.addRowWise("to type_as contiguous", same, ViewOrCopy);
  table.addRowWise("clone _to_copy lift_fresh_copy alias_copy "
                   "prims::convert_element_type",
                   same);
  table.addRowWise(
      "detach", [](Call &call) { return call.b.stopGradient(call.self()); },
      View);

  table.add("view.default view_as _unsafe_view", reshape, View);
  table.add("reshape reshape_as", reshape, ViewOrCopy);
  table.add("flatten ravel", flatten, ViewOrCopy);
  table.add("unflatten", unflatten, View);
  table.add("squeeze", squeeze, View);
  table.add(
      "unsqueeze",
      [](Call &call) {
        return call.b.unsqueeze(call.self(), call.integer("dim"));
      },
      View);
  table.add(
      "permute",
      [](Call &call) {
        return call.b.permute(call.self(), call.integers("dims"));
      },
      View);
  table.add(
      "transpose swapaxes swapdims",
      [](Call &call) {
        return swapDims(call, call.integer("dim0|axis0"),
                        call.integer("dim1|axis1"));
      },
      View);
  table.add(
      "mT mH adjoint", [](Call &call) { return swapDims(call, -2, -1); }, View);
  table.add("t numpy_T", reverseDims, View);
  table.add("movedim moveaxis", moveDims, View);
  table.add("expand expand_as broadcast_to", expand, View);
  table.add("slice", slice, View);
  table.add("select", selectOne, View);
  table.add("narrow", narrow, View);
  table.add("split split_with_sizes unsafe_split", split, View);
  table.add("chunk unsafe_chunk", chunk, View);
  table.add("tensor_split", tensorSplit, View);
  table.add("unbind", unbind, View);
  table.add("unfold", unfold, View);
  table.add("diagonal", diagonal, View);
  table.add("trace", [](Call &call) {
    return call.b.fold(Fold::Sum, diagonal(call).front(), 0);
  });
  table.add("diagonal_scatter",
            [](Call &call) { return scatterInto(call, diagonal); });
  table.add("slice_scatter",
            [](Call &call) { return scatterInto(call, slice); });
  table.add("select_scatter",
            [](Call &call) { return scatterInto(call, selectOne); });
}
