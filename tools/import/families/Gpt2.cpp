//===- Gpt2.cpp - The GPT-2 family ----------------------------------------===//

#include "tools/import/families/Activation.h"
#include "tools/import/families/LanguageModel.h"

#include <cmath>

using namespace mlir;
using namespace oslo;

namespace {

/// The keys and defaults are those of transformers' GPT2Config. Weights are
/// stored as [in, out].
class Gpt2 {
public:
  Gpt2(Config &config, const StepShape &shape);
  void build(ModelOp model) const;

private:
  Value buildAttention(LanguageModelBuilder &b, const std::string &path,
                       Value input, int64_t layer) const;
  Value buildMlp(LanguageModelBuilder &b, const std::string &path,
                 Value input) const;

  StepShape shape;
  int64_t vocabulary, maxPositions, sequence, width, layers, heads, inner;
  Activation activation;
  double embeddingDropout, attentionDropout, residualDropout;
  double epsilon, deviation, residualDeviation;
  bool scalesByDepth, scalesByLayer, tied;
};

} // namespace

Gpt2::Gpt2(Config &config, const StepShape &shape) : shape(shape) {
  config.addAlias("hidden_size", "n_embd");
  config.addAlias("max_position_embeddings", "n_positions");
  config.addAlias("num_attention_heads", "n_head");
  config.addAlias("num_hidden_layers", "n_layer");

  vocabulary = config.getSize("vocab_size", 50257);
  maxPositions = config.getSize("n_positions", 1024);
  sequence = shape.getSequence(maxPositions);
  width = config.getSize("n_embd", 768);
  layers = readLayerCount(config, "n_layer", 12);
  heads = config.getSize("n_head", 12);
  inner = config.getSize("n_inner", 4 * width);
  activation = readActivation(config, "activation_function", "gelu_new");
  embeddingDropout = config.getFraction("embd_pdrop", 0.1);
  attentionDropout = config.getFraction("attn_pdrop", 0.1);
  residualDropout = config.getFraction("resid_pdrop", 0.1);
  epsilon = config.getPositive("layer_norm_epsilon", 1e-5);
  deviation = config.getPositive("initializer_range", 0.02);
  residualDeviation = deviation / std::sqrt(2 * layers);
  scalesByDepth = config.getFlag("scale_attn_weights", true);
  scalesByLayer = config.getFlag("scale_attn_by_inverse_layer_idx", false);
  tied = config.getFlag("tie_word_embeddings", true);
  // It asks for attention's scores in f32, where they always are.
  config.getFlag("reorder_and_upcast_attn", false);

  if (width % heads != 0)
    config.refuse("n_head", "must divide n_embd, which is " + Twine(width));
  checkSequence(config, "n_positions", maxPositions, sequence);
}

Value Gpt2::buildAttention(LanguageModelBuilder &b, const std::string &path,
                           Value input, int64_t layer) const {
  int64_t depth = width / heads;
  Value fused = b.project(
      path + ".c_attn", input,
      {"bsd,dthe->bsthe", {{width}, {3, heads, depth}}, deviation, true});
  b.name("attention.qkv_proj", input, fused);
  SmallVector<Value> parts;
  for (StringRef name :
       {"attention.q_proj", "attention.k_proj", "attention.v_proj"}) {
    Value part = b.slice(fused, /*dim=*/2, std::ssize(parts), /*extent=*/1);
    parts.push_back(b.name(
        name, fused, b.reshape(part, {shape.batch, sequence, heads, depth})));
  }

  double scale = scalesByDepth ? 1 / std::sqrt(depth) : 1;
  if (scalesByLayer)
    scale /= static_cast<double>(layer + 1);
  Value context =
      b.attend(parts[0], parts[1], parts[2], scale, attentionDropout);
  b.name("attention.context", parts[2], context);
  Value output = b.project(
      path + ".c_proj", context,
      {"bshe,hed->bsd", {{heads, depth}, {width}}, residualDeviation, true});
  b.name("attention.o_proj", context, output);
  return b.dropout(output, residualDropout);
}

Value Gpt2::buildMlp(LanguageModelBuilder &b, const std::string &path,
                     Value input) const {
  Value up = b.project(path + ".c_fc", input,
                       {"bsd,df->bsf", {{width}, {inner}}, deviation, true});
  b.name("mlp.up", input, up);
  Value active = b.map(up, [&](ScalarBuilder &s) { return activation(s[0]); });
  b.name("mlp.activation", up, active);
  Value down =
      b.project(path + ".c_proj", active,
                {"bsf,fd->bsd", {{inner}, {width}}, residualDeviation, true});
  b.name("mlp.down", active, down);
  return b.dropout(down, residualDropout);
}

void Gpt2::build(ModelOp model) const {
  LanguageModelBuilder b(model, shape, sequence, maxPositions, vocabulary,
                         "transformer.");
  Value hidden = b.embedTokens("transformer.wte", width, deviation, tied);
  hidden = b.addPositions("transformer.wpe", hidden, deviation);
  hidden = b.dropout(hidden, embeddingDropout);
  auto normalize = [&](const Twine &path, StringRef name) {
    return b.name(name, hidden,
                  b.normalize(path, NormKind::Layer, hidden, epsilon));
  };
  for (int64_t layer = 0; layer < layers; ++layer) {
    std::string path = "transformer.h." + std::to_string(layer);
    Value normal = normalize(path + ".ln_1", "attention.norm");
    hidden = b.add(hidden, buildAttention(b, path + ".attn", normal, layer));
    normal = normalize(path + ".ln_2", "mlp.norm");
    hidden = b.add(hidden, buildMlp(b, path + ".mlp", normal));
  }
  b.predictNextTokens(normalize("transformer.ln_f", "head.norm"), deviation);
}

llvm::Error oslo::importGpt2(Config &config, const StepShape &shape,
                             ModelOp model) {
  Gpt2 family(config, shape);
  if (llvm::Error error = config.checkAllRead())
    return error;
  family.build(model);
  return llvm::Error::success();
}
