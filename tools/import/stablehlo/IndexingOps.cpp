//===- IndexingOps.cpp - Gathers, scatters and dynamic slices -------------===//

#include "tools/import/arrays/Indexing.h"
#include "tools/import/stablehlo/Table.h"

using namespace mlir;
using namespace oslo;
using namespace oslo::stablehlo;

using Dims = ArrayBuilder::Dims;

/// `start`, moved into [0, `last`]. A ramp that lies there stays a ramp, so
/// that `x[arange(n), labels]` keeps its samples apart.
static Value confineStart(ArrayBuilder &b, Value start, int64_t last) {
  Value source = stripViews(start);
  if (std::optional<Ramp> ramp = findRamp(source);
      ramp && ramp->start >= 0 && ramp->step >= 0 &&
      ramp->start + ramp->step * (getTensorType(source).getNumElements() - 1) <=
          last)
    return start;
  return b.unary(
      start,
      [&](Scalar x) { return x.max(x.like(0)).min(x.like(double(last))); },
      b.getI32Type());
}

//===----------------------------------------------------------------------===//
// Gather and scatter
//===----------------------------------------------------------------------===//

namespace {
/// What gather and scatter call the fields of their dimension numbers.
struct Spelling {
  StringLiteral attribute, windowDims, collapsedDims, tableBatchDims,
      indicesBatchDims, startDims;
};
} // namespace

static constexpr Spelling kGather{
    "dimension_numbers",           "offset_dims",
    "collapsed_slice_dims",        "operand_batching_dims",
    "start_indices_batching_dims", "start_index_map"};
static constexpr Spelling kScatter{
    "scatter_dimension_numbers",     "update_window_dims",
    "inserted_window_dims",          "input_batching_dims",
    "scatter_indices_batching_dims", "scatter_dims_to_operand_dims"};

/// The entries of each vector of `indices`, as they were before jnp joined
/// them.
static SmallVector<Value> splitVectors(ArrayBuilder &b, Value indices,
                                       int64_t dim, int64_t count) {
  if (dim == rankOf(indices))
    indices = b.unsqueeze(indices, dim);
  b.require(b.extent(indices, dim) == count,
            "has index vectors of {0}, wanted {1}", b.extent(indices, dim),
            count);
  auto joined = indices.getDefiningOp<ConcatOp>();
  bool isJoined =
      joined && joined.getDim() == dim && joined.getNumOperands() == count;
  return llvm::map_to_vector(llvm::seq(count), [&](int64_t entry) {
    return isJoined ? b.pick(joined.getOperand(entry), dim, 0)
                    : b.pick(indices, dim, entry);
  });
}

/// Where in the table each element of `shape` lies. With `confines`, a window
/// that would reach out of the table is moved into it.
static SmallVector<Value> getCoordinates(Call &call, const Spelling &spelling,
                                         Dims shape, bool confines) {
  ArrayBuilder &b = call.b;
  Value table = call[0], indices = b.cast(call[1], b.getI32Type());
  int64_t rank = std::ssize(shape);
  auto getDims = [&](StringRef key, int64_t limit) {
    return b.resolveDims(call.field(spelling.attribute, key), limit);
  };
  Extents windowDims = getDims(spelling.windowDims, rank);
  Extents collapsed = getDims(spelling.collapsedDims, rankOf(table));
  Extents tableBatch = getDims(spelling.tableBatchDims, rankOf(table));
  Extents indicesBatch = getDims(spelling.indicesBatchDims, rankOf(indices));
  Extents startDims = getDims(spelling.startDims, rankOf(table));
  Extents vectorField = getDims("index_vector_dim", rankOf(indices) + 1);
  int64_t vectorDim = vectorField.empty() ? 0 : vectorField.front();

  // The other dimensions of `shape` are those of the indices.
  Extents lookupDims = dimsBetween(0, rank), lookupShape(shape);
  for (int64_t dim : windowDims) {
    llvm::erase(lookupDims, dim);
    lookupShape[dim] = 1;
  }
  Extents slicedDims = dimsBetween(0, rankOf(table));
  for (int64_t dim : llvm::concat<int64_t>(collapsed, tableBatch))
    llvm::erase(slicedDims, dim);
  if (!b.require(slicedDims.size() == windowDims.size() &&
                     tableBatch.size() == indicesBatch.size() &&
                     !llvm::is_contained(indicesBatch, vectorDim) &&
                     std::ssize(lookupDims) ==
                         rankOf(indices) - (vectorDim < rankOf(indices)),
                 "has dimension numbers that do not fit its operands"))
    return {};

  SmallVector<Value> coordinates(rankOf(table));
  Extents sizes(rankOf(table), 1);
  auto countAlong = [&](int64_t dim) {
    return b.positions(shape[dim], dim, rank);
  };
  for (auto [tableDim, dim] : llvm::zip_equal(tableBatch, indicesBatch))
    coordinates[tableDim] = countAlong(lookupDims[dim - (dim > vectorDim)]);
  for (auto [tableDim, dim] : llvm::zip_equal(slicedDims, windowDims)) {
    coordinates[tableDim] = countAlong(dim);
    sizes[tableDim] = shape[dim];
  }
  for (auto [dim, entry] :
       llvm::zip_equal(startDims, splitVectors(b, indices, vectorDim,
                                               std::ssize(startDims)))) {
    Value start = b.broadcast(
        confines ? confineStart(b, entry, b.extent(table, dim) - sizes[dim])
                 : entry,
        lookupShape, lookupDims);
    coordinates[dim] = sizes[dim] > 1 ? b.plus(start, coordinates[dim]) : start;
  }
  for (Value &coordinate : coordinates)
    if (!coordinate)
      coordinate = b.full({}, b.getI32Type(), 0);
  return coordinates;
}

static Results gather(Call &call) {
  Dims shape = call.getResultShape();
  SmallVector<Value> all =
      getCoordinates(call, kGather, shape, /*confines=*/true);
  // A dimension of extent 1 leaves no choice, but the first may be the batch.
  SmallVector<Value> coordinates;
  Extents units;
  for (auto [dim, coordinate] : llvm::enumerate(all)) {
    if (dim > 0 && shapeOf(call[0])[dim] == 1)
      units.push_back(int64_t(dim));
    else
      coordinates.push_back(coordinate);
  }
  return gatherAt(call.b, call.b.squeeze(call[0], units), coordinates, shape);
}

static Results scatter(Call &call) {
  static const llvm::StringMap<Combine> kCombiners{
      {"second", Combine::Replace},
      {"stablehlo.add", Combine::Sum},
      {"stablehlo.maximum", Combine::Max},
      {"stablehlo.minimum", Combine::Min}};
  auto combiner = kCombiners.find(call.getCombiner());
  if (!call.b.require(combiner != kCombiners.end(),
                      "combines updates other than by set, add, max or min"))
    return {};
  Value updates = call[2];
  return scatterAt(
      call.b, call[0],
      getCoordinates(call, kScatter, shapeOf(updates), /*confines=*/false),
      updates, combiner->second);
}

//===----------------------------------------------------------------------===//
// Dynamic slices
//===----------------------------------------------------------------------===//

namespace {
/// A block of the first operand, whose starts are the operands from `first` on.
struct Box {
  Box(Call &call, unsigned first, Dims sizes) {
    ArrayBuilder &b = call.b;
    if (!b.require(std::ssize(sizes) == rankOf(call[0]),
                   "has a block of another rank than its operand"))
      return;
    for (auto [dim, size] : llvm::enumerate(sizes)) {
      int64_t last = std::max<int64_t>(shapeOf(call[0])[dim] - size, 0);
      Value start =
          confineStart(b, b.cast(call[first + dim], b.getI32Type()), last);
      coordinates.push_back(
          b.plus(start, b.positions(size, int64_t(dim), std::ssize(sizes))));
      if (std::optional<double> known = getSplat(start))
        starts.push_back(static_cast<int64_t>(*known));
    }
  }

  bool isKnown() const { return starts.size() == coordinates.size(); }

  SmallVector<Value> coordinates;
  Extents starts;
};
} // namespace

/// Looks into a concatenation, so that a layer of stacked weights is again the
/// tensor that it was.
static Value sliceParts(ArrayBuilder &b, Value whole, int64_t dim,
                        int64_t start, int64_t size) {
  for (auto joined = whole.getDefiningOp<ConcatOp>();
       joined && joined.getDim() == dim;
       joined = whole.getDefiningOp<ConcatOp>()) {
    int64_t within = start;
    OperandRange parts = joined.getInputs();
    for (; parts.size() > 1 && within >= b.extent(parts.front(), dim);
         parts = parts.drop_front())
      within -= b.extent(parts.front(), dim);
    if (within + size > b.extent(parts.front(), dim))
      break;
    whole = parts.front();
    start = within;
  }
  return b.slice(whole, dim, start, size);
}

static Results sliceDynamically(Call &call) {
  Dims sizes = call.getResultShape();
  Box box(call, 1, sizes);
  if (!box.isKnown())
    return gatherAt(call.b, call[0], box.coordinates, sizes);
  Value result = call[0];
  for (auto [dim, start] : llvm::enumerate(box.starts))
    result = sliceParts(call.b, result, int64_t(dim), start, sizes[dim]);
  return result;
}

static Value replaceBlock(ArrayBuilder &b, Value whole, Value part, Dims starts,
                          int64_t dim) {
  if (dim == std::ssize(starts))
    return part;
  Value layer = b.slice(whole, dim, starts[dim], b.extent(part, dim));
  return b.replaceSlice(whole, replaceBlock(b, layer, part, starts, dim + 1),
                        dim, starts[dim]);
}

static Results updateDynamically(Call &call) {
  Box box(call, 2, shapeOf(call[1]));
  if (box.isKnown())
    return replaceBlock(call.b, call[0], call[1], box.starts, 0);
  return scatterAt(call.b, call[0], box.coordinates, call[1], Combine::Replace);
}

void stablehlo::addIndexingOps(Table &table) {
  table.add("gather", gather);
  table.add("scatter", scatter);
  table.add("dynamic_slice", sliceDynamically);
  table.add("dynamic_update_slice", updateDynamically);
}
