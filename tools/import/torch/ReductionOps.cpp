//===- ReductionOps.cpp - Sums, extremes, statistics and distances --------===//

#include "tools/import/arrays/Formulas.h"
#include "tools/import/arrays/Sorting.h"
#include "tools/import/torch/Layers.h"
#include "tools/import/torch/Ops.h"

#include <cmath>

using namespace mlir;
using namespace oslo;
using namespace oslo::formula;
using namespace oslo::torch;

/// None stands for all.
static Extents getDims(Call &call) {
  Extents dims = call.integers("dim");
  return dims.empty() ? dimsBetween(0, rankOf(call.self())) : dims;
}

static Value fold(Call &call, Fold kind, Value input) {
  return call.b.fold(kind, input, getDims(call), call.flag("keepdim"));
}

static Results logSumExp(Call &call) {
  ArrayBuilder &b = call.b;
  Value input = b.toFloat(call.self());
  Value shift = b.unary(
      b.stopGradient(
          b.fold(Fold::Max, input, getDims(call), /*keepDims=*/true)),
      [](Scalar x) { return (abs(x) < x.like(INFINITY)).selectOrZero(x); });
  Value total = fold(
      call, Fold::Sum,
      b.binary(input, shift, [](Scalar x, Scalar y) { return (x - y).exp(); }));
  return b.binary(total, b.reshape(shift, shapeOf(total)),
                  [](Scalar x, Scalar y) { return log(x) + y; });
}

static Results varianceAndMean(Call &call) {
  ArrayBuilder &b = call.b;
  Value input = call.self();
  Extents dims = getDims(call);
  Value mean = b.average(input, dims, /*keepDims=*/true);
  Value squares = b.binary(input, mean, [](Scalar x, Scalar center) {
    return power(x - center, 2);
  });
  double correction = call.number("correction|unbiased", 1);
  b.require(correction == std::trunc(correction),
            "has a correction of {0}, wanted a whole number", correction);
  Value spread = b.average(squares, dims, call.flag("keepdim"),
                           call.integer("correction|unbiased", 1));
  if (call.getOp().starts_with("std"))
    spread = b.unary(spread, [](Scalar x) { return safeRoot(x); });
  return {spread, b.reshape(mean, shapeOf(spread))};
}

static Results reduceNumbers(Call &call) {
  ArrayBuilder &b = call.b;
  Value input = call.self();
  Value isNumber = b.unary(input, [](Scalar x) { return x.equals(x); });
  Value sum = fold(call, Fold::Sum, b.where(isNumber, input, b.scalar(0)));
  return call.isOneOf("nansum") ? sum
                                : b.over(sum, fold(call, Fold::Sum, isNumber));
}

/// Combines each element with those before it, in rounds that double the reach.
static Value scan(Call &call, double identity,
                  Scalar (*combine)(Scalar, Scalar)) {
  ArrayBuilder &b = call.b;
  Value result = b.cast(call.self(), call.getResultElement());
  int64_t dim = call.integer("dim");
  for (int64_t reach = 1; reach < b.extent(result, dim); reach *= 2)
    result = b.binary(result, b.padWith(result, dim, reach, -reach, identity),
                      combine);
  return result;
}

static void addScans(Table &table) {
  table.add("cumprod", [](Call &call) {
    return scan(call, 1, [](Scalar x, Scalar y) { return x * y; });
  });
  table.add("cummax", [](Call &call) {
    return scan(call, -INFINITY,
                [](Scalar x, Scalar y) { return (x < y).select(y, x); });
  });
  table.add("cummin", [](Call &call) {
    return scan(call, INFINITY,
                [](Scalar x, Scalar y) { return (y < x).select(y, x); });
  });
  table.add("logcumsumexp", [](Call &call) {
    return scan(call, -INFINITY, [](Scalar x, Scalar y) {
      return x.isFloat() ? logAddExp(x, y) : x;
    });
  });
}

//===----------------------------------------------------------------------===//
// Extremes
//===----------------------------------------------------------------------===//

static Value isAt(ArrayBuilder &b, Value input, Value position, int64_t dim) {
  return b.binary(b.positions(b.extent(input, dim), dim, rankOf(input)),
                  position, std::mem_fn(&Scalar::equals));
}

/// The element at `position`, which keeps `dim`. It alone gets the gradient.
static Value takeAt(ArrayBuilder &b, Value input, Value position, int64_t dim) {
  Value only = b.where(isAt(b, input, position, dim), input,
                       b.full({}, elementOf(input), 0));
  return b.fold(Fold::Sum, only, dim, /*keepDims=*/true);
}

static Fold getExtreme(Call &call) {
  return call.getOp().ends_with("max") ? Fold::Max : Fold::Min;
}

static Results extremeAndPosition(Call &call) {
  ArrayBuilder &b = call.b;
  Value input = call.self();
  if (rankOf(input) == 0)
    return {input, b.scalar(0)};
  int64_t dim = call.integer("dim");
  Value position = b.argFold(getExtreme(call), input, dim, /*keepDims=*/true);
  Results results{takeAt(b, input, position, dim), position};
  if (!call.flag("keepdim"))
    for (Value &result : results)
      result = b.squeeze(result, dim);
  return results;
}

static Results positionOfExtreme(Call &call) {
  Value input = call.has("dim") ? call.self() : call.b.reshape(call.self(), -1);
  return call.b.argFold(getExtreme(call), input, call.integer("dim", 0),
                        call.flag("keepdim"));
}

static Results sortLeading(Call &call, int64_t count, bool isDescending) {
  auto [values, positions] = takeSorted(
      call.b, call.self(), call.integer("dim", -1), count, isDescending);
  return {values, positions};
}

static Results median(Call &call) {
  int64_t dim = call.integer("dim");
  int64_t count = call.integer("k", (call.b.extent(call.self(), dim) + 1) / 2);
  Results results = sortLeading(call, count, /*isDescending=*/false);
  for (Value &result : results) {
    result = call.b.slice(result, dim, count - 1, 1);
    result = call.flag("keepdim") ? result : call.b.squeeze(result, dim);
  }
  return results;
}

static Results isIn(Call &call) {
  ArrayBuilder &b = call.b;
  Value matches =
      b.binary(b.unsqueeze(call.self(), -1),
               b.reshape(call.tensor("test_elements|test_element"), -1),
               std::mem_fn(&Scalar::equals));
  Value isAmong = b.fold(Fold::Any, matches, -1);
  return call.flag("invert") ? b.unary(isAmong, std::bit_not()) : isAmong;
}

static Results sortAll(Call &call) {
  return sortLeading(call, call.b.extent(call.self(), call.integer("dim", -1)),
                     call.flag("descending"));
}

//===----------------------------------------------------------------------===//
// Distances
//===----------------------------------------------------------------------===//

static Results vectorNorm(Call &call) {
  bool isLastTwo = call.isOneOf("linalg_matrix_norm") && !call.has("dim");
  Extents dims = isLastTwo ? Extents{-2, -1} : getDims(call);
  StringRef name = call.text("ord");
  bool isOfMatrix = call.isOneOf("linalg_norm linalg_matrix_norm") &&
                    dims.size() == 2 && call.has("ord") && name != "fro";
  call.b.require(!isOfMatrix, "is supported of matrices only with ord='fro'");
  return buildVectorNorm(call.b, call.self(),
                         name == "fro" ? 2 : call.number("ord|p", 2), dims,
                         call.flag("keepdim"));
}

static Results cosineSimilarity(Call &call) {
  ArrayBuilder &b = call.b;
  Value operands[] = {call.tensor("x1"), call.tensor("x2")};
  Extents shape = b.broadcastShapes(operands);
  int64_t dim = call.integer("dim", 1);
  for (Value &operand : operands) {
    operand = b.broadcast(operand, shape);
    operand = b.binary(operand,
                       buildVectorNorm(b, operand, 2, dim, /*keepDims=*/true),
                       [&](Scalar x, Scalar norm) {
                         return x / norm.max(x.like(call.number("eps", 1e-8)));
                       });
  }
  return b.fold(Fold::Sum, b.times(operands[0], operands[1]), dim);
}

static Results pairwiseDistance(Call &call) {
  ArrayBuilder &b = call.b;
  Value offsets = b.plus(b.minus(call.tensor("x1"), call.tensor("x2")),
                         b.scalar(call.number("eps", 1e-6)));
  return buildVectorNorm(b, offsets, call.number("p", 2), -1,
                         call.flag("keepdim"));
}

static Results allDistances(Call &call) {
  ArrayBuilder &b = call.b;
  Value offsets = b.minus(b.unsqueeze(call.tensor("x1"), -2),
                          b.unsqueeze(call.tensor("x2"), -3));
  return buildVectorNorm(b, offsets, call.number("p", 2), -1,
                         /*keepDims=*/false);
}

void oslo::torch::addReductionOps(Table &table) {
  const std::pair<StringRef, Fold> folds[] = {{"sum", Fold::Sum},
                                              {"prod", Fold::Product},
                                              {"amax max.default", Fold::Max},
                                              {"amin min.default", Fold::Min},
                                              {"any", Fold::Any},
                                              {"all", Fold::All}};
  for (auto [ops, kind] : folds)
    table.add(ops,
              [kind](Call &call) { return fold(call, kind, call.self()); });
  table.add("count_nonzero", [](Call &call) {
    return fold(call, Fold::Sum, call.b.cast(call.self(), call.b.getI1Type()));
  });
  table.add("mean", [](Call &call) {
    return call.b.average(call.self(), getDims(call), call.flag("keepdim"));
  });
  table.add("logsumexp special_logsumexp", logSumExp);
  table.add("var std var_mean std_mean", varianceAndMean);
  table.add("max.dim min.dim", extremeAndPosition);
  table.add("argmax argmin", positionOfExtreme);
  table.add("topk", [](Call &call) {
    return sortLeading(call, call.integer("k"), call.flag("largest", true));
  });
  table.add("sort", sortAll);
  table.add("median.dim kthvalue", median);
  table.add("isin", isIn);
  table.add("nansum nanmean", reduceNumbers);
  table.add("aminmax", [](Call &call) -> Results {
    return {fold(call, Fold::Min, call.self()),
            fold(call, Fold::Max, call.self())};
  });
  addScans(table);
  table.add("dist", [](Call &call) {
    Value offsets = call.b.minus(call.self(), call.tensor("other"));
    return buildVectorNorm(call.b, offsets, call.number("p", 2),
                           dimsBetween(0, rankOf(offsets)), /*keepDims=*/false);
  });
  table.add("argsort", [](Call &call) { return sortAll(call).back(); });
  table.add(
      "linalg_vector_norm linalg_norm linalg_matrix_norm norm frobenius_norm",
      vectorNorm);
  table.add("cosine_similarity", cosineSimilarity);
  table.add("pairwise_distance", pairwiseDistance);
  table.add("cdist _cdist_forward", allDistances);
}
