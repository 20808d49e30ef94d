//===- Activation.cpp - Activations, by transformers' names ---------------===//

#include "tools/import/families/Activation.h"

#include "tools/import/arrays/Formulas.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace oslo;
using namespace oslo::formula;

static Scalar quickGelu(Scalar x) { return gate(x, x * 1.702); }

static Scalar squaredRelu(Scalar x) { return power(relu(x), 2); }

static constexpr std::pair<StringLiteral, Activation> kActivations[] = {
    {"gelu", gelu},
    {"gelu_accurate", tanhGelu},
    {"gelu_fast", tanhGelu},
    {"gelu_new", tanhGelu},
    {"gelu_python", gelu},
    {"gelu_python_tanh", tanhGelu},
    {"gelu_pytorch_tanh", tanhGelu},
    {"leaky_relu", [](Scalar x) { return leakyRelu(x, x.like(0.01)); }},
    {"linear", [](Scalar x) { return x; }},
    {"quick_gelu", quickGelu},
    {"relu", relu},
    {"relu2", squaredRelu},
    {"sigmoid", sigmoid},
    {"silu", silu},
    {"swish", silu},
    {"tanh", formula::tanh},
};

Activation oslo::readActivation(Config &config, StringRef key,
                                StringRef fallback) {
  std::string wanted = config.getString(key, fallback);
  for (auto [name, activation] : kActivations)
    if (name == wanted)
      return activation;
  config.decline(key,
                 "must be one of " +
                     llvm::join(llvm::make_first_range(kActivations), ", "));
  return nullptr;
}
