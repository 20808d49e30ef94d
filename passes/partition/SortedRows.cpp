//===- SortedRows.cpp - One rank's tokens, sorted by expert ---------------===//
//
// A counting sort, made of primitives. In a table that marks each expert's
// tokens, the running sum through a block is the row of each mark.
//
//===----------------------------------------------------------------------===//

#include "passes/partition/SortedRows.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace oslo;

/// Makes one dimension of the second and the third.
static Value flatten(TensorBuilder &b, Value tensor) {
  SmallVector<int64_t> shape(getTensorType(tensor).getShape());
  shape[1] *= shape[2];
  shape.erase(shape.begin() + 2);
  return b.reshape(tensor, shape);
}

static Value lookUp(TensorBuilder &b, Value table, Value positions) {
  return b.gather(table, positions, /*dim=*/1, /*frozen=*/{}, /*batch=*/1);
}

static Scalar orNone(Scalar isThere, Scalar value) {
  return isThere.select(value, value.like(-1));
}

static Scalar isSome(Scalar value) { return value.like(0) <= value; }

/// Running sums along the last dimension.
static Value accumulate(TensorBuilder &b, Value terms) {
  Value sums = b.cumsum(terms, getTensorType(terms).getRank() - 1);
  return sums.getDefiningOp<CumsumOp>().expand(b).front();
}

/// How often `holds` along the last of the result's `indices`.
static Value count(TensorBuilder &b, StringRef indices, ValueRange inputs,
                   TensorBuilder::MapBody holds) {
  StringRef all = Indices(indices).result;
  Value ones = b.map(indices, inputs,
                     [&](ScalarBuilder &s) { return holds(s).toFloat(); });
  return b.map(
      b.reduce(Reduction::Sum, Indices::join(all, all.drop_back()), ones),
      [](ScalarBuilder &s) { return s[0].to(s.getI32Type()); });
}

static Scalar areEqual(ScalarBuilder &s) { return s[0].equals(s[1]); }

/// For each expert and token, how many rows of the block are filled up to it.
static Value countRows(TensorBuilder &b, Value choices, Reserve reserve) {
  ArrayRef<int64_t> shape = getTensorType(choices).getShape();
  Value marks =
      count(b, "bsk,e->besk",
            {choices, b.iota(reserve.blocks * reserve.experts)}, areEqual);
  marks =
      b.reshape(marks, {shape[0], reserve.blocks, reserve.experts * shape[1]});
  return flatten(b, accumulate(b, marks));
}

static Value findPlaces(TensorBuilder &b, Value choices, Reserve reserve) {
  int64_t tokens = getTensorType(choices).getDimSize(1);
  Value entries =
      b.map("bsk,s->bsk", {choices, b.iota(tokens)},
            [&](ScalarBuilder &s) { return s[0] * double(tokens) + s[1]; });
  Value counts = lookUp(b, countRows(b, choices, reserve), entries);
  // A choice that breaks the promise of a capacity is dropped.
  return b.map({choices, counts}, [&](ScalarBuilder &s) {
    Scalar block = s[0] / double(reserve.experts);
    return orNone(isSome(s[0]) & (s[1] <= s.i32(reserve.rows)),
                  block * double(reserve.rows) + s[1] - 1);
  });
}

SortedRows oslo::sortRows(TensorBuilder &b, Value choices, Reserve reserve) {
  Value places = findPlaces(b, choices, reserve);
  Value flat = flatten(b, places);
  RankedTensorType type = getTensorType(flat);
  Value numbers =
      b.map("c->bc", b.iota(type.getDimSize(1)), type.clone(b.getF32Type()),
            [](ScalarBuilder &s) { return s[0].toFloat(); });
  Value sources = b.scatter(Reduction::Max, numbers, flat,
                            reserve.blocks * reserve.rows, /*dim=*/1,
                            /*batch=*/1);
  sources = b.map(sources, [](ScalarBuilder &s) {
    return s[0].max(s.f32(-1)).to(s.getI32Type());
  });
  sources =
      b.reshape(sources, {type.getDimSize(0), reserve.blocks, reserve.rows});
  Value experts = lookUp(b, flatten(b, choices), sources);
  Value groups = b.map({sources, experts}, [&](ScalarBuilder &s) {
    auto inBlock = double(reserve.experts);
    return orNone(isSome(s[0]), s[1] - s[1] / inBlock * inBlock);
  });
  return {places, sources, groups};
}

Value oslo::fillRows(TensorBuilder &b, Value tokens, bool isEach,
                     const SortedRows &sorted) {
  if (isEach)
    return lookUp(b, flatten(b, tokens), sorted.sources);
  auto k = double(getTensorType(sorted.places).getDimSize(2));
  return lookUp(b, tokens, b.map(sorted.sources, [&](ScalarBuilder &s) {
    return orNone(isSome(s[0]), s[0] / k);
  }));
}

Value oslo::collectRows(TensorBuilder &b, Value rows, bool isEach,
                        const SortedRows &sorted) {
  Value each = lookUp(b, flatten(b, rows), sorted.places);
  if (isEach)
    return each;
  std::string all = Indices::ofRank(getTensorType(each).getRank());
  std::string kept = std::string(all).erase(2, 1);
  return b.convert(
      b.reduce(Reduction::Sum, Indices::join(StringRef(all), kept), each),
      getElementTypeOrSelf(rows));
}

// The rows that one block has for one expert are a run, which moves as a whole.
// The runs are numbered by expert, and then by block.
MergedRows oslo::mergeRows(TensorBuilder &b, Value groups, int64_t experts) {
  int64_t blocks = getTensorType(groups).getDimSize(1);
  int64_t rows = getTensorType(groups).getDimSize(2);
  auto countByRun = [&](TensorBuilder::MapBody holds) {
    return flatten(b,
                   count(b, "bgr,e->begr", {groups, b.iota(experts)}, holds));
  };
  Value ends = accumulate(b, countByRun(areEqual));
  Value oldEnds = countByRun(
      [](ScalarBuilder &s) { return isSome(s[0]) & (s[0] <= s[1]); });
  Value moves =
      b.map({ends, oldEnds}, [](ScalarBuilder &s) { return s[0] - s[1]; });

  Value oldRuns =
      b.map("bgr,g->bgr", {groups, b.iota(blocks)},
            [&](ScalarBuilder &s) { return s[0] * double(blocks) + s[1]; });
  Value places =
      b.map("bgr,bgr,r->bgr", {groups, lookUp(b, moves, oldRuns), b.iota(rows)},
            [](ScalarBuilder &s) { return orNone(isSome(s[0]), s[1] + s[2]); });

  Value numbers = b.iota(blocks * rows);
  Value runs = count(b, "bc,r->brc", {ends, numbers},
                     [](ScalarBuilder &s) { return s[0] <= s[1]; });
  Value merged = b.map(runs, [&](ScalarBuilder &s) {
    return orNone(s[0] < s.i32(experts * blocks), s[0] / double(blocks));
  });
  Value sources =
      b.map("br,br,br,r->br", {merged, runs, lookUp(b, moves, runs), numbers},
            [&](ScalarBuilder &s) {
              Scalar block = s[1] - s[0] * double(blocks);
              return orNone(isSome(s[0]), block * double(rows) + s[3] - s[2]);
            });
  return {flatten(b, places), sources, merged};
}
