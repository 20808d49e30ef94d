//===- Decoder.cpp - A language model as trainers describe it -------------===//

#include "passes/plan/trainers/Decoder.h"

#include "dialects/oslo/Files.h"
#include "dialects/oslo/Segment.h"

#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace oslo;
namespace json = llvm::json;

namespace {
/// With the defaults of its config in transformers.
struct DecoderFamily {
  StringRef type;
  double epsilon, theta;
  bool hasExperts;
};
} // namespace

static constexpr DecoderFamily kDecoderFamilies[] = {
    {"gpt2", 1e-5, 0, false},       {"llama", 1e-6, 1e4, false},
    {"mistral", 1e-6, 1e4, false},  {"mixtral", 1e-5, 1e6, true},
    {"qwen2", 1e-6, 1e4, false},    {"qwen3", 1e-6, 1e4, false},
    {"qwen2_moe", 1e-6, 1e4, true}, {"qwen3_moe", 1e-6, 1e4, true}};

json::Object oslo::readConfigOf(ModelOp step) {
  std::optional<json::Value> config = llvm::expectedToOptional(
      json::parse(getFile(step->getParentOfType<ModuleOp>(), kConfigFile)));
  return config && config->getAsObject() ? std::move(*config->getAsObject())
                                         : json::Object();
}

static void readRotary(Decoder::Rotary &rotary, const json::Object &config,
                       double theta) {
  const json::Object *section = config.getObject("rope_scaling");
  if (!section || section->empty())
    section = config.getObject("rope_parameters");
  const json::Object &keys = section ? *section : config;
  auto get = [&](StringRef key, double usual) {
    return keys.getNumber(key).value_or(config.getNumber(key).value_or(usual));
  };
  rotary = {keys.getString("rope_type")
                .value_or(keys.getString("type").value_or("default"))
                .str(),
            get("rope_theta", theta),
            get("factor", 1),
            get("low_freq_factor", 1),
            get("high_freq_factor", 4),
            int64_t(get("original_max_position_embeddings",
                        get("max_position_embeddings", 0)))};
}

static void readConstants(Decoder &decoder, const json::Object &config,
                          const DecoderFamily &family) {
  auto get = [&](StringRef key, double usual) {
    return config.getNumber(key).value_or(usual);
  };
  if (decoder.isGpt2()) {
    decoder.activation =
        config.getString("activation_function").value_or("gelu_new");
    decoder.epsilon = get("layer_norm_epsilon", family.epsilon);
    decoder.attentionDropout = get("attn_pdrop", 0.1);
    decoder.hiddenDropout = get("resid_pdrop", 0.1);
    decoder.embeddingDropout = get("embd_pdrop", 0.1);
    return;
  }
  decoder.activation = config.getString("hidden_act").value_or("silu");
  decoder.epsilon = get("rms_norm_eps", family.epsilon);
  decoder.attentionDropout = get("attention_dropout", 0);
  readRotary(decoder.rotary, config, family.theta);
  bool isMixtral = family.type == "mixtral";
  decoder.renormalizes =
      isMixtral || config.getBoolean("norm_topk_prob") == true;
  decoder.jitter = isMixtral ? get("router_jitter_noise", 0) : 0;
  if (config.getBoolean("output_router_logits") == true)
    decoder.balance = get("router_aux_loss_coef", 0.001);
}

/// Returns the dimension that tensor parallelism splits, if `weight` stands for
/// those that are split with it.
static std::optional<int64_t> readWeight(Decoder &decoder, ParameterOp weight) {
  StringRef name = weight.getName();
  ArrayRef<int64_t> shape = weight.getType().getShape();
  auto is = [&](auto... ends) { return (name.ends_with(ends) || ...); };
  decoder.inputBias |= is("q_proj.bias", "c_attn.bias");
  decoder.outputBias |= is("o_proj.bias", "attn.c_proj.bias");
  decoder.mlpBias |= is("down_proj.bias", "mlp.c_proj.bias");
  decoder.normalizesHeads |= is("q_norm.weight");
  decoder.isTied &= !is("lm_head.weight");
  if (is("wpe.weight"))
    decoder.positions = shape.front();
  if (is("embed_tokens.weight", "wte.weight", "lm_head.weight")) {
    std::tie(decoder.vocabulary, decoder.width) =
        std::pair(shape.front(), shape.back());
    return 0;
  }
  if (is("o_proj.weight", "attn.c_proj.weight"))
    return decoder.isGpt2() ? 0 : 1;
  if (!is("down_proj.weight", "w2.weight", "mlp.c_proj.weight"))
    return std::nullopt;
  int64_t dim = decoder.isGpt2() ? 0 : std::ssize(shape) - 1;
  if (name.contains(".shared_expert.")) {
    decoder.sharedInner = shape[dim];
  } else {
    decoder.isSparse.push_back(name.contains(".experts."));
    (decoder.isSparse.back() ? decoder.expertInner : decoder.inner) =
        shape[dim];
  }
  return dim;
}

static void readWeights(Decoder &decoder, ModelOp step) {
  DenseSet<Operation *> seen;
  DenseSet<Attribute> segments;
  for (CallOp call : step.getOps<CallOp>()) {
    // The calls of one segment are split alike.
    bool isFirst = segments.insert(call.getCalleeAttr()).second;
    for (Value operand : call.getInputs())
      if (auto weight = operand.getDefiningOp<ParameterOp>();
          weight && seen.insert(weight).second)
        if (std::optional<int64_t> dim = readWeight(decoder, weight);
            dim && isFirst)
          decoder.splits.push_back(
              ParameterDimAttr::get(step.getContext(), weight.getName(), *dim));
  }
}

static void readOps(Decoder &decoder, ModuleOp module) {
  SmallVector<int64_t> windows;
  module.walk([&](AttentionOp op) {
    ArrayRef<int64_t> query = getTensorType(op.getQuery()).getShape();
    decoder.sequence = query[1];
    decoder.keyHeads = query[2];
    decoder.heads = query[2] * (query.size() == 5 ? query[3] : 1);
    decoder.depth = query.back();
    auto window = int64_t(op.getWindow());
    windows.push_back(window < decoder.sequence ? window : 0);
  });
  if (!windows.empty() && llvm::all_equal(windows))
    decoder.window = windows.front();
  module.walk([&](RouteOp op) {
    decoder.experts = int64_t(op.getExperts());
    decoder.chosen = getTensorType(op.getChoices()).getShape().back();
  });
}

llvm::Expected<Decoder> Decoder::read(ModelOp step) {
  auto module = step->getParentOfType<ModuleOp>();
  json::Object config = readConfigOf(step);
  Decoder decoder;
  decoder.family = config.getString("model_type").value_or("");
  auto fail = [](const Twine &found) {
    return llvm::createStringError(
        "builds causal language models from a config.json of the families " +
        llvm::join(llvm::map_range(kDecoderFamilies,
                                   std::mem_fn(&DecoderFamily::type)),
                   ", ") +
        ", but this " + found);
  };
  const DecoderFamily *family =
      llvm::find_if(kDecoderFamilies, [&](const DecoderFamily &known) {
        return known.type == decoder.family;
      });
  if (family == std::end(kDecoderFamilies))
    return fail(config.empty() ? "model has no config"
                               : "is '" + decoder.family + "'");
  if (const json::Array *classes = config.getArray("architectures"))
    for (const json::Value &value : *classes)
      if (StringRef name = value.getAsString().value_or("");
          !name.ends_with("ForCausalLM") && name != "GPT2LMHeadModel")
        return fail("is a " + name);
  if (config.getBoolean("scale_attn_weights") == false ||
      config.getBoolean("scale_attn_by_inverse_layer_idx") == true)
    return fail("one scales attention in its own way");

  readConstants(decoder, config, *family);
  readWeights(decoder, step);
  readOps(decoder, module);
  if (decoder.experts > 0 && !family->hasExperts)
    return fail("one was given experts");
  if (module.walk([](DropOverflowOp) { return WalkResult::interrupt(); })
          .wasInterrupted())
    return fail("one has a capacity for its experts");
  if (decoder.heads == 0 || decoder.vocabulary == 0 || decoder.isSparse.empty())
    return fail("one lacks their weights or their attention");
  return decoder;
}
