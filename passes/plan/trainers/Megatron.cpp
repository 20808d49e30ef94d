//===- Megatron.cpp - Megatron-LM's limits and flags ----------------------===//
//
// Read from megatron-core 0.21.0: megatron/training/arguments.py, and in
// megatron/core, transformer_config.py, schedules.py and recompute.py.
//
//===----------------------------------------------------------------------===//

#include "passes/plan/trainers/TorchTrainer.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace oslo;
using llvm::formatv;

namespace {
/// A shell array of flags, in lines of at most 78 columns.
class FlagArray {
public:
  explicit FlagArray(StringRef name) : text((name + "=(\n ").str()) {}

  void add(StringRef flag) {
    constexpr size_t kColumns = 78;
    if (text.back() != ' ' &&
        text.size() - text.rfind('\n') + flag.size() + 2 > kColumns)
      text += "\n ";
    text += " --" + flag.str();
  }
  template <typename Value> void add(StringRef flag, const Value &value) {
    add(formatv("{0} {1}", flag, value).str());
  }
  void addIf(bool isWanted, StringRef flag) {
    if (isWanted)
      add(flag);
  }
  std::string close() const { return text + "\n)\n"; }

private:
  std::string text;
};

class Megatron : public TorchTrainer {
public:
  explicit Megatron(ModelOp step);

  llvm::Error checkModel() const override;
  Space getStateBytes(const Layout &layout, Offload, int64_t elements,
                      int64_t replicas) const override {
    // Weights and f32 gradients; and a master copy with two moments.
    int64_t whole = (layout.zero < 3 ? width : 0) + (layout.zero < 2 ? 4 : 0);
    int64_t shared = 12 + (layout.zero < 2 ? 0 : width + 4);
    return {whole * elements +
            shared * elements / (layout.zero > 0 ? replicas : 1)};
  }
  Settings write(const Problem &problem, const Plan &plan) const override;

private:
  int64_t getWorkingBytes(const Layout &layout) const override {
    return layout.zero >= 2 ? 8 : 0;
  }

  std::string writeModel() const;
  void addExperts(FlagArray &flags) const;
  std::string writeLayout(const Plan &plan, const Pins &pins) const;
  std::string spellStages(const Cuts &cuts) const;
};
} // namespace

static bool isUnfused(const Pins &pins) {
  return pins.unfusedAttention.value_or(false);
}

Megatron::Megatron(ModelOp step) : TorchTrainer(step) {
  name = "megatron";
  title = "Megatron-LM";
  version = "0.21.0";
  countsLayers = hasUnfusedAttention = regathers = true;
  // Transformer Engine keeps the input and the result of a norm, and the loss
  // keeps its softmax in f32.
  saved = {.split = 2,
           .queries = 1,
           .keysAndValues = 2,
           .headNorms = 1,
           .gated = 3,
           .plain = 2,
           .logitBytes = 4,
           .transientLogitBytes = 2};
  if (!decoder)
    return;
  stepRules.push_back(
      {[](const Layout &layout) {
         return layout.schedule == Schedule::OneFOneB ||
                (layout.schedule == Schedule::Interleaved && layout.chunks > 1);
       },
       "has the schedules 1f1b, and interleaved with 2 or more chunks; pin one "
       "of those, or drop schedule"});
  addDecoderRules();
  axisRules.push_back(
      {[this](const Layout &layout) {
         return decoder->experts == 0 || layout.mesh.getTp() == 1 ||
                layout.sequenceParallel;
       },
       "needs sequence parallelism where tp splits experts; drop sp=0"});
  axisRules.push_back(
      {[](const Layout &layout) { return layout.mesh.getCp() == 1; },
       "needs fused attention under cp; drop attention=unfused", isUnfused});
  axisRules.push_back(
      {[this](const Layout &layout) {
         return layout.mesh.getCp() == 1 || decoder->window == 0 ||
                layout.contextMode == ContextMode::Heads;
       },
       "has no ring for a sliding window; pin cp_mode=heads or cp=1"});
  stepRules.push_back(
      {[](const Layout &layout) {
         return layout.zero <= 1 ||
                layout.mesh.getActive(kStageAxes | axisBit(Axis::Pipeline)) ==
                    axisBit(Axis::Data);
       },
       "has zero=2 and zero=3 as its FSDP, over dp alone; pin zero=1, or tp, "
       "pp, cp and ep to 1"});
  stepRules.push_back(
      {[](const Layout &layout) {
         MeshAttr mesh = layout.mesh;
         return layout.order.isUsual(mesh) ||
                (mesh.getSize(Axis::Expert) == 1 &&
                 layout.order.getActive(mesh) ==
                     AxisOrder({Axis::Data, Axis::Pipeline}).getActive(mesh));
       },
       "has the orders pp/dp/ep/cp/tp, and dp/pp/cp/tp without ep; pin one of "
       "those, or drop order"});
}

llvm::Error Megatron::checkModel() const {
  if (llvm::Error error = checkDecoder())
    return error;
  const Decoder &model = *decoder;
  const Decoder::Rotary &rotary = model.rotary;
  auto lacks = [&](const Twine &what) {
    return refuse("has no flag for " + what +
                  "; change that with --set, or use --for deepspeed");
  };
  if (type.isF32())
    return refuse("computes in 16 bits; use --dtype bf16 or f16");
  StringRef activation = model.activation;
  if (model.isGpt2() ? !activation.starts_with("gelu")
                     : activation != "silu" && activation != "swish")
    return lacks("this family with the activation " + activation);
  if (model.outputBias != model.mlpBias || (model.mlpBias && !model.inputBias))
    return lacks(
        "biases on some products but those of queries, keys and values");
  if (model.hiddenDropout != model.embeddingDropout)
    return lacks("an embd_pdrop that differs from resid_pdrop");
  if (!model.window)
    return lacks("a sliding window that differs between these layers");
  if (model.chosen == 1 && model.renormalizes)
    return lacks("normalized gates with one expert for each token");
  if (model.isGpt2())
    return llvm::Error::success();
  if (rotary.theta != std::floor(rotary.theta))
    return lacks("a rope_theta that is no whole number");
  if (rotary.type != "default" &&
      std::tie(rotary.type, rotary.low, rotary.high, rotary.trainedPositions) !=
          std::tuple("llama3", 1, 4, 8192))
    return lacks("a rope_scaling but Llama 3.1's with any factor");
  return llvm::Error::success();
}

void Megatron::addExperts(FlagArray &flags) const {
  const Decoder &model = *decoder;
  flags.add("num-experts", model.experts);
  flags.add("moe-ffn-hidden-size", model.expertInner);
  flags.add("moe-router-topk", model.chosen);
  flags.addIf(!model.renormalizes, "moe-router-pre-softmax");
  flags.add("moe-router-dtype fp32");
  if (model.hasDenseLayers())
    flags.add("moe-layer-freq",
              "'[" +
                  llvm::join(llvm::map_range(model.isSparse,
                                             [](bool is) -> StringRef {
                                               return is ? "1" : "0";
                                             }),
                             ",") +
                  "]'");
  if (model.sharedInner > 0) {
    flags.add("moe-shared-expert-intermediate-size", model.sharedInner);
    flags.add("moe-shared-expert-gate");
  }
  if (model.jitter > 0)
    flags.add("moe-input-jitter-eps", spellNumber(model.jitter));
  flags.add("moe-router-load-balancing-type",
            model.balance > 0 ? "aux_loss" : "none");
  // Megatron sums over the layers and takes the mean over a token's choices;
  // transformers does the opposite.
  if (model.balance > 0)
    flags.add("moe-aux-loss-coeff",
              spellNumber(model.balance * double(model.chosen) /
                          double(llvm::count(model.isSparse, true))));
  flags.add("moe-token-dispatcher-type alltoall");
  flags.add("moe-permute-fusion");
}

std::string Megatron::writeModel() const {
  const Decoder &model = *decoder;
  FlagArray flags("model");
  flags.add("num-layers", layers.size());
  flags.add("hidden-size", model.width);
  flags.add("ffn-hidden-size", model.inner ? model.inner : model.expertInner);
  flags.add("num-attention-heads", model.heads);
  if (model.keyHeads != model.heads) {
    flags.add("group-query-attention");
    flags.add("num-query-groups", model.keyHeads);
  }
  flags.add("kv-channels", model.depth);
  flags.add("max-position-embeddings",
            std::max(model.positions, model.sequence));
  flags.add("norm-epsilon", spellNumber(model.epsilon));
  if (!model.isGpt2()) {
    flags.add("normalization RMSNorm");
    flags.add("swiglu");
    flags.add("position-embedding-type rope");
    flags.add("rotary-base", spellNumber(model.rotary.theta));
    if (model.rotary.type == "llama3") {
      flags.add("use-rope-scaling");
      flags.add("rope-scaling-factor", spellNumber(model.rotary.factor));
    }
  }
  // The fused GELU is the one with tanh.
  flags.addIf(model.activation == "gelu" || model.activation == "gelu_python",
              "no-bias-gelu-fusion");
  flags.addIf(!model.mlpBias, "disable-bias-linear");
  flags.addIf(!model.mlpBias && model.inputBias, "add-qkv-bias");
  flags.addIf(model.normalizesHeads, "qk-layernorm");
  flags.addIf(!model.isTied, "untie-embeddings-and-output-weights");
  if (model.window > 0)
    flags.add("window-size", formatv("{0},0", *model.window - 1).str());
  flags.add("attention-dropout", spellNumber(model.attentionDropout));
  flags.add("hidden-dropout", spellNumber(model.hiddenDropout));
  if (model.experts > 0)
    addExperts(flags);
  return flags.close();
}

/// As in "Et*3|(t*4|)*6t*5L".
std::string Megatron::spellStages(const Cuts &cuts) const {
  std::vector<std::string> parts;
  for (int64_t part = 0; part + 1 < std::ssize(cuts); ++part) {
    Span span = getSpan(cuts, part), inside = getLayersIn(span);
    size_t count = inside.end - inside.begin;
    parts.push_back(formatv("{0}{1}{2}", span.begin == 0 ? "E" : "",
                            count > 1 ? "t*" + std::to_string(count)
                                      : std::string(count, 't'),
                            span.end == calls ? "L" : "|"));
  }
  std::string text;
  for (ArrayRef<std::string> rest = parts; !rest.empty();) {
    size_t same =
        rest.take_while([&](auto &part) { return part == rest[0]; }).size();
    text += same > 1 ? formatv("({0})*{1}", rest[0], same).str() : rest[0];
    rest = rest.drop_front(same);
  }
  return text;
}

std::string Megatron::writeLayout(const Plan &plan, const Pins &pins) const {
  const Layout &layout = plan.layout;
  MeshAttr mesh = layout.mesh;
  Cuts cuts = findCuts(layout.getShape(), plan.placements);
  FlagArray flags("plan");
  flags.add("seq-length", decoder->sequence);
  flags.add("global-batch-size", batch);
  flags.add("micro-batch-size", mesh.getMicrobatch());
  flags.add(type.isBF16() ? "bf16" : "fp16");
  flags.addIf(type.isF16(), "accumulate-allreduce-grads-in-fp32");
  flags.add("tensor-model-parallel-size", mesh.getTp());
  flags.addIf(layout.sequenceParallel, "sequence-parallel");
  flags.add("pipeline-model-parallel-size", mesh.getPp());
  if (mesh.getPp() > 1)
    flags.add("pipeline-model-parallel-layout", "'" + spellStages(cuts) + "'");
  flags.addIf(!layout.order.isUsual(mesh), "use-tp-pp-dp-mapping");
  if (mesh.getCp() > 1) {
    flags.add("context-parallel-size", mesh.getCp());
    flags.add("cp-comm-type",
              layout.contextMode == ContextMode::Ring ? "p2p" : "a2a");
  }
  if (decoder->experts > 0)
    flags.add("expert-model-parallel-size", mesh.getSize(Axis::Expert));
  flags.addIf(layout.zero > 0, "use-distributed-optimizer");
  if (layout.zero >= 2) {
    flags.add("use-megatron-fsdp");
    flags.add("data-parallel-sharding-strategy",
              layout.zero == 2 ? "optim_grads" : "optim_grads_params");
    flags.add("init-model-with-meta-device");
    flags.add("ckpt-format fsdp_dtensor");
  }
  flags.addIf(mesh.getActive(kReplicaAxes), "overlap-grad-reduce");
  flags.addIf(layout.zero > 0, "overlap-param-gather");

  Recomputation recomputed = *findRecomputation(plan);
  flags.addIf(recomputed.isSelective, "recompute-granularity selective");
  if (recomputed.layers > 0) {
    bool isAll = recomputed.layers == countMostLayers(cuts);
    flags.add("recompute-granularity full");
    flags.add("recompute-method", isAll ? "uniform" : "block");
    flags.add("recompute-num-layers", isAll ? 1 : recomputed.layers);
  }
  flags.addIf(isUnfused(pins), "attention-backend unfused");
  flags.add("cross-entropy-loss-fusion");
  flags.add("no-create-attention-mask-in-dataloader");
  return flags.close();
}

Settings Megatron::write(const Problem &problem, const Plan &plan) const {
  FlagArray trial("trial");
  trial.add("mock-data");
  trial.add("tokenizer-type NullTokenizer");
  trial.add("vocab-size", decoder->vocabulary);
  trial.add("train-iters 20");
  trial.add("lr 1e-4");
  trial.add("log-interval 1");
  trial.add("eval-interval 1000");
  trial.add("eval-iters 0");
  std::string text =
      "#!/usr/bin/env bash\n" + writeModel() +
      writeLayout(plan, problem.request.pins) + trial.close() +
      "export PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True\n";
  text += plan.layout.zero >= 2 ? "unset CUDA_DEVICE_MAX_CONNECTIONS\n"
                                : "export CUDA_DEVICE_MAX_CONNECTIONS=1\n";
  text += spellTorchrun(problem.request.cluster) +
          " \\\n  pretrain_gpt.py \"${model[@]}\" \"${plan[@]}\" "
          "\"${trial[@]}\"\n";
  return {
      "pretrain.sh",
      "sh",
      text,
      "bash pretrain.sh",
      {"Run it in Megatron-LM's checkout, with Transformer Engine. Put your "
       "data, tokenizer and learning rate in place of the trial flags."}};
}

std::unique_ptr<TorchTrainer> oslo::describeMegatron(ModelOp step) {
  return std::make_unique<Megatron>(step);
}
