//===- IndexingOps.cpp - Gathers, scatters and running sums ---------------===//

#include "tools/import/arrays/Indexing.h"
#include "tools/import/torch/Ops.h"

#include "llvm/ADT/StringSwitch.h"

using namespace mlir;
using namespace oslo;
using namespace oslo::torch;

namespace {
/// Where the elements of `shape` lie in a table.
struct Selection {
  SmallVector<Value> coordinates;
  Extents shape;
};
} // namespace

//===----------------------------------------------------------------------===//
// The three ways to select
//===----------------------------------------------------------------------===//

/// As torch.gather: `index` has a coordinate along `dim` for each element.
static Selection selectAlong(ArrayBuilder &b, int64_t dim, Value index) {
  Selection selection{{}, Extents(shapeOf(index))};
  for (auto [other, extent] : llvm::enumerate(selection.shape))
    selection.coordinates.push_back(
        int64_t(other) == dim
            ? index
            : b.positions(extent, int64_t(other), rankOf(index)));
  return selection;
}

/// As table[indices], where a null index is a colon.
static Selection selectByIndices(ArrayBuilder &b, Value table,
                                 SmallVector<Value> indices) {
  int64_t rank = rankOf(table);
  if (!b.require(std::ssize(indices) <= rank,
                 "has {0} indices for a tensor of rank {1}", indices.size(),
                 rank))
    return {};
  indices.resize(rank);
  auto isGiven = [](Value index) { return bool(index); };
  SmallVector<Value> given = llvm::filter_to_vector<6>(indices, isGiven);
  Extents joint = b.broadcastShapes(given);
  // Their dimensions take the place of adjacent indices, and else come first.
  ArrayRef<Value> rest = ArrayRef(indices).drop_until(isGiven);
  bool areAdjacent = rest.take_while(isGiven).size() == given.size();
  int64_t first = areAdjacent ? rank - std::ssize(rest) : 0;
  int64_t after = rank - std::ssize(given) - first;

  Selection selection;
  for (auto [index, extent] : llvm::zip_equal(indices, shapeOf(table))) {
    if (index) {
      Extents shape(shapeOf(index));
      shape.append(after, 1);
      selection.coordinates.push_back(b.reshape(index, shape));
      continue;
    }
    int64_t dim = std::ssize(selection.shape);
    selection.coordinates.push_back(
        b.positions(extent, dim < first ? dim : dim + std::ssize(joint),
                    first + std::ssize(joint) + after));
    selection.shape.push_back(extent);
  }
  selection.shape.insert(selection.shape.begin() + first, joint.begin(),
                         joint.end());
  return selection;
}

/// As torch.index_select: the vector `index` picks whole slices.
static Selection selectSlices(Call &c, Value table) {
  SmallVector<Value> indices(c.dim(table));
  Value index = c.b.reshape(c.tensor("index"), {-1});
  if (rankOf(table) > 0)
    indices.push_back(index);
  return selectByIndices(c.b, table, indices);
}

static bool isMask(Value index) {
  return index && elementOf(index).isInteger(1);
}

static Selection selectAsPython(Call &c, Value table) {
  SmallVector<Value> indices = c.tensors("indices", /*allowNone=*/true);
  c.b.require(llvm::none_of(indices, isMask),
              "selects by a mask, so a shape depends on the data; use "
              "torch.where, or multiply by the mask");
  for (auto [index, extent] : llvm::zip(indices, shapeOf(table)))
    if (index)
      index = wrapNegative(c.b, index, extent);
  return selectByIndices(c.b, table, indices);
}

//===----------------------------------------------------------------------===//
// Reading
//===----------------------------------------------------------------------===//

static Value read(ArrayBuilder &b, Value table, const Selection &selection) {
  return gatherAt(b, table, selection.coordinates, selection.shape);
}

static Value take(ArrayBuilder &b, Value table, Value index) {
  Value flat = b.reshape(table, {-1});
  return gatherAt(b, flat, wrapNegative(b, index, b.extent(flat, 0)),
                  shapeOf(index));
}

static Results takeAlongDim(Call &c) {
  ArrayBuilder &b = c.b;
  Value table = c.self(), index = c.tensor("indices");
  if (!c.has("dim"))
    return take(b, table, b.reshape(index, {-1}));
  int64_t dim = c.dim(table);
  if (!b.require(rankOf(index) == rankOf(table) && rankOf(table) > 0,
                 "has indices of rank {0} for a tensor of rank {1}",
                 rankOf(index), rankOf(table)))
    return {};
  Extents shape(shapeOf(index));
  for (auto [extent, other] : llvm::zip_equal(shape, shapeOf(table)))
    extent = extent == 1 ? other : extent;
  shape[dim] = b.extent(index, dim);
  index = b.broadcast(wrapNegative(b, index, b.extent(table, dim)), shape);
  shape[dim] = b.extent(table, dim);
  return read(b, b.broadcast(table, shape), selectAlong(b, dim, index));
}

/// Only bags of one size, which are the rows of a matrix of indices.
static Results embedBags(Call &c) {
  enum Mode : uint8_t { Sum, Mean, Max };
  ArrayBuilder &b = c.b;
  Value table = c.self(), offsets = c.tensor("offsets");
  Value ids = b.reshape(c.tensor("indices"), {-1});
  int64_t bags = b.extent(offsets, 0) - int64_t(c.flag("include_last_offset"));
  std::optional<Ramp> ramp = findRamp(offsets);
  b.require(!c.flag("scale_grad_by_freq"), "scales gradients by frequency");
  if (!b.require(
          rankOf(table) == 2 && ramp && ramp->start == 0 &&
              (bags == 1 || bags * ramp->step == b.extent(ids, 0)),
          "has offsets; give a matrix of indices, filled up with padding_idx"))
    return {};
  ids = b.reshape(ids, {bags, -1});
  Value rows = read(b, table, selectByIndices(b, table, {ids}));
  if (Value weights = c.optionalTensor("per_sample_weights"))
    rows = b.times(rows, b.reshape(weights, {bags, -1, 1}));
  Value isReal = b.unary(b.unsqueeze(ids, -1), [&](Scalar id) {
    return ~id.equals(id.like(double(c.integer("padding_idx", -1))));
  });

  int64_t mode = c.integer("mode", Sum);
  rows = b.where(isReal, rows, b.scalar(mode == Max ? -INFINITY : 0));
  Value result = b.fold(mode == Max ? Fold::Max : Fold::Sum, rows, 1);
  Value count = b.fold(Fold::Sum, b.toFloat(isReal), 1);
  if (mode == Max)
    result = b.where(count, result, b.scalar(0));
  if (mode == Mean)
    result = b.binary(result, count, [](Scalar sum, Scalar n) {
      return sum / n.max(n.like(1));
    });
  return result;
}

static Results oneHot(Call &c) {
  int64_t classes = c.integer("num_classes", -1);
  if (!c.b.require(classes > 0,
                   "counts the classes in the data; give num_classes"))
    return {};
  return c.b.binary(c.b.unsqueeze(c.self(), -1), c.b.positions(classes),
                    [](Scalar id, Scalar other) { return id.equals(other); });
}

/// Counts the boundaries, along their last dimension, before each value.
static Value countBefore(Call &c, Value boundaries, Value values) {
  ArrayBuilder &b = c.b;
  b.require(!c.has("sorter"), "has a sorter; sort the boundaries instead");
  bool right = c.flag("right") || c.text("side") == "right";
  if (rankOf(boundaries) > 1)
    boundaries = b.unsqueeze(boundaries, -2);
  Value isBefore = b.binary(
      boundaries, b.unsqueeze(values, -1),
      [&](Scalar edge, Scalar x) { return right ? edge <= x : edge < x; },
      b.getI32Type());
  return b.fold(Fold::Sum, b.toFloat(isBefore), -1);
}

//===----------------------------------------------------------------------===//
// Writing
//===----------------------------------------------------------------------===//

static Combine readCombine(Call &c, Combine usual) {
  if (!c.has("reduce"))
    return usual;
  StringRef name = c.text("reduce");
  auto combine = llvm::StringSwitch<std::optional<Combine>>(name)
                     .Cases({"sum", "add"}, Combine::Sum)
                     .Case("mean", Combine::Mean)
                     .Case("amax", Combine::Max)
                     .Case("amin", Combine::Min)
                     .Default(std::nullopt);
  c.b.require(combine.has_value(),
              "reduces by '{0}', wanted sum, mean, amax or amin", name);
  return combine.value_or(usual);
}

static Value write(Call &c, const Selection &selection, Value updates,
                   Combine usual) {
  return scatterAt(c.b, c.self(), selection.coordinates,
                   c.b.broadcast(updates, selection.shape),
                   readCombine(c, usual), c.flag("include_self", true));
}

static Value scatter(Call &c, Combine usual) {
  Value index = c.tensor("index"), updates = c.tensor("src|value");
  if (rankOf(updates) > 0)
    for (auto [dim, extent] : llvm::enumerate(shapeOf(index)))
      updates = c.b.slice(updates, int64_t(dim), /*start=*/0, extent);
  return write(c, selectAlong(c.b, c.dim(c.self()), index), updates, usual);
}

static Value scatterSlices(Call &c, Combine usual) {
  Value updates = c.b.scaled(c.tensor("source|value"), c.number("alpha", 1));
  return write(c, selectSlices(c, c.self()), updates, usual);
}

/// Values may have more leading unit dimensions than their place has.
static Value dropLeadingUnits(ArrayBuilder &b, Value values) {
  return b.reshape(
      values, shapeOf(values).drop_while([](int64_t n) { return n == 1; }));
}

/// table[:, mask] = value, where all that the mask selects get the same.
static Value putByMask(Call &c, int64_t dim, Value mask, Value value) {
  ArrayBuilder &b = c.b;
  Value table = c.self();
  int64_t after = rankOf(table) - dim - rankOf(mask);
  if (!b.require(rankOf(value) <= after,
                 "writes a value for each element that a mask selects, so a "
                 "shape depends on the data; use torch.where"))
    return table;
  value = b.cast(value, elementOf(table));
  return b.where(
      b.broadcast(mask, shapeOf(table), dimsBetween(dim, dim + rankOf(mask))),
      c.flag("accumulate") ? b.plus(table, value) : value, table);
}

static Results indexPut(Call &c) {
  SmallVector<Value> indices = c.tensors("indices", /*allowNone=*/true);
  Value values = dropLeadingUnits(c.b, c.tensor("values"));
  if (Value *mask = llvm::find_if(indices, isMask);
      mask != indices.end() &&
      llvm::count(indices, Value()) + 1 == std::ssize(indices))
    return putByMask(c, mask - indices.begin(), *mask, values);
  return write(c, selectAsPython(c, c.self()), values,
               c.flag("accumulate") ? Combine::Sum : Combine::Replace);
}

static Value cumsum(ArrayBuilder &b, Value input, int64_t dim) {
  input = b.cast(input, b.promote(input, b.getI32Type()));
  return rankOf(input) ? b.cumsum(input, dim) : input;
}

static Results maskedScatter(Call &c) {
  ArrayBuilder &b = c.b;
  Value table = c.self(), mask = b.broadcast(c.tensor("mask"), shapeOf(table));
  Value taken = b.unary(cumsum(b, b.reshape(mask, {-1}), /*dim=*/0),
                        [](Scalar count) { return count - 1; });
  Value values = take(b, c.tensor("source"), b.reshape(taken, shapeOf(table)));
  return b.where(mask, values, table);
}

void torch::addIndexingOps(Table &table) {
  table.add("gather", [](Call &c) {
    return read(c.b, c.self(),
                selectAlong(c.b, c.dim(c.self()), c.tensor("index")));
  });
  table.add("index _unsafe_index", [](Call &c) {
    return read(c.b, c.self(), selectAsPython(c, c.self()));
  });
  table.add("index_select", [](Call &c) {
    return read(c.b, c.self(), selectSlices(c, c.self()));
  });
  table.add("take",
            [](Call &c) { return take(c.b, c.self(), c.tensor("index")); });
  table.add("take_along_dim", takeAlongDim);
  table.add("embedding_bag _embedding_bag _embedding_bag_forward_only",
            embedBags);
  table.add("one_hot", oneHot);
  table.add("bucketize", [](Call &c) {
    return countBefore(c, c.tensor("boundaries"), c.self());
  });
  table.add("searchsorted", [](Call &c) {
    return countBefore(c, c.tensor("sorted_sequence"), c.tensor("self"));
  });

  table.add("scatter", [](Call &c) { return scatter(c, Combine::Replace); });
  table.add("scatter_add scatter_reduce",
            [](Call &c) { return scatter(c, Combine::Sum); });
  table.add("index_copy index_fill",
            [](Call &c) { return scatterSlices(c, Combine::Replace); });
  table.add("index_add index_reduce",
            [](Call &c) { return scatterSlices(c, Combine::Sum); });
  table.add("index_put _unsafe_index_put _index_put_impl", indexPut);
  table.add("masked_scatter", maskedScatter);

  table.add("cumsum", [](Call &c) {
    return cumsum(c.b, c.b.cast(c.self(), c.getResultElement()),
                  c.dim(c.self()));
  });
}
