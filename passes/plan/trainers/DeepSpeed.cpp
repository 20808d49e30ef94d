//===- DeepSpeed.cpp - DeepSpeed's limits and config ----------------------===//
//
// Read from deepspeed 0.20.4: runtime/config.py, runtime/engine.py and
// runtime/zero/. The model is transformers' own, so only what a config does to
// an unchanged model is planned.
//
//===----------------------------------------------------------------------===//

#include "passes/plan/trainers/TorchTrainer.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace oslo;
using llvm::formatv;
using llvm::json::Object;

/// The elements of a bucket, of which DeepSpeed's defaults take several GB.
constexpr int64_t kDeepSpeedBucket = 100'000'000;

namespace {
class DeepSpeed : public TorchTrainer {
public:
  explicit DeepSpeed(ModelOp step);

  llvm::Error checkModel() const override { return llvm::Error::success(); }
  Space getStateBytes(const Layout &layout, Offload offload, int64_t elements,
                      int64_t replicas) const override;
  // Two f32 buckets of gradients, one of gathered weights, and a slice of the
  // gradients in the update.
  int64_t getFixedBytes(const Layout &layout) const override {
    return TorchTrainer::getFixedBytes(layout) + 16 * kDeepSpeedBucket;
  }
  Settings write(const Problem &problem, const Plan &plan) const override;

private:
  // A parameter's gradient is whole, in two types, until its bucket is reduced.
  int64_t getWorkingBytes(const Layout &) const override { return width + 4; }
  int64_t getStage(const Layout &layout, Offload offload) const;
};
} // namespace

DeepSpeed::DeepSpeed(ModelOp step) : TorchTrainer(step) {
  name = "deepspeed";
  title = "DeepSpeed";
  version = "0.20.4";
  offloads = {Offload::None, Offload::Optimizer, Offload::Weights};
  // Only transformers' models have a switch for recomputation.
  if (readConfigOf(step).empty())
    layers.clear();
  // RMSNorm keeps its input in f32, keys and values may be repeated for each
  // query head, and GPT-2 spells its GELU op by op.
  saved = {.split = 4,
           .queries = 4,
           .keysAndValues = 1,
           .headNorms = 3,
           .gated = 4,
           .plain = 5,
           .logitBytes = 4 + double(width),
           .transientLogitBytes = 8};
  axisRules.push_back(
      {[](const Layout &layout) {
         return !layout.mesh.getActive((kStageAxes | axisBit(Axis::Pipeline)) &
                                       ~axisBit(Axis::Data));
       },
       "runs an unchanged model, with data parallelism and ZeRO alone; drop "
       "the pins on other axes and --cut, or use --for megatron"});
  addBatchRule();
  stepRules.push_back({[](const Layout &layout) {
                         return layout.chunks == 1 &&
                                layout.schedule == Schedule::OneFOneB;
                       },
                       "has no pipeline; drop schedule, chunks and --cut"});
  auto requireZero = [&](int64_t least, StringRef why, auto isFor) {
    stepRules.push_back({[=](const Layout &layout) {
                           return layout.zero >= least ||
                                  layout.mesh.getDp() == 1;
                         },
                         why.str(), isFor});
  };
  requireZero(width < 4,
              "needs ZeRO to sum 16-bit gradients in f32; drop zero=0",
              nullptr);
  requireZero(
      2,
      "offloads the optimizer from zero=2 on; drop the pin on zero or on swap",
      [](const Pins &pins) { return pins.offload == Offload::Optimizer; });
  requireZero(
      3,
      "offloads all state under zero=3 alone; drop the pin on zero or on swap",
      [](const Pins &pins) { return pins.offload == Offload::Weights; });
}

/// One device has no level of its own, and takes the least that serves.
int64_t DeepSpeed::getStage(const Layout &layout, Offload offload) const {
  int64_t least = offload == Offload::Weights     ? 3
                  : offload == Offload::Optimizer ? 2
                                                  : width < 4;
  return std::max(layout.zero, least);
}

Space DeepSpeed::getStateBytes(const Layout &layout, Offload offload,
                               int64_t elements, int64_t replicas) const {
  int64_t stage = getStage(layout, offload);
  int64_t share = elements / (stage > 0 ? replicas : 1);
  Space bytes;
  bytes[offload == Offload::Weights ? Memory::Host : Memory::Device] =
      width * (stage == 3 ? share : elements);
  // Below stage 2, gradients are whole: as they are made, and as they are
  // summed in f32. BLOOM's runs in bf16 held about one more narrow copy.
  if (stage < 2)
    bytes.device += (width < 4 ? 2 * width + 4 : 4) * elements;
  // Beside the master copy and the moments lie the summed gradients, and for
  // the update a flat copy of them, which stage 3 makes slice by slice.
  bool copiesGrads =
      stage == 2 || (stage == 1 && !type.isBF16()) || offload != Offload::None;
  bytes[offload == Offload::None ? Memory::Device : Memory::Host] +=
      share * (8 + 4 * ((stage > 0) + (stage >= 2) + copiesGrads));
  return bytes;
}

Settings DeepSpeed::write(const Problem &problem, const Plan &plan) const {
  const Layout &layout = plan.layout;
  Offload offload = plan.placements.front().getOffload();
  int64_t stage = getStage(layout, offload);
  Object zero{{"stage", stage},
              {"overlap_comm", true},
              {"reduce_bucket_size", kDeepSpeedBucket},
              {"allgather_bucket_size", kDeepSpeedBucket}};
  if (stage == 3)
    for (StringRef key :
         {"sub_group_size", "stage3_max_live_parameters",
          "stage3_prefetch_bucket_size", "stage3_max_reuse_distance"})
      zero[key] = kDeepSpeedBucket;
  Object onHost{{"device", "cpu"}, {"pin_memory", true}};
  if (offload != Offload::None)
    zero["offload_optimizer"] = Object(onHost);
  if (offload == Offload::Weights)
    zero["offload_param"] = Object(onHost);
  Object config{{"train_batch_size", batch},
                {"train_micro_batch_size_per_gpu", layout.mesh.getMicrobatch()},
                {"gradient_accumulation_steps", layout.mesh.getMb()},
                {"optimizer", Object{{"type", "AdamW"}, {"params", Object()}}},
                {"zero_optimization", std::move(zero)}};
  if (width < 4) {
    config[type.isBF16() ? "bf16" : "fp16"] = Object{{"enabled", true}};
    config["data_types"] = Object{{"grad_accum_dtype", "fp32"}};
    config["communication_data_type"] = "fp32";
  }

  Settings settings{
      "ds_config.json",
      "json",
      formatv("{0:2}\n", llvm::json::Value(std::move(config))),
      "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True \\\n" +
          spellTorchrun(problem.request.cluster) + " \\\n  train.py",
      {"In your train.py, give the file to deepspeed.initialize. The learning "
       "rate goes under optimizer.params."}};
  if (findRecomputation(plan)->layers > 0)
    settings.notes.emplace_back(
        "Call model.gradient_checkpointing_enable(): the plan needs it, and no "
        "key of the config does it.");
  if (stage == 3)
    settings.notes.emplace_back("Build the model under deepspeed.zero.Init(), "
                                "so that no rank holds all of it.");
  if (offload != Offload::None)
    settings.notes.emplace_back(
        "DeepSpeed updates offloaded state on the CPU, and the prediction on "
        "the GPU, so expect a longer step.");
  if (!decoder)
    settings.notes.emplace_back(
        "What PyTorch keeps for this model is a guess, as a multiple of what "
        "Oslo keeps.");
  return settings;
}

std::unique_ptr<TorchTrainer> oslo::describeDeepSpeed(ModelOp step) {
  return std::make_unique<DeepSpeed>(step);
}
