//===- Activation.cpp - Activations, by transformers' names ---------------===//

#include "tools/import/Activation.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "llvm/ADT/StringExtras.h"

#include <cmath>
#include <numbers>

using namespace mlir;
using namespace oslo;

static Scalar hyperbolicTangent(Scalar x) { return x.apply<math::TanhOp>(); }

/// Unlike 1 / (1 + exp(-x)), neither this nor its derivative can overflow.
static Scalar sigmoid(Scalar x) {
  return hyperbolicTangent(x * 0.5) * 0.5 + 0.5;
}

static Scalar silu(Scalar x) { return x * sigmoid(x); }

static Scalar quickGelu(Scalar x) { return x * sigmoid(x * 1.702); }

static Scalar gelu(Scalar x) {
  Scalar erf = (x * (1 / std::numbers::sqrt2)).apply<math::ErfOp>();
  return x * (erf * 0.5 + 0.5);
}

static Scalar tanhGelu(Scalar x) {
  double scale = std::sqrt(2 / std::numbers::pi);
  Scalar inner = x * (x * x * (0.044715 * scale) + scale);
  return x * (hyperbolicTangent(inner) * 0.5 + 0.5);
}

static Scalar relu(Scalar x) {
  Scalar zero = x.like(0);
  return (x <= zero).select(zero, x);
}

static Scalar squaredRelu(Scalar x) {
  Scalar positive = relu(x);
  return positive * positive;
}

static Scalar leakyRelu(Scalar x) {
  Scalar isNegative = x <= x.like(0);
  return isNegative.select(x * 0.01, x);
}

static constexpr std::pair<StringLiteral, Activation> kActivations[] = {
    {"gelu", gelu},
    {"gelu_accurate", tanhGelu},
    {"gelu_fast", tanhGelu},
    {"gelu_new", tanhGelu},
    {"gelu_python", gelu},
    {"gelu_python_tanh", tanhGelu},
    {"gelu_pytorch_tanh", tanhGelu},
    {"leaky_relu", leakyRelu},
    {"linear", [](Scalar x) { return x; }},
    {"quick_gelu", quickGelu},
    {"relu", relu},
    {"relu2", squaredRelu},
    {"sigmoid", sigmoid},
    {"silu", silu},
    {"swish", silu},
    {"tanh", hyperbolicTangent},
};

Activation oslo::readActivation(Config &config, StringRef key,
                                StringRef fallback) {
  std::string wanted = config.getString(key, fallback);
  for (auto [name, activation] : kActivations)
    if (name == wanted)
      return activation;
  config.refuse(key,
                "must be one of " +
                    llvm::join(llvm::make_first_range(kActivations), ", "));
  return nullptr;
}
