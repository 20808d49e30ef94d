//===- Llama.cpp - The Llama family ---------------------------------------===//

#include "tools/import/arrays/Formulas.h"
#include "tools/import/families/Activation.h"
#include "tools/import/families/LanguageModel.h"
#include "tools/import/families/Rotary.h"
#include "tools/import/families/SparseMlp.h"

#include <cmath>

using namespace mlir;
using namespace oslo;

namespace {

/// The products that a key of the config can give a bias.
enum class Biases : uint8_t { None, All, Attention, QueryKeyValue };

/// Where `sliding_window` applies: nowhere, everywhere, everywhere if
/// `use_sliding_window` says so, or then in some layers.
enum class SlidingWindows : uint8_t { None, All, Switched, ByLayer };

/// What sets the members of the family apart, beside the values of their keys.
struct Variant {
  int64_t vocabulary = 32000, width = 4096, layers = 32, heads = 32;
  int64_t inner, maxPositions;
  /// If absent, one for each query head.
  std::optional<int64_t> keyHeads = std::nullopt;
  double epsilon = 1e-6, theta = 1e4;
  SlidingWindows windows = SlidingWindows::None;
  int64_t window = 4096;
  Biases biases = Biases::None;
  /// Whether queries and keys have a norm over each head.
  bool normalizesHeads = false;
  std::optional<SparseMlp::Family> sparse = std::nullopt;
};

constexpr Variant kLlama{
    .inner = 11008, .maxPositions = 2048, .biases = Biases::All};
constexpr Variant kMistral{.inner = 14336,
                           .maxPositions = 131072,
                           .keyHeads = 8,
                           .windows = SlidingWindows::All};
constexpr Variant kMixtral{.inner = 14336,
                           .maxPositions = 131072,
                           .keyHeads = 8,
                           .epsilon = 1e-5,
                           .theta = 1e6,
                           .windows = SlidingWindows::All,
                           .window = 0,
                           .sparse = SparseMlp::Family::Mixtral};
constexpr Variant kQwen2Moe{.vocabulary = 151936,
                            .width = 2048,
                            .layers = 24,
                            .heads = 16,
                            .inner = 5632,
                            .maxPositions = 32768,
                            .keyHeads = 16,
                            .windows = SlidingWindows::ByLayer,
                            .biases = Biases::QueryKeyValue,
                            .sparse = SparseMlp::Family::Qwen2};
constexpr Variant kQwen3Moe{.vocabulary = 151936,
                            .width = 2048,
                            .layers = 24,
                            .inner = 6144,
                            .maxPositions = 32768,
                            .keyHeads = 4,
                            .windows = SlidingWindows::Switched,
                            .biases = Biases::Attention,
                            .normalizesHeads = true,
                            .sparse = SparseMlp::Family::Qwen3};

/// The keys and defaults are those of each variant's config in transformers.
/// Weights are stored as [out, in].
class Llama {
public:
  Llama(Config &config, const StepShape &shape, const Variant &variant);
  void build(ModelOp model) const;

private:
  void readHeads(Config &config, const Variant &variant);
  void readWindows(Config &config, const Variant &variant);
  void readBiases(Config &config, Biases biases);
  Value buildAttention(LanguageModelBuilder &b, const std::string &path,
                       Value input, const RotaryTables &tables,
                       int64_t window) const;
  /// `names` starts those of its activations.
  Value buildMlp(LanguageModelBuilder &b, const std::string &path, Value input,
                 int64_t extent, const std::string &names) const;
  Value buildExperts(LanguageModelBuilder &b, const std::string &layer,
                     Value input) const;

  StepShape shape;
  int64_t vocabulary, maxPositions, sequence, width, layers, inner;
  /// Each of `keyHeads` serves `group` query heads.
  int64_t keyHeads, group, depth;
  /// For each layer; 0 stands for none.
  std::vector<int64_t> windows;
  std::optional<int64_t> padding;
  std::optional<SparseMlp> sparse;
  Activation activation;
  RotaryConfig rotary;
  double attentionDropout, epsilon, deviation;
  /// The first two are of attention.
  bool inputBias = false, outputBias = false, mlpBias = false;
  bool normalizesHeads, tied;
};

} // namespace

void Llama::readWindows(Config &config, const Variant &variant) {
  windows.assign(layers, 0);
  if (variant.windows == SlidingWindows::None)
    return;
  if (variant.windows == SlidingWindows::All && config.isTruthy("layer_types"))
    config.decline("layer_types", "all layers must be alike");
  if (variant.windows != SlidingWindows::All &&
      !config.getFlag("use_sliding_window", false))
    return;
  // Null stands for no window.
  int64_t ifNoValue = config.contains("sliding_window") ? 0 : variant.window;
  windows.assign(layers, config.getSize("sliding_window", ifNoValue));
  if (variant.windows != SlidingWindows::ByLayer)
    return;

  int64_t end =
      config.getInteger("max_window_layers", 0, INT32_MAX).value_or(28);
  std::vector<std::string> types = config.getStrings("layer_types");
  if (!types.empty() && std::ssize(types) != layers)
    return config.refuse("layer_types",
                         "must name all " + Twine(layers) + " layers");
  for (int64_t layer = 0; layer < layers; ++layer)
    if (types.empty() ? layer % 2 != 0 || layer >= end
                      : types[layer] != "sliding_attention")
      windows[layer] = 0;
}

void Llama::readBiases(Config &config, Biases biases) {
  if (biases == Biases::QueryKeyValue)
    inputBias = config.getFlag("qkv_bias", true);
  else if (biases != Biases::None)
    inputBias = outputBias = config.getFlag("attention_bias", false);
  mlpBias = biases == Biases::All && config.getFlag("mlp_bias", false);
}

void Llama::readHeads(Config &config, const Variant &variant) {
  int64_t heads = config.getSize("num_attention_heads", variant.heads);
  int64_t ifNoValue = config.contains("num_key_value_heads")
                          ? heads
                          : variant.keyHeads.value_or(heads);
  keyHeads = config.getSize("num_key_value_heads", ifNoValue);
  group = heads / keyHeads;
  depth = config.getSize("head_dim", width / heads);
  if (width % heads != 0 && !(variant.sparse && config.isTruthy("head_dim")))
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
    : shape(shape), normalizesHeads(variant.normalizesHeads) {
  vocabulary = config.getSize("vocab_size", variant.vocabulary);
  width = config.getSize("hidden_size", variant.width);
  layers = readLayerCount(config, "num_hidden_layers", variant.layers);
  inner = config.getSize("intermediate_size", variant.inner);
  readHeads(config, variant);
  readWindows(config, variant);
  activation = readActivation(config, "hidden_act", "silu");
  attentionDropout = config.getFraction("attention_dropout", 0);
  epsilon = config.getPositive("rms_norm_eps", variant.epsilon);
  deviation = config.getPositive("initializer_range", 0.02);
  readBiases(config, variant.biases);
  if (variant.sparse)
    sparse.emplace(config, *variant.sparse, inner, activation, deviation);
  tied = config.getFlag("tie_word_embeddings", false);

  // A negative one counts from the end, as in torch.nn.Embedding.
  padding = config.getInteger("pad_token_id", -vocabulary, vocabulary - 1);
  if (padding && *padding < 0)
    *padding += vocabulary;

  maxPositions =
      config.getSize("max_position_embeddings", variant.maxPositions);
  sequence = shape.getSequence(maxPositions);
  rotary =
      RotaryConfig::read(config, depth, maxPositions, sequence, variant.theta);
  checkSequence(config, "max_position_embeddings",
                rotary.stretches ? sequence : maxPositions, sequence);
}

Value Llama::buildAttention(LanguageModelBuilder &b, const std::string &path,
                            Value input, const RotaryTables &tables,
                            int64_t window) const {
  auto project = [&](StringRef name, StringRef indices,
                     ArrayRef<int64_t> heads) {
    return b.project(path + name, input,
                     {indices, {heads, {width}}, deviation, inputBias});
  };
  auto rotate = [&](StringRef norm, Value heads) {
    if (normalizesHeads)
      heads = b.normalize(path + norm, NormKind::Rms, heads, epsilon);
    return tables.rotate(b, heads);
  };
  Value query = rotate(".q_norm", project(".q_proj", "bsd,hged->bshge",
                                          {keyHeads, group, depth}));
  b.name("attention.q_proj", input, query);
  Value key =
      rotate(".k_norm", project(".k_proj", "bsd,hed->bshe", {keyHeads, depth}));
  b.name("attention.k_proj", input, key);
  Value value = project(".v_proj", "bsd,hed->bshe", {keyHeads, depth});
  b.name("attention.v_proj", input, value);
  Value context = b.attend(query, key, value, 1 / std::sqrt(depth),
                           attentionDropout, window);
  b.name("attention.context", value, context);
  Value output = b.project(path + ".o_proj", context,
                           {"bshge,dhge->bsd",
                            {{width}, {keyHeads, group, depth}},
                            deviation,
                            outputBias});
  return b.name("attention.o_proj", context, output);
}

Value Llama::buildMlp(LanguageModelBuilder &b, const std::string &path,
                      Value input, int64_t extent,
                      const std::string &names) const {
  auto widen = [&](StringRef name) {
    return b.project(path + name, input,
                     {"bsd,fd->bsf", {{extent}, {width}}, deviation, mlpBias});
  };
  Value gate = b.name(names + ".gate", input, widen(".gate_proj"));
  Value up = b.name(names + ".up", input, widen(".up_proj"));
  Value gated = b.map(
      {gate, up}, [&](ScalarBuilder &s) { return activation(s[0]) * s[1]; });
  b.name(names + ".activation", up, gated);
  Value down =
      b.project(path + ".down_proj", gated,
                {"bsf,df->bsd", {{width}, {extent}}, deviation, mlpBias});
  return b.name(names + ".down", gated, down);
}

Value Llama::buildExperts(LanguageModelBuilder &b, const std::string &layer,
                          Value input) const {
  Value routed = sparse->build(b, layer, input);
  if (sparse->getSharedInner() == 0)
    return routed;
  std::string path = layer + ".mlp.shared_expert";
  Value shared =
      buildMlp(b, path, input, sparse->getSharedInner(), "mlp.shared");
  Value gate = b.project(path + "_gate", input,
                         {"bsd,d->bs", {{}, {width}}, deviation, false});
  return b.map("bsd,bsd,bs->bsd", {routed, shared, gate}, [](ScalarBuilder &s) {
    return s[0] + s[1] * formula::sigmoid(s[2]);
  });
}

void Llama::build(ModelOp model) const {
  LanguageModelBuilder b(model, shape, sequence, maxPositions, vocabulary,
                         "model.");
  RotaryTables tables(b, rotary, b.getPositions());
  Value hidden =
      b.embedTokens("model.embed_tokens", width, deviation, tied, padding);
  auto normalize = [&](const Twine &path, StringRef name) {
    return b.name(name, hidden,
                  b.normalize(path, NormKind::Rms, hidden, epsilon));
  };
  for (int64_t layer = 0; layer < layers; ++layer) {
    std::string path = "model.layers." + std::to_string(layer);
    Value normal = normalize(path + ".input_layernorm", "attention.norm");
    hidden = b.add(hidden, buildAttention(b, path + ".self_attn", normal,
                                          tables, windows[layer]));
    normal = normalize(path + ".post_attention_layernorm", "mlp.norm");
    hidden =
        b.add(hidden, sparse && sparse->isUsedIn(layer)
                          ? buildExperts(b, path, normal)
                          : buildMlp(b, path + ".mlp", normal, inner, "mlp"));
  }
  b.predictNextTokens(normalize("model.norm", "head.norm"), deviation);
  if (sparse)
    sparse->addLoss(model);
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

llvm::Error oslo::importMixtral(Config &config, const StepShape &shape,
                                ModelOp model) {
  return importVariant(config, shape, model, kMixtral);
}

llvm::Error oslo::importQwen2Moe(Config &config, const StepShape &shape,
                                 ModelOp model) {
  return importVariant(config, shape, model, kQwen2Moe);
}

llvm::Error oslo::importQwen3Moe(Config &config, const StepShape &shape,
                                 ModelOp model) {
  return importVariant(config, shape, model, kQwen3Moe);
}
