//===- Llama.cpp - The Llama family ---------------------------------------===//

#include "tools/import/Activation.h"
#include "tools/import/LanguageModel.h"
#include "tools/import/Rotary.h"

#include <cmath>

using namespace mlir;
using namespace oslo;

namespace {

/// What sets the members of the family apart, beside the values of their keys.
struct Variant {
  int64_t inner, maxPositions;
  /// If absent, one for each query head.
  std::optional<int64_t> keyHeads;
  /// A variant with none ignores `sliding_window`.
  std::optional<int64_t> window;
  bool mayHaveBiases;
};

constexpr Variant kLlama{.inner = 11008,
                         .maxPositions = 2048,
                         .keyHeads = {},
                         .window = {},
                         .mayHaveBiases = true};
constexpr Variant kMistral{.inner = 14336,
                           .maxPositions = 131072,
                           .keyHeads = 8,
                           .window = 4096,
                           .mayHaveBiases = false};

/// The keys and defaults are those of transformers' LlamaConfig and
/// MistralConfig. Weights are stored as [out, in].
class Llama {
public:
  Llama(Config &config, const StepShape &shape, const Variant &variant);
  void build(ModelOp model) const;

private:
  void readHeads(Config &config, const Variant &variant);
  Value buildAttention(LanguageModelBuilder &b, const std::string &path,
                       Value input, const RotaryTables &tables) const;
  Value buildMlp(LanguageModelBuilder &b, const std::string &path,
                 Value input) const;

  StepShape shape;
  int64_t vocabulary, sequence, width, layers, inner;
  /// Each of `keyHeads` serves `group` query heads.
  int64_t keyHeads, group, depth;
  int64_t window;
  std::optional<int64_t> padding;
  Activation activation;
  RotaryConfig rotary;
  double attentionDropout, epsilon, deviation;
  bool attentionBias, mlpBias, tied;
};

} // namespace

/// Null stands for no window, which is 0.
static int64_t readWindow(Config &config, int64_t ifAbsent) {
  if (config.isTruthy("layer_types"))
    config.decline("layer_types", "all layers must be alike");
  return config.getSize("sliding_window",
                        config.contains("sliding_window") ? 0 : ifAbsent);
}

void Llama::readHeads(Config &config, const Variant &variant) {
  int64_t heads = config.getSize("num_attention_heads", 32);
  keyHeads = config.getSize("num_key_value_heads", heads);
  if (!config.contains("num_key_value_heads"))
    keyHeads = variant.keyHeads.value_or(heads);
  group = heads / keyHeads;
  depth = config.getSize("head_dim", width / heads);
  if (width % heads != 0)
    config.refuse("num_attention_heads",
                  "must divide hidden_size, which is " + Twine(width));
  if (heads % keyHeads != 0)
    config.refuse("num_key_value_heads",
                  "must divide num_attention_heads, which is " + Twine(heads));
  if (depth % 2 != 0)
    config.refuse("head_dim", "rotary embeddings need an even head size, not " +
                                  Twine(depth));
}

Llama::Llama(Config &config, const StepShape &shape, const Variant &variant)
    : shape(shape) {
  vocabulary = config.getSize("vocab_size", 32000);
  width = config.getSize("hidden_size", 4096);
  layers = readLayerCount(config, "num_hidden_layers", 32);
  inner = config.getSize("intermediate_size", variant.inner);
  readHeads(config, variant);
  window = variant.window ? readWindow(config, *variant.window) : 0;
  activation = readActivation(config, "hidden_act", "silu");
  attentionDropout = config.getFraction("attention_dropout", 0);
  epsilon = config.getPositive("rms_norm_eps", 1e-6);
  deviation = config.getPositive("initializer_range", 0.02);
  attentionBias =
      variant.mayHaveBiases && config.getFlag("attention_bias", false);
  mlpBias = variant.mayHaveBiases && config.getFlag("mlp_bias", false);
  tied = config.getFlag("tie_word_embeddings", false);

  // A negative one counts from the end, as in torch.nn.Embedding.
  padding = config.getInteger("pad_token_id", -vocabulary, vocabulary - 1);
  if (padding && *padding < 0)
    *padding += vocabulary;

  int64_t maxPositions =
      config.getSize("max_position_embeddings", variant.maxPositions);
  sequence = shape.getSequence(maxPositions);
  rotary = RotaryConfig::read(config, depth, maxPositions, sequence);
  checkSequence(config, "max_position_embeddings",
                rotary.stretches ? sequence : maxPositions, sequence);
}

Value Llama::buildAttention(LanguageModelBuilder &b, const std::string &path,
                            Value input, const RotaryTables &tables) const {
  auto project = [&](StringRef name, Value from, StringRef indices,
                     ArrayRef<ArrayRef<int64_t>> factors) {
    return b.project(path + name, from,
                     {indices, factors, deviation, attentionBias});
  };
  Value query = tables.rotate(b, project(".q_proj", input, "bsd,hged->bshge",
                                         {{keyHeads, group, depth}, {width}}));
  b.name("attention.q_proj", input, query);
  Value key = tables.rotate(b, project(".k_proj", input, "bsd,hed->bshe",
                                       {{keyHeads, depth}, {width}}));
  b.name("attention.k_proj", input, key);
  Value value =
      project(".v_proj", input, "bsd,hed->bshe", {{keyHeads, depth}, {width}});
  b.name("attention.v_proj", input, value);
  Value context = b.attend(query, key, value, 1 / std::sqrt(depth),
                           attentionDropout, window);
  b.name("attention.context", value, context);
  Value output = project(".o_proj", context, "bshge,dhge->bsd",
                         {{width}, {keyHeads, group, depth}});
  return b.name("attention.o_proj", context, output);
}

Value Llama::buildMlp(LanguageModelBuilder &b, const std::string &path,
                      Value input) const {
  auto widen = [&](StringRef name) {
    return b.project(path + name, input,
                     {"bsd,fd->bsf", {{inner}, {width}}, deviation, mlpBias});
  };
  Value gate = b.name("mlp.gate", input, widen(".gate_proj"));
  Value up = b.name("mlp.up", input, widen(".up_proj"));
  Value gated = b.map(
      {gate, up}, [&](ScalarBuilder &s) { return activation(s[0]) * s[1]; });
  b.name("mlp.activation", up, gated);
  Value down =
      b.project(path + ".down_proj", gated,
                {"bsf,df->bsd", {{width}, {inner}}, deviation, mlpBias});
  return b.name("mlp.down", gated, down);
}

void Llama::build(ModelOp model) const {
  LanguageModelBuilder b(model, shape, sequence, vocabulary, "model.");
  RotaryTables tables(b, rotary, sequence);
  Value hidden =
      b.embedTokens("model.embed_tokens", width, deviation, tied, padding);
  auto normalize = [&](const Twine &path, StringRef name) {
    return b.name(name, hidden,
                  b.normalize(path, NormKind::Rms, hidden, epsilon));
  };
  for (int64_t layer = 0; layer < layers; ++layer) {
    std::string path = "model.layers." + std::to_string(layer);
    Value normal = normalize(path + ".input_layernorm", "attention.norm");
    hidden =
        b.add(hidden, buildAttention(b, path + ".self_attn", normal, tables));
    normal = normalize(path + ".post_attention_layernorm", "mlp.norm");
    hidden = b.add(hidden, buildMlp(b, path + ".mlp", normal));
  }
  b.predictNextTokens(normalize("model.norm", "head.norm"), deviation);
}

static llvm::Error importVariant(Config &config, const StepShape &shape,
                                 ModelOp model, const Variant &variant) {
  Llama family(config, shape, variant);
  if (llvm::Error error = config.checkAllRead())
    return error;
  family.build(model);
  return llvm::Error::success();
}

llvm::Error oslo::importLlama(Config &config, const StepShape &shape,
                              ModelOp model) {
  return importVariant(config, shape, model, kLlama);
}

llvm::Error oslo::importMistral(Config &config, const StepShape &shape,
                                ModelOp model) {
  return importVariant(config, shape, model, kMistral);
}
