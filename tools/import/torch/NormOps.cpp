//===- NormOps.cpp - Normalizing layers -----------------------------------===//

#include "tools/import/arrays/Formulas.h"
#include "tools/import/torch/Layers.h"
#include "tools/import/torch/Ops.h"

#include <cfloat>

using namespace mlir;
using namespace oslo;
using namespace oslo::formula;
using namespace oslo::torch;

constexpr double kUsualEpsilon = 1e-5;

static Value standardize(ArrayBuilder &b, Value centered, Value variance,
                         double epsilon) {
  return b.times(centered,
                 b.unary(
                     variance, [&](Scalar x) { return rsqrt(x + epsilon); },
                     b.getF32Type()));
}

/// Merging the dimensions into a row would hide the positions of an image.
static Value normalizeBlocks(Call &call, Value input, ArrayRef<int64_t> dims,
                             bool isRms, double epsilon) {
  ArrayBuilder &b = call.b;
  if (!isRms)
    input = b.minus(input, b.average(input, dims, /*keepDims=*/true));
  Value squares = b.unary(input, [](Scalar x) { return x * x; });
  Value unit = standardize(
      b, input, b.average(squares, dims, /*keepDims=*/true), epsilon);
  if (call.has("weight"))
    unit = b.times(unit, call.tensor("weight"));
  return call.has("bias") ? b.plus(unit, call.tensor("bias")) : unit;
}

static Results rowNorm(Call &call) {
  ArrayBuilder &b = call.b;
  Value input = b.toFloat(call.self());
  Extents last = call.integers("normalized_shape");
  if (!b.require(shapeOf(input).take_back(last.size()) == ArrayRef(last),
                 "normalizes {0} of {1}", formatExtents(last),
                 formatExtents(shapeOf(input))))
    return {};
  bool isRms = call.getOp().contains("rms");
  double epsilon = call.number("eps", isRms ? FLT_EPSILON : kUsualEpsilon);
  if (last.size() > 1)
    return normalizeBlocks(call, input, dimsBetween(-std::ssize(last), 0),
                           isRms, epsilon);
  int64_t width = llvm::product_of(last);
  Extents shape(shapeOf(input).drop_back(last.size()));
  shape.push_back(width);
  auto vector = [&](StringRef name) {
    return b.reshape(b.toFloat(call.tensor(name)), width);
  };
  Value rows = b.reshape(input, shape);
  Value scale =
      call.has("weight") ? vector("weight") : b.full(width, b.getF32Type(), 1);
  Value bias = call.has("bias") ? vector("bias") : Value();
  Value result =
      NormOp::create(b, rows.getType(), isRms ? NormKind::Rms : NormKind::Layer,
                     rows, scale, bias, APFloat(static_cast<float>(epsilon)));
  return b.reshape(result, shapeOf(input));
}

//===----------------------------------------------------------------------===//
// Norms of [batch, channels, positions...]
//===----------------------------------------------------------------------===//

namespace {
/// They keep the reduced dimensions. The variance is least at the mean, so it
/// has no gradient there. Saying so saves the backward pass a sweep.
struct Statistics {
  Statistics(ArrayBuilder &b, Value input, ArrayRef<int64_t> dims)
      : mean(b.average(input, dims, /*keepDims=*/true)),
        centered(b.minus(input, mean)),
        squares(b.unary(b.minus(input, b.stopGradient(mean)),
                        [](Scalar x) { return x * x; })),
        variance(b.average(squares, dims, /*keepDims=*/true)) {}

  Value mean, centered, squares, variance;
};
} // namespace

static Value perChannel(Call &call, StringRef name) {
  Extents shape(std::max<int64_t>(rankOf(call.self()) - 1, 1), 1);
  shape[0] = -1;
  return call.b.reshape(call.tensor(name), shape);
}

static Value standardize(Call &call, Value centered, Value variance) {
  return standardize(call.b, centered, variance,
                     call.number("eps", kUsualEpsilon));
}

static Value applyAffine(Call &call, Value unit) {
  if (call.has("weight"))
    unit = call.b.times(unit, perChannel(call, "weight"));
  return call.has("bias") ? call.b.plus(unit, perChannel(call, "bias")) : unit;
}

static Results groupNorm(Call &call) {
  ArrayBuilder &b = call.b;
  Value input = call.self();
  Extents shape{b.extent(input, 0), call.integer("num_groups|group"), -1};
  for (int64_t dim : dimsBetween(2, rankOf(input)))
    shape.push_back(b.extent(input, dim));
  Statistics statistics(b, b.reshape(input, shape),
                        dimsBetween(2, std::ssize(shape)));
  Value unit = standardize(call, statistics.centered, statistics.variance);
  return applyAffine(call, b.reshape(unit, shapeOf(input)));
}

/// `observed` has a row of channels for the batch, or for each sample.
static Value moveToward(Call &call, StringRef name, Value observed) {
  ArrayBuilder &b = call.b;
  observed = b.reshape(observed, shapeOf(observed).take_front(2));
  observed = b.extent(observed, 0) == 1 && !call.getOp().starts_with("instance")
                 ? b.squeeze(observed, 0)
                 : b.average(observed, 0);
  double momentum = call.number("momentum");
  return b.binary(call.tensor(name), b.stopGradient(observed),
                  [&](Scalar old, Scalar now) {
                    return old * (1 - momentum) + now * momentum;
                  });
}

static Results batchOrInstanceNorm(Call &call) {
  ArrayBuilder &b = call.b;
  Value input = call.self();
  StringRef op = call.getOp();
  if (!call.flag("training|use_input_stats", op.contains("with_update")) ||
      (call.forcesEvaluation() && call.has("running_mean"))) {
    // In the shape of a batch's own, they are all that the modes differ in.
    auto running = [&](StringRef name) {
      return b.unsqueeze(perChannel(call, name), 0);
    };
    Value centered = b.minus(input, running("running_mean"));
    return applyAffine(call,
                       standardize(call, centered, running("running_var")));
  }

  Extents dims = dimsBetween(2, rankOf(input));
  if (!op.starts_with("instance"))
    dims.push_back(0);
  Statistics statistics(b, input, dims);
  Results results = applyAffine(
      call, standardize(call, statistics.centered, statistics.variance));
  if (!call.has("running_mean"))
    return results;
  Value mean = moveToward(call, "running_mean", statistics.mean);
  Value variance = moveToward(
      call, "running_var",
      b.average(statistics.squares, dims, /*keepDims=*/true, /*correction=*/1));
  if (op.ends_with("_functional")) {
    // Between lie the statistics that are saved for the gradient.
    Value saved = call.unsupportedResult(Extents(shapeOf(mean)),
                                         "gives no saved statistics");
    results.append({saved, saved, mean, variance});
    return results;
  }
  call.write("running_mean", mean);
  call.write("running_var", variance);
  return results;
}

static Results weightNorm(Call &call) {
  ArrayBuilder &b = call.b;
  Value direction = call.tensor("v");
  Extents dims = dimsBetween(0, rankOf(direction));
  if (call.integer("dim", 0) != -1)
    llvm::erase(dims, call.dim(direction, "dim", 0));
  Value norm = buildVectorNorm(b, direction, 2, dims, /*keepDims=*/true);
  return b.times(direction, b.over(call.tensor("g"), norm));
}

void oslo::torch::addNormOps(Table &table) {
  table.addRowWise("layer_norm rms_norm", rowNorm);
  table.add("native_layer_norm _fused_rms_norm", rowNorm);
  table.add("group_norm native_group_norm", groupNorm);
  table.add("batch_norm native_batch_norm _native_batch_norm_legit "
            "_native_batch_norm_legit_functional "
            "_native_batch_norm_legit_no_training _batch_norm_with_update "
            "_batch_norm_no_update instance_norm",
            batchOrInstanceNorm);
  table.add("_weight_norm _weight_norm_interface", weightNorm);
}
