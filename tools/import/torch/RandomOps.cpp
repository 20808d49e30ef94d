//===- RandomOps.cpp - Dropout and random numbers -------------------------===//

#include "tools/import/arrays/Formulas.h"
#include "tools/import/torch/Layers.h"
#include "tools/import/torch/Ops.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

#include <cmath>
#include <numbers>

using namespace mlir;
using namespace oslo;
using namespace oslo::formula;
using namespace oslo::torch;

static double getRate(Call &call) {
  bool trains = call.flag("train", /*usual=*/true) && !call.forcesEvaluation();
  return trains ? call.number("p") : 0;
}

/// Drops whole channels.
static Results featureDropout(Call &call) {
  ArrayBuilder &b = call.b;
  Value input = call.self();
  if (getRate(call) == 0)
    return input;
  Extents shape(shapeOf(input).take_front(2));
  Value kept =
      buildDropout(call, b.full(shape, b.getF32Type(), 1), getRate(call));
  shape.resize(rankOf(input), 1);
  return b.times(input, b.reshape(kept, shape));
}

/// Strictly between 0 and 1.
static Value drawUniform(Call &call, ArrayRef<int64_t> shape) {
  constexpr int kBits = 23;
  ArrayBuilder &b = call.b;
  Value keys =
      RandomKeysOp::create(b, b.typeOf(shape, b.getI32Type()), call.takeSite());
  return b.unary(keys, [](Scalar key) {
    return (key.apply<arith::ShRUIOp>(key.like(32 - kBits)).toFloat() + 0.5) /
           (1 << kBits);
  });
}

static Results uniform(Call &call) {
  bool isWhole = call.getOp().starts_with("randint");
  double low = call.number("from|low", 0), high = call.number("to|high", 1);
  return call.b.unary(drawUniform(call, call.getCreatedShape()), [&](Scalar u) {
    Scalar x = u * (high - low) + low;
    return isWhole ? floor(x).min(x.like(high - 1)) : x;
  });
}

/// By the Box-Muller transform. No gradient reaches the mean or the deviation.
static Results normal(Call &call) {
  ArrayBuilder &b = call.b;
  auto get = [&](StringRef name, double usual) {
    return call.has(name) ? b.stopGradient(call.tensor(name)) : b.scalar(usual);
  };
  Value mean = get("mean", 0), deviation = get("std", 1);
  Extents shape = call.has("size|self") ? call.getCreatedShape()
                                        : b.broadcastShapes({mean, deviation});
  Value radial = drawUniform(call, shape), angular = drawUniform(call, shape);
  Value unit = b.binary(radial, angular, [](Scalar u, Scalar v) {
    return sqrt(log(u) * -2) *
           (v * (2 * std::numbers::pi)).apply<math::CosOp>();
  });
  return call.has("mean|std") ? b.plus(b.times(unit, deviation), mean) : unit;
}

static Results bernoulli(Call &call) {
  Value chance = call.has("p")                   ? call.tensor("p")
                 : call.getOverload() == "float" ? call.b.scalar(0.5)
                                                 : call.self();
  return call.b.binary(drawUniform(call, shapeOf(call.self())), chance,
                       [](Scalar u, Scalar p) { return u < p; });
}

/// Keeps the mean and the variance of SELU's results.
static Results alphaDropout(Call &call) {
  constexpr double kSaturation = 1.7580993408473766;
  double rate = getRate(call);
  if (rate == 0)
    return call.self();
  double scale =
      1 / std::sqrt((kSaturation * kSaturation * rate + 1) * (1 - rate));
  return call.b.binary(call.self(), drawUniform(call, shapeOf(call.self())),
                       [&](Scalar x, Scalar u) {
                         Scalar kept =
                             (u < u.like(rate)).select(x.like(-kSaturation), x);
                         return (kept + kSaturation * rate) * scale;
                       });
}

static Results exponential(Call &call) {
  double rate = call.number("lambd", 1);
  return call.b.unary(drawUniform(call, shapeOf(call.self())),
                      [&](Scalar u) { return log(u) / -rate; });
}

void oslo::torch::addRandomOps(Table &table) {
  table.addRowWise("dropout native_dropout", [](Call &call) {
    return buildDropout(call, call.self(), getRate(call));
  });
  table.add("alpha_dropout", alphaDropout);
  table.add("feature_dropout", featureDropout);
  table.add("rand rand_like uniform randint randint_like", uniform);
  table.add("randn randn_like normal normal_functional", normal);
  table.add("bernoulli", bernoulli);
  table.add("exponential", exponential);
}
