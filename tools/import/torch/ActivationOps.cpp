//===- ActivationOps.cpp - Activations and softmax ------------------------===//

#include "tools/import/arrays/Formulas.h"
#include "tools/import/torch/Layers.h"
#include "tools/import/torch/Ops.h"

#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace oslo;
using namespace oslo::formula;
using namespace oslo::torch;

using Activation = Scalar (*)(Scalar, Call &);

/// An element that equals a bound has no gradient.
static Scalar saturate(Scalar x, double least, double most) {
  Scalar low = x.like(least), high = x.like(most);
  return (x <= low).select(low, (high <= x).select(high, x));
}

static Scalar hardSigmoid(Scalar x) { return saturate(x + 3, 0, 6) / 6; }

static Scalar elu(Scalar x, double alpha, double scale, double inputScale) {
  Scalar isLow = x <= x.like(0);
  Scalar curve = (isLow.selectOrZero(x) * inputScale).apply<math::ExpM1Op>();
  return isLow.select(curve * (alpha * scale), x * scale);
}

static Scalar scaledSoftplus(Scalar x, Call &call) {
  double beta = call.number("beta", 1);
  Scalar isLinear = x.like(call.number("threshold", 20)) < x * beta;
  return isLinear.select(x, softplus(x * beta) / beta);
}

static Scalar isLarge(Scalar x, Call &call) {
  return x.like(call.number("lambd", 0.5)) < abs(x);
}

static Scalar logit(Scalar x, Call &call) {
  if (call.has("eps"))
    x = saturate(x, call.number("eps"), 1 - call.number("eps"));
  return log(x / (x.like(1) - x));
}

static constexpr std::pair<StringLiteral, Activation> kActivations[] = {
    {"relu6", [](Scalar x, Call &) { return saturate(x, 0, 6); }},
    {"hardtanh",
     [](Scalar x, Call &call) {
       return saturate(x, call.number("min_val", -1),
                       call.number("max_val", 1));
     }},
    {"hardsigmoid", [](Scalar x, Call &) { return hardSigmoid(x); }},
    {"hardswish", [](Scalar x, Call &) { return x * hardSigmoid(x); }},
    {"gelu",
     [](Scalar x, Call &call) {
       return call.text("approximate") == "tanh" ? tanhGelu(x) : gelu(x);
     }},
    {"silu", [](Scalar x, Call &) { return silu(x); }},
    {"mish", [](Scalar x, Call &) { return x * tanh(softplus(x)); }},
    {"softplus", scaledSoftplus},
    {"log_sigmoid log_sigmoid_forward",
     [](Scalar x, Call &) { return -softplus(-x); }},
    {"logit special_logit", logit},
    {"leaky_relu",
     [](Scalar x, Call &call) {
       return leakyRelu(x, x.like(call.number("negative_slope", 0.01)));
     }},
    {"elu",
     [](Scalar x, Call &call) {
       return elu(x, call.number("alpha", 1), call.number("scale", 1),
                  call.number("input_scale", 1));
     }},
    {"celu",
     [](Scalar x, Call &call) {
       return elu(x, call.number("alpha", 1), 1, 1 / call.number("alpha", 1));
     }},
    {"selu",
     [](Scalar x, Call &) {
       return elu(x, /*alpha=*/1.6732632423543772, /*scale=*/1.0507009873554805,
                  /*inputScale=*/1);
     }},
    {"threshold",
     [](Scalar x, Call &call) {
       return (x <= x.like(call.number("threshold")))
           .select(x.like(call.number("value")), x);
     }},
    {"hardshrink",
     [](Scalar x, Call &call) { return isLarge(x, call).selectOrZero(x); }},
    {"softshrink",
     [](Scalar x, Call &call) {
       return isLarge(x, call).selectOrZero(x - sign(x) *
                                                    call.number("lambd", 0.5));
     }},
};

static Results prelu(Call &call) {
  ArrayBuilder &b = call.b;
  Value input = call.self(), slopes = call.tensor("weight");
  while (call.getOp() == "prelu" && rankOf(slopes) < rankOf(input) - 1)
    slopes = b.unsqueeze(slopes, -1);
  return b.binary(input, slopes, leakyRelu, b.getF32Type());
}

static Results glu(Call &call) {
  ArrayBuilder &b = call.b;
  Value input = call.self();
  int64_t dim = call.integer("dim", -1), half = b.extent(input, dim) / 2;
  return b.binary(b.slice(input, dim, 0, half), b.slice(input, dim, half, half),
                  gate, b.getF32Type());
}

void oslo::torch::addActivationOps(Table &table) {
  for (auto [ops, activation] : kActivations)
    table.addRowWise(ops, [activation](Call &call) {
      return call.b.unary(
          call.self(), [&](Scalar x) { return activation(x, call); },
          call.b.getF32Type());
    });
  table.addRowWise("relu",
                   [](Call &call) { return call.b.unary(call.self(), relu); });
  table.addRowWise("prelu _prelu_kernel", prelu);
  table.add("glu", glu);
  table.add("softmax _softmax _safe_softmax special_softmax", [](Call &call) {
    return buildSoftmax(call.b, call.self(), call.integer("dim"));
  });
  table.add("log_softmax _log_softmax special_log_softmax", [](Call &call) {
    return buildLogSoftmax(call.b, call.self(), call.integer("dim"));
  });
}
