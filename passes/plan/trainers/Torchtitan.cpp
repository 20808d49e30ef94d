//===- Torchtitan.cpp - torchtitan's limits and recipe --------------------===//
//
// Read from torchtitan 0.4.0, whose settings are a Python function: config/,
// distributed/, and the flavors of models/llama3 and models/qwen3.
//
//===----------------------------------------------------------------------===//

#include "passes/plan/trainers/TorchTrainer.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace oslo;
using llvm::formatv;

namespace {
class Torchtitan : public TorchTrainer {
public:
  explicit Torchtitan(ModelOp step);

  llvm::Error checkModel() const override;
  // FSDP stores f32 weights, gradients and moments. Where it does not reshard,
  // it also holds whole weights and whole f32 gradients.
  Space getStateBytes(const Layout &layout, Offload, int64_t elements,
                      int64_t replicas) const override {
    return {16 * elements / (layout.zero > 0 ? replicas : 1) +
            (reshards(layout) ? 0 : (width + 4) * elements)};
  }
  // PyTorch's pipelines may have a buffer for each tensor that a step receives.
  int64_t getFixedBytes(const Layout &layout) const override {
    MeshAttr mesh = layout.mesh;
    int64_t edge = width * decoder->width * countTokens(layout) /
                   (layout.sequenceParallel ? mesh.getTp() : 1);
    return TorchTrainer::getFixedBytes(layout) +
           (mesh.getPp() > 1 ? 2 * layout.chunks * mesh.getMb() * edge : 0);
  }
  Settings write(const Problem &problem, const Plan &plan) const override;

private:
  static bool reshards(const Layout &layout) {
    return layout.zero != 1 && layout.mesh.getPp() == 1;
  }
  // FSDP copies a whole layer in and out of each collective, and at ZeRO 3
  // Oslo has about half of that already.
  int64_t getWorkingBytes(const Layout &layout) const override {
    return layout.zero == 3 ? 8 : 12;
  }
  bool isQwen() const { return decoder->normalizesHeads; }

  std::string writeImports(const Layout &layout, bool recomputes) const;
  std::string writeParallelism(const Plan &plan) const;
  std::string writePipeline(const Plan &plan) const;
  std::string writeModel() const;
};
} // namespace

Torchtitan::Torchtitan(ModelOp step) : TorchTrainer(step) {
  name = "torchtitan";
  title = "torchtitan";
  version = "0.4.0";
  lossPieces = 8;
  // A product keeps its gathered input, and the values keep all of the fused
  // projection alive.
  saved = {.split = 1,
           .whole = 1,
           .queries = 2,
           .keysAndValues = 3,
           .headNorms = 1,
           .gated = 4,
           .logitBytes = 6,
           .transientLogitBytes = 8};
  if (!decoder)
    return;
  stepRules.push_back(
      {[](const Layout &layout) {
         return layout.schedule == Schedule::Interleaved
                    ? layout.chunks > 1
                    : layout.schedule == Schedule::OneFOneB ||
                          layout.schedule == Schedule::GPipe;
       },
       "has the schedules gpipe, 1f1b, and interleaved with 2 or more chunks, "
       "and its zero-bubble ones are not Oslo's; pin one of those, or drop "
       "schedule"});
  addDecoderRules();
  axisRules.push_back(
      {[](const Layout &layout) {
         return layout.mesh.getCp() == 1 ||
                layout.contextMode == ContextMode::Heads;
       },
       "has no ring for attention; pin cp_mode=heads, or drop cp_mode"});
  axisRules.push_back(
      {[this](const Layout &layout) {
         return decoder->experts == 0 || layout.mesh.getTp() == 1;
       },
       "does not split an expert over tp; pin tp=1, or use --for megatron"});
  axisRules.push_back({[this](const Layout &layout) {
                         return decoder->vocabulary % layout.mesh.getTp() == 0;
                       },
                       formatv("pads no vocabulary, so tp must divide its {0} "
                               "tokens; change tp, or --set vocab_size",
                               decoder->vocabulary)});
  axisRules.push_back(
      {[this](const Layout &layout) {
         return !decoder->isTied || layout.mesh.getPp() == 1;
       },
       "cannot tie the embedding and the head across stages; pin pp=1, or "
       "--set tie_word_embeddings=false"});
  stepRules.push_back(
      {[this](const Layout &layout) {
         return countTokens(layout) % lossPieces == 0;
       },
       "takes the loss in 8 pieces, so 8 must divide microbatch * seq / cp; "
       "change --seq or the pins"});
  stepRules.push_back(
      {[](const Layout &layout) {
         return layout.schedule != Schedule::OneFOneB ||
                layout.mesh.getMb() >= layout.mesh.getPp();
       },
       "needs a micro-batch for each stage under 1f1b; raise --batch, or lower "
       "pp or microbatch"});
  stepRules.push_back(
      {[](const Layout &layout) {
         MeshAttr mesh = layout.mesh;
         if (layout.zero == 0)
           return mesh.getCp() == 1 && mesh.getSize(Axis::Expert) == 1;
         return layout.zero == 1 || (layout.zero == 3 && mesh.getPp() == 1);
       },
       "has zero=1; zero=3 without pp; and zero=0 without cp and ep; pin one "
       "of those, or drop zero"});
  stepRules.push_back(
      {[](const Layout &layout) { return layout.order.isUsual(layout.mesh); },
       "has the order pp/dp/ep/cp/tp alone; drop order"});
}

llvm::Error Torchtitan::checkModel() const {
  if (llvm::Error error = checkDecoder())
    return error;
  const Decoder &model = *decoder;
  auto lacks = [&](const Twine &what) {
    return refuse("builds Llama 3 and Qwen3 at any size, which have no " +
                  what + "; use --for megatron or --for deepspeed");
  };
  if (model.isGpt2())
    return lacks("learned positions");
  if (model.inputBias || model.outputBias || model.mlpBias)
    return lacks("biases");
  if (model.activation != "silu" && model.activation != "swish")
    return lacks("activation " + model.activation);
  if (model.window != 0)
    return lacks("sliding window");
  if (model.attentionDropout > 0)
    return lacks("dropout");
  if (model.rotary.type != "default" &&
      (model.rotary.type != "llama3" || isQwen()))
    return lacks("such rope_scaling");
  if (!isQwen() && model.heads * model.depth != model.width)
    return lacks("such head_dim");
  if (model.experts > 0 && (!isQwen() || model.hasDenseLayers() ||
                            !model.renormalizes || model.isTied))
    return lacks("experts but those of qwen3_moe, in every layer, with "
                 "norm_topk_prob and an untied head");
  if (!type.isBF16())
    return refuse("computes in bf16; drop --dtype");
  return llvm::Error::success();
}

std::string Torchtitan::writeImports(const Layout &layout,
                                     bool recomputes) const {
  bool hasContext = layout.mesh.getCp() > 1;
  std::string text =
      "from torchtitan.config import TrainingConfig\n"
      "from torchtitan.config.parallelism import ParallelismConfig\n";
  if (hasContext)
    text += "from torchtitan.config.transform import ContextParallelTransform\n"
            "from torchtitan.config.transform import apply_transforms\n";
  if (recomputes)
    text += "from torchtitan.distributed.activation_remat import "
            "FullActivationRematConfig\n";
  text += formatv("from torchtitan.models.common import {0}, RMSNorm\n",
                  isQwen() ? "CosSinRoPE" : "ComplexRoPE");
  if (hasContext)
    text += "from torchtitan.models.common.attention import "
            "VarlenInnerAttention\n"
            "from torchtitan.models.common.attention import cp_attention\n";
  return text +
         formatv("from torchtitan.models.{0} import flavors\n"
                 "from torchtitan_recipes.models.{0} import {0}_{1}\n\n\n"
                 "def planned():\n"
                 "    config = {0}_{1}()  # for its data, tokenizer and "
                 "optimizer\n",
                 isQwen() ? "qwen3" : "llama3", isQwen() ? "14b" : "8b")
             .str();
}

/// One line for each keyword of a call.
template <typename Value>
static std::string spellKeyword(StringRef key, const Value &value) {
  return formatv("        {0}={1},\n", key, value);
}

std::string Torchtitan::writePipeline(const Plan &plan) const {
  const Layout &layout = plan.layout;
  StringRef schedule = layout.schedule == Schedule::GPipe ? "GPipe"
                       : layout.chunks > 1                ? "Interleaved1F1B"
                                                          : "1F1B";
  return spellKeyword("pipeline_parallel_degree", layout.mesh.getPp()) +
         spellKeyword("pipeline_parallel_schedule",
                      '"' + schedule.str() + '"') +
         spellKeyword("num_pp_microbatches", layout.mesh.getMb()) +
         spellKeyword("pipeline_parallel_module_fqns_per_model_part", "parts");
}

std::string Torchtitan::writeParallelism(const Plan &plan) const {
  const Layout &layout = plan.layout;
  MeshAttr mesh = layout.mesh;
  std::string text;
  if (mesh.getPp() > 1) {
    text = "    sizes = [";
    Cuts cuts = findCuts(layout.getShape(), plan.placements);
    for (int64_t part = 0; part + 1 < std::ssize(cuts); ++part) {
      constexpr int64_t kPerLine = 16;
      Span inside = getLayersIn(getSpan(cuts, part));
      text += part == 0 ? "" : part % kPerLine ? ", " : ",\n             ";
      text += std::to_string(inside.end - inside.begin);
    }
    text +=
        formatv("]\n"
                "    layers = (f\"layers.{{index}\" for index in range({0}))\n"
                "    parts = [[next(layers) for _ in range(size)] for size "
                "in sizes]\n"
                "    parts[0].insert(0, \"tok_embeddings\")\n"
                "    parts[-1] += [\"norm\", \"lm_head\"]\n",
                layers.size());
  }
  int64_t dp = mesh.getSize(kDataAxes);
  text += "    config.parallelism = parallelism = ParallelismConfig(\n";
  if (layout.zero == 0 && dp > 1)
    text += spellKeyword("data_parallel_replicate_degree", dp);
  text += spellKeyword("data_parallel_shard_degree", layout.zero > 0 ? dp : 1) +
          spellKeyword("fsdp_reshard_after_forward",
                       reshards(layout) ? "\"always\"" : "\"never\"");
  if (!reshards(layout))
    text += spellKeyword("fsdp_defer_gradient_reduction", "True");
  text += spellKeyword("tensor_parallel_degree", mesh.getTp());
  if (mesh.getTp() > 1)
    text += spellKeyword("enable_sequence_parallel",
                         layout.sequenceParallel ? "True" : "False");
  if (mesh.getCp() > 1)
    text += spellKeyword("context_parallel_degree", mesh.getCp());
  if (decoder->experts > 0)
    text += spellKeyword("expert_parallel_degree", mesh.getSize(Axis::Expert));
  return text + (mesh.getPp() > 1 ? writePipeline(plan) : "") + "    )\n";
}

// A flavor gives the embedding and the head, whose sizes are then set.
std::string Torchtitan::writeModel() const {
  const Decoder &model = *decoder;
  const Decoder::Rotary &rotary = model.rotary;
  bool isSparse = model.experts > 0;
  StringRef flavor = isSparse        ? "30B-A3B"
                     : !model.isTied ? "8B"
                     : isQwen()      ? "0.6B"
                                     : "1B";
  std::string text = formatv(
      R"(    model = flavors.build_model_config("{0}", parallelism=parallelism)
    model.max_context_length = {1}
    model.dim = model.norm.normalized_shape = {2}
    model.tok_embeddings.embedding_dim = model.lm_head.in_features = {2}
    model.tok_embeddings.num_embeddings = model.lm_head.out_features = {3}
    model.vocab_size = config.loss.loss_fn.global_vocab_size = {3}
    rope = {4}.Config(
        dim={5}, max_context_length={1}, theta={6},
)",
      flavor, model.sequence, model.width, model.vocabulary,
      isQwen() ? "CosSinRoPE" : "ComplexRoPE", model.depth,
      spellNumber(rotary.theta));
  if (rotary.type == "llama3")
    text += formatv("        scaling=\"llama\", scaling_factor={0}, "
                    "low_freq_factor={1},\n        high_freq_factor={2}, "
                    "original_max_position_embeddings={3},\n",
                    spellNumber(rotary.factor), spellNumber(rotary.low),
                    spellNumber(rotary.high), rotary.trainedPositions);
  text += formatv("    )\n    model.layers = flavors._build_{0}_layers(\n"
                  "        n_layers={1}, dim={2}, n_heads={3}, n_kv_heads={4},",
                  isSparse   ? "qwen3_moe"
                  : isQwen() ? "qwen3"
                             : "llama3",
                  layers.size(), model.width, model.heads, model.keyHeads);
  text += isQwen() ? formatv(" head_dim={0},\n", model.depth).str() : "\n";
  if (isSparse)
    text += formatv("        moe_hidden_dim={0}, num_experts={1}, top_k={2},\n",
                    model.expertInner, model.experts, model.chosen)
                .str() +
            spellKeyword("enable_ep", "parallelism.expert_parallel_degree > 1");
  else
    text += spellKeyword("hidden_dim", model.inner);
  return text + formatv(R"(        rope=rope, attn_backend="varlen",
        enable_sp=parallelism.enable_sequence_parallel,
    )
    for _, norm, _, _ in model.traverse(RMSNorm.Config):
        norm.eps = {0}
    config.model = model
)",
                        spellNumber(model.epsilon))
                    .str();
}

Settings Torchtitan::write(const Problem &problem, const Plan &plan) const {
  const Layout &layout = plan.layout;
  int64_t sequence = decoder->sequence;
  bool recomputes = findRecomputation(plan)->layers > 0;
  std::string text =
      writeImports(layout, recomputes) + writeParallelism(plan) +
      "    config.training = TrainingConfig(\n" +
      spellKeyword("max_context_length", sequence) +
      spellKeyword(
          "num_tokens_per_microbatch_per_dp_rank",
          formatv("{0} * {1}", layout.mesh.getMicrobatch(), sequence).str()) +
      spellKeyword("num_tokens_per_train_step",
                   formatv("{0} * {1}", batch, sequence).str()) +
      spellKeyword("disable_cuda_graphs", "True") + "    )\n" +
      "    config.dataloader.max_num_documents = None\n"
      "    config.activation_remat = " +
      (recomputes ? "FullActivationRematConfig()\n" : "None\n") + writeModel();
  text += layout.mesh.getCp() == 1
              ? "    return config\n"
              : "    heads = {VarlenInnerAttention: "
                "cp_attention.UlyssesVarlenInnerAttention}\n"
                "    transform = "
                "ContextParallelTransform(inner_attention_map=heads)\n"
                "    return apply_transforms(config, [transform])\n";
  Settings settings{
      "oslo_recipe.py",
      "python",
      text,
      "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True \\\n" +
          spellTorchrun(problem.request.cluster) +
          " \\\n  -m torchtitan.train --module oslo_recipe --config planned",
      {"Set config.hf_assets_path to your tokenizer, and config.dataloader, "
       "config.optim and the number of steps as you need."}};
  if (decoder->experts > 0)
    settings.notes.emplace_back("Its routers have torchtitan's own balance "
                                "loss, whatever the config says.");
  return settings;
}

std::unique_ptr<TorchTrainer> oslo::describeTorchtitan(ModelOp step) {
  return std::make_unique<Torchtitan>(step);
}
