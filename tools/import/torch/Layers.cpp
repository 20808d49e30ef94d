//===- Layers.cpp - What several ATen ops are made of ---------------------===//

#include "tools/import/torch/Layers.h"

#include "tools/import/arrays/Formulas.h"

#include <cmath>

using namespace mlir;
using namespace oslo;
using namespace oslo::formula;

Value torch::buildLinear(ArrayBuilder &b, Value input, Value weight,
                         Value bias) {
  std::string rows = Indices::ofRank(std::max<int64_t>(rankOf(input) - 1, 0));
  std::string feature = rankOf(weight) > 1 ? "z" : "";
  Value product =
      b.einsum(rows + "y," + feature + "y->" + rows + feature, {input, weight});
  return bias ? b.plus(product, bias) : product;
}

Value torch::buildSoftmax(ArrayBuilder &b, Value input, int64_t dim) {
  if (rankOf(input) == 0)
    return b.scalar(1);
  Value rows = b.moveDim(b.toFloat(input), dim, -1);
  return b.moveDim(SoftmaxOp::create(b, rows.getType(), rows), -1, dim);
}

Value torch::buildLogSoftmax(ArrayBuilder &b, Value input, int64_t dim) {
  input = b.toFloat(input);
  Value shifted = b.minus(
      input, b.stopGradient(b.fold(Fold::Max, input, dim, /*keepDims=*/true)));
  Value total = b.fold(Fold::Sum, b.unary(shifted, std::mem_fn(&Scalar::exp)),
                       dim, /*keepDims=*/true);
  return b.minus(shifted, b.unary(total, formula::log));
}

Value torch::buildDropout(Call &call, Value input, double rate) {
  ArrayBuilder &b = call.b;
  if (rate == 0 || call.forcesEvaluation() ||
      !b.require(rate > 0 && rate <= 1, "has a rate of {0}, wanted 0 to 1",
                 rate))
    return input;
  if (rate == 1)
    return b.scaled(input, 0);
  Value rows = b.toFloat(rankOf(input) ? input : b.unsqueeze(input, 0));
  return b.reshape(DropoutOp::create(b, rows.getType(), rows,
                                     APFloat(static_cast<float>(rate)),
                                     call.takeSite()),
                   shapeOf(input));
}

Scalar torch::safeRoot(Scalar x, double order) {
  Scalar isZero = x.equals(x.like(0));
  return isZero.select(x.like(0),
                       power(isZero.select(x.like(1), x), 1 / order));
}

Value torch::buildVectorNorm(ArrayBuilder &b, Value input, double order,
                             ArrayRef<int64_t> dims, bool keepDims) {
  input = b.toFloat(input);
  if (std::isinf(order) || order == 1)
    return b.fold(order == 1  ? Fold::Sum
                  : order > 0 ? Fold::Max
                              : Fold::Min,
                  b.unary(input, formula::abs), dims, keepDims);
  Value terms = b.unary(input, [&](Scalar x) {
    if (order == 0)
      return (~x.equals(x.like(0))).toFloat();
    return order == 2 ? x * x : safeRoot(abs(x), 1 / order);
  });
  Value sum = b.fold(Fold::Sum, terms, dims, keepDims);
  if (order == 0)
    return sum;
  return b.unary(sum, [&](Scalar x) { return safeRoot(x, order); });
}
