//===- Indexing.cpp - Reading and writing at coordinates ------------------===//

#include "tools/import/arrays/Indexing.h"

#include "tools/import/arrays/Formulas.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace oslo;

using Dims = ArrayBuilder::Dims;

static Extents pickExtents(Dims shape, Dims dims) {
  return llvm::map_to_vector(dims, [&](int64_t dim) { return shape[dim]; });
}

static Extents dropUnits(Dims shape) {
  return llvm::filter_to_vector<6>(shape, [](int64_t n) { return n != 1; });
}

static bool isCopy(MapOp map) {
  return map && map.getNumOperands() == 1 &&
         isa<BlockArgument>(map.getYielded());
}

static bool isZero(Value tensor) {
  while (tensor.getDefiningOp<ReshapeOp>() ||
         isCopy(tensor.getDefiningOp<MapOp>()))
    tensor = tensor.getDefiningOp()->getOperand(0);
  auto map = tensor.getDefiningOp<MapOp>();
  return map && matchPattern(map.getYielded(), m_AnyZeroFloat());
}

namespace {

/// Coordinates as they were before any broadcast.
struct Coordinate {
  /// `given` is aligned with the last of `rank` dimensions.
  Coordinate(Value given, int64_t rank) : values(given) {
    for (auto [dim, extent] : llvm::enumerate(shapeOf(given)))
      if (extent != 1)
        dims.push_back(rank - rankOf(given) + int64_t(dim));
    while (lookThroughView() || lookThroughCopy())
      continue;
  }

  /// The dimension along which they count through all of `extent`, if any.
  std::optional<int64_t> getCountedDim(int64_t extent) const {
    std::optional<Ramp> ramp = findRamp(values);
    if (dims.size() == 1 && ramp && ramp->start == 0 && ramp->step == 1 &&
        getTensorType(values).getNumElements() == extent)
      return dims.front();
    return std::nullopt;
  }

  /// As a tensor whose dimensions are `wanted` of `shape`.
  Value spread(ArrayBuilder &b, Dims shape, Dims wanted) const {
    Extents places = llvm::map_to_vector(dims, [&](int64_t dim) -> int64_t {
      return llvm::find(wanted, dim) - wanted.begin();
    });
    return b.broadcast(b.reshape(values, dropUnits(shapeOf(values))),
                       pickExtents(shape, wanted), places);
  }

  Value values;
  /// Where each dimension of `values` lies, but for those of extent 1.
  Extents dims;

private:
  bool lookThroughView() {
    auto view = values.getDefiningOp<ReshapeOp>();
    if (!view ||
        dropUnits(shapeOf(view.getInput())) != dropUnits(shapeOf(view)))
      return false;
    values = view.getInput();
    return true;
  }

  bool lookThroughCopy() {
    auto map = values.getDefiningOp<MapOp>();
    if (!isCopy(map))
      return false;
    Indices indices = map.getParsedIndices();
    std::string letters;
    for (auto [letter, extent] : llvm::zip(indices.result, shapeOf(values)))
      if (extent != 1)
        letters += letter;
    Extents kept;
    for (char letter : indices.operands.front())
      if (size_t place = letters.find(letter); place != std::string::npos)
        kept.push_back(dims[place]);
    dims = kept;
    values = map.getOperand(0);
    return true;
  }
};

/// A table and the shape of its rows, as `oslo.gather` and the scatters want
/// them: the table is [batch..., outer..., looked up, inner...], and the rows
/// have lookups in place of the one dimension that is looked up.
class Lookup {
public:
  /// A gather can leave out the dimensions that no coordinate runs along, and
  /// a scatter needs `allDims`.
  Lookup(ArrayBuilder &b, Value table, ValueRange coordinates, Dims shape,
         bool allDims)
      : b(b), tableShape(shapeOf(table)), shape(shape) {
    for (auto [tableDim, values] : llvm::enumerate(coordinates))
      add(int64_t(tableDim), values);
    arrange(allDims);
    buildPositions();
  }

  Value toTable(Value table) const {
    Extents joined = pickExtents(tableShape, tableOrder);
    joined.erase(joined.begin() + dim,
                 joined.begin() + dim + std::ssize(lookedUp));
    joined.insert(joined.begin() + dim, extent);
    return b.reshape(b.permute(table, tableOrder), joined);
  }
  Value fromTable(Value table) const {
    return b.broadcast(b.reshape(table, pickExtents(tableShape, tableOrder)),
                       tableShape, tableOrder);
  }
  Value toRows(Value updates) const { return b.permute(updates, rowOrder); }
  Value fromRows(Value rows) const {
    return b.broadcast(rows, shape, rowOrder);
  }

  Value gather(Value table) const {
    if (lookedUp.empty())
      return b.permute(table, tableOrder);
    return b.gather(toTable(table), positions, dim, /*frozen=*/{}, batch);
  }

  Value scatter(Reduction kind, Value rows, Value into = {}) const {
    return b.scatter(kind, rows, positions, extent, dim, batch, into);
  }

  /// Of one number for each position; `spreadOver` makes a table of the result.
  Value scatterPositions(Reduction kind, Value numbers) const {
    return b.scatter(kind, numbers, positions, extent, batch, batch);
  }
  Value spreadOver(Value like, Value scattered) const {
    Extents dims = dimsBetween(0, batch);
    dims.push_back(dim);
    return b.broadcast(scattered, shapeOf(like), dims);
  }

  Value positions;
  int64_t batch = 0, dim = 0, extent = 1;

private:
  void add(int64_t tableDim, Value values);
  void arrange(bool allDims);
  void buildPositions();

  bool isCounted(int64_t rowDim) const {
    return llvm::is_contained(llvm::make_second_range(counted), rowDim);
  }
  bool varies(int64_t rowDim) const {
    return llvm::any_of(lookedUp, [&](const auto &entry) {
      return llvm::is_contained(entry.second.dims, rowDim);
    });
  }

  ArrayBuilder &b;
  Extents tableShape, shape;
  /// By the table's dimension.
  SmallVector<std::pair<int64_t, int64_t>> counted;
  SmallVector<std::pair<int64_t, Coordinate>> lookedUp;
  Extents tableOrder, rowOrder, positionDims;
};

} // namespace

void Lookup::add(int64_t tableDim, Value values) {
  int64_t rank = std::ssize(shape);
  Coordinate coordinate(values, rank);
  std::optional<int64_t> rowDim =
      coordinate.getCountedDim(tableShape[tableDim]);
  // Along a dimension of extent 1, such as a batch of one, 0 counts too.
  if (std::optional<Ramp> ramp = findRamp(values);
      tableShape[tableDim] == 1 && ramp && !ramp->start && !ramp->step)
    for (int64_t other = rank; other-- > 0;)
      if (shape[other] == 1 && !isCounted(other))
        rowDim = other;
  if (rowDim && !isCounted(*rowDim))
    counted.emplace_back(tableDim, *rowDim);
  else
    lookedUp.emplace_back(tableDim, coordinate);
}

void Lookup::arrange(bool allDims) {
  int64_t first = lookedUp.empty() ? INT64_MAX : lookedUp.front().first;
  // Broadcasting the positions costs less than transposing the table.
  int64_t lastBatch = -1;
  for (auto [tableDim, rowDim] : counted)
    if (tableDim < first && varies(rowDim))
      lastBatch = tableDim;
  auto place = [&](function_ref<bool(int64_t, int64_t)> belongs) {
    for (auto [tableDim, rowDim] : counted) {
      if (llvm::is_contained(tableOrder, tableDim) ||
          !belongs(tableDim, rowDim))
        continue;
      tableOrder.push_back(tableDim);
      rowOrder.push_back(rowDim);
    }
    return std::ssize(tableOrder);
  };
  batch = place([&](int64_t tableDim, int64_t rowDim) {
    return tableDim <= lastBatch || varies(rowDim);
  });
  positionDims = rowOrder;
  dim = place([&](int64_t tableDim, int64_t) { return tableDim < first; });
  llvm::append_range(tableOrder, llvm::make_first_range(lookedUp));
  for (int64_t rowDim : llvm::seq(std::ssize(shape))) {
    if (isCounted(rowDim) || !(allDims || varies(rowDim)))
      continue;
    rowOrder.push_back(rowDim);
    positionDims.push_back(rowDim);
  }
  place([](int64_t, int64_t) { return true; });
}

void Lookup::buildPositions() {
  for (const auto &[tableDim, coordinate] : lookedUp) {
    Value next = coordinate.spread(b, shape, positionDims);
    int64_t size = tableShape[tableDim];
    if (positions)
      next = b.binary(positions, next, [&](Scalar outer, Scalar inner) {
        auto isBelow = [](Scalar x, int64_t limit) {
          return (x.like(0) <= x) & (x < x.like(double(limit)));
        };
        return (isBelow(outer, extent) & isBelow(inner, size))
            .select(outer * double(size) + inner, outer.like(-1));
      });
    positions = next;
    extent *= size;
  }
  if (!positions)
    positions = b.full(pickExtents(shape, positionDims), b.getI32Type(), 0);
  b.require(extent <= INT32_MAX, "looks among {0} places, more than i32 holds",
            extent);
}

/// Complains unless a `Lookup` can be made.
static bool checkCoordinates(ArrayBuilder &b, Value table,
                             ValueRange coordinates, Dims shape) {
  b.require(std::ssize(coordinates) == rankOf(table),
            "has {0} indices for a tensor of rank {1}", coordinates.size(),
            rankOf(table));
  b.typeOf(shape, elementOf(table));
  for (Value values : coordinates) {
    b.require(elementOf(values).isInteger(32), "needs integers as indices");
    b.broadcast(values, shape);
  }
  return !b.hasComplaint();
}

Value oslo::wrapNegative(ArrayBuilder &b, Value coordinates, int64_t extent) {
  int64_t rank = rankOf(coordinates);
  Coordinate narrow(coordinates, rank);
  if (std::optional<Ramp> ramp = findRamp(narrow.values);
      ramp && ramp->start >= 0 && ramp->step >= 0)
    return coordinates;
  Value wrapped = b.unary(
      narrow.spread(b, shapeOf(coordinates), narrow.dims),
      [&](Scalar x) { return (x < x.like(0)).select(x + double(extent), x); },
      b.getI32Type());
  return b.broadcast(wrapped, shapeOf(coordinates), narrow.dims);
}

Value oslo::gatherAt(ArrayBuilder &b, Value table, ValueRange coordinates,
                     Dims shape) {
  if (!checkCoordinates(b, table, coordinates, shape))
    return table;
  if (llvm::is_contained(shape, 0) || llvm::is_contained(shapeOf(table), 0))
    return b.full(shape, elementOf(table), 0);
  Lookup lookup(b, table, coordinates, shape, /*allDims=*/false);
  return lookup.fromRows(lookup.gather(table));
}

/// Finds the last update of each row, and reads that.
static Value replaceRows(ArrayBuilder &b, const Lookup &lookup, Value table,
                         Value rows) {
  constexpr int64_t kMaxExact = 1 << 24;
  Dims all = shapeOf(lookup.positions), lookups = all.drop_front(lookup.batch);
  int64_t count = ShapedType::getNumElements(lookups);
  b.require(count <= kMaxExact, "writes {0} rows, wanted at most {1}", count,
            kMaxExact);
  Value numbers = b.broadcast(b.reshape(b.positions(count), lookups), all);
  Value last =
      b.unary(lookup.scatterPositions(Reduction::Max, b.toFloat(numbers)),
              [](Scalar x) { return x.max(x.like(-1)); });
  last = b.cast(last, b.getI32Type());

  Extents flat(shapeOf(table));
  flat[lookup.dim] = count;
  Value written = b.gather(b.reshape(rows, flat), last, lookup.dim,
                           /*frozen=*/{}, lookup.batch);
  Value isKept = b.unary(last, [](Scalar x) { return x < x.like(0); });
  return b.where(lookup.spreadOver(table, isKept), table, written);
}

static Value reduceRows(ArrayBuilder &b, const Lookup &lookup, Value table,
                        Value rows, Combine combine, bool includeSelf) {
  if (combine == Combine::Min)
    return b.scaled(reduceRows(b, lookup, b.scaled(table, -1),
                               b.scaled(rows, -1), Combine::Max, includeSelf),
                    -1);
  if (combine == Combine::Max && includeSelf)
    return lookup.scatter(Reduction::Max, rows, table);

  Value counts = lookup.spreadOver(
      table,
      lookup.scatterPositions(Reduction::Sum, b.full(shapeOf(lookup.positions),
                                                     b.getF32Type(), 1)));
  Value result = lookup.scatter(
      combine == Combine::Max ? Reduction::Max : Reduction::Sum, rows);
  bool fromZero = combine != Combine::Max && isZero(table);
  if (includeSelf && !fromZero)
    result = b.plus(table, result);
  if (combine == Combine::Mean)
    result = b.binary(result, counts, [&](Scalar sum, Scalar count) {
      return sum / (includeSelf ? count + 1 : count.max(count.like(1)));
    });
  return includeSelf || fromZero ? result : b.where(counts, result, table);
}

Value oslo::scatterAt(ArrayBuilder &b, Value table, ValueRange coordinates,
                      Value updates, Combine combine, bool includeSelf) {
  Dims shape = shapeOf(updates);
  if (!checkCoordinates(b, table, coordinates, shape) ||
      llvm::is_contained(shape, 0) || llvm::is_contained(shapeOf(table), 0))
    return table;
  Lookup lookup(b, table, coordinates, shape, /*allDims=*/true);
  Type element = elementOf(table);
  Value before = lookup.toTable(table);
  Value rows = lookup.toRows(b.cast(updates, element));
  if (b.hasComplaint())
    return table;
  if (combine == Combine::Replace)
    return lookup.fromTable(replaceRows(b, lookup, before, rows));
  Value after = reduceRows(b, lookup, b.toFloat(before), b.toFloat(rows),
                           combine, includeSelf);
  if (element.isInteger() && combine == Combine::Mean)
    after = b.unary(after, formula::floor);
  return lookup.fromTable(b.cast(after, element));
}
