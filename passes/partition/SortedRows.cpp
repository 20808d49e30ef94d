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

/// For each expert and token, how many rows of the block are filled up to it.
static Value countRows(TensorBuilder &b, Value choices, Reserve reserve) {
  ArrayRef<int64_t> shape = getTensorType(choices).getShape();
  Value marks =
      b.map("bsk,e->besk", {choices, b.iota(reserve.blocks * reserve.experts)},
            [](ScalarBuilder &s) { return s[0].equals(s[1]).toFloat(); });
  marks = b.map(b.reduce(Reduction::Max, "besk->bes", marks),
                [](ScalarBuilder &s) { return s[0].to(s.getI32Type()); });
  marks =
      b.reshape(marks, {shape[0], reserve.blocks, reserve.experts * shape[1]});
  auto sums = b.cumsum(marks, /*dim=*/2).getDefiningOp<CumsumOp>();
  return flatten(b, sums.expand(b).front());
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
