//===- Bottleneck.cpp - What limits a plan --------------------------------===//

#include "passes/plan/json/Bottleneck.h"

#include "passes/plan/cluster/Bytes.h"
#include "passes/plan/cost/StepTime.h"
#include "passes/plan/json/LayoutWords.h"
#include "passes/plan/json/Numbers.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/FormatVariadic.h"

using namespace llvm;
using namespace oslo;
using namespace oslo::report;

static int64_t getSize(const JsonReader &plan, StringRef pin) {
  return plan["layout"][pin].integer(1);
}

static bool canShardMore(const JsonReader &plan, int64_t zero) {
  return plan["layout"]["zero"].integer() < zero &&
         any_of(
             ArrayRef<StringRef>{"dp", "cp", "d", "h", "w"},
             [&](StringRef pin) { return getSize(plan, pin) > 1; });
}

JsonReader oslo::findFullestStage(const JsonReader &plan) {
  std::vector<JsonReader> stages = plan["stages"].items();
  auto fullest = std::ranges::max_element(stages, {}, [](const auto &stage) {
    return stage["peak_bytes"].integer();
  });
  return fullest == stages.end() ? plan["stages"]["0"] : *fullest;
}

//===----------------------------------------------------------------------===//
// Memory
//===----------------------------------------------------------------------===//

static std::string blameMemory(const JsonReader &plan) {
  int64_t peak = plan["peak_bytes"].integer();
  if (peak <= plan["budget_bytes"].integer())
    return formatv("Host memory: {0} of each device waits there, against a "
                   "budget of {1}. --host-memory bears on it, and so do more "
                   "devices to share the model.",
                   formatBytes(plan["host_bytes"].integer()),
                   formatBytes(plan["host_budget_bytes"].integer()));
  JsonReader memory = findFullestStage(plan)["memory"];
  int64_t activations = memory["activations"].integer();
  int64_t reserve = memory["reserve"].integer();
  int64_t state = peak - activations - reserve;
  auto blame = [&](StringRef what, int64_t bytes, StringRef levers) {
    return formatv("Memory: {0} {1} of the fullest device's {2}. {3}", what,
                   formatBytes(bytes), formatBytes(peak), levers)
        .str();
  };
  if (reserve > std::max(state, activations))
    return blame("the reserve for CUDA and NCCL takes", reserve,
                 "Only a larger budget holds that.");
  if (activations > state)
    return blame("activations take", activations,
                 getSize(plan, "microbatch") > 1
                     ? "A smaller micro-batch, recomputation and swapping "
                       "bear on them."
                     : "A micro-batch is one sample, so smaller samples bear "
                       "on them, or more devices to split each.");
  return blame("weights, gradients and optimizer state take", state,
               canShardMore(plan, 3)
                   ? "A higher ZeRO level and more devices bear on them."
                   : "More devices bear on them, and so does training fewer "
                     "weights, with --lora or --freeze.");
}

//===----------------------------------------------------------------------===//
// The levers on each cause of time
//===----------------------------------------------------------------------===//

static std::string adviseOnSaving(const JsonReader &plan) {
  constexpr double kNearlyFull = 0.8;
  int64_t budget = plan["budget_bytes"].integer();
  int64_t peak = plan["peak_bytes"].integer();
  if (double(peak) < kNearlyFull * double(budget))
    return formatv("{0} of the budget is free, so see whether a pin on remat "
                   "or swap, or a policy, asks for it.",
                   formatBytes(budget - peak));
  return "That is the price of fitting in " + formatBytes(budget) +
         "; more memory or more devices would lower it.";
}

/// Empty if the ranks of the pin fit in a node.
static std::string adviseOnNodes(const JsonReader &plan, StringRef pin) {
  int64_t perNode = plan["cluster"]["devices_per_node"].integer();
  if (getSize(plan, pin) <= perNode)
    return "";
  return formatv("{0}={1} crosses nodes of {2}; a smaller {0}, or a faster "
                 "network, would cut it.",
                 pin, getSize(plan, pin), formatCount(perNode, "device"));
}

static std::string adviseOnReplicas(const JsonReader &plan) {
  int64_t zero = plan["layout"]["zero"].integer();
  if (zero < 2)
    return "Gradients are summed once a step, so a larger --batch spreads it.";
  return formatv("ZeRO {0} {1} for each micro-batch; larger micro-batches "
                 "spread it, and they or a lower level take more memory.",
                 zero,
                 zero == 3 ? "gathers the weights" : "sums the gradients");
}

static std::string adviseOnPipeline(const JsonReader &plan) {
  int64_t stages = getSize(plan, "pp");
  int64_t microbatches = plan["microbatches"].integer();
  // Of even stages under 1F1B, the share of a step that fills and drains them.
  double filling = double(stages - 1) /
                   double(microbatches * getSize(plan, "chunks") + stages - 1);
  double idle =
      plan["time"]["pipeline"].number() / plan["step_seconds"].number();
  if (idle > 2 * filling)
    return "Little of that fills the pipeline: uneven stages and transfers "
           "cause the rest, so other cuts (--cut) or fewer stages bear on it.";
  return formatv("{0} stages share only {1}; a larger --batch, more chunks or "
                 "fewer stages would keep them busier.",
                 stages,
                 formatCount(microbatches, "micro-batch", "micro-batches"));
}

static std::string adviseOn(const JsonReader &plan, StringRef term) {
  if (term == "recompute" || term == "swap")
    return adviseOnSaving(plan);
  if (term == "data_parallel")
    return adviseOnReplicas(plan);
  if (term == "pipeline")
    return adviseOnPipeline(plan);
  if (term == "update")
    return formatv("It runs once a step, so a larger --batch spreads it{0}.",
                   canShardMore(plan, 1) ? ", and zero=1 shares it out" : "");
  if (term == "tile_parallel" && getSize(plan, "cp") == 1)
    return "Fewer, larger tiles send less halo for their work, but need more "
           "memory.";
  StringRef pin = term == "tensor_parallel" ? "tp"
                  : term == "tile_parallel" ? "cp"
                                            : "ep";
  if (std::string advice = adviseOnNodes(plan, pin); !advice.empty())
    return advice;
  return formatv("A smaller {0} sends less, but leaves each device more to "
                 "hold.",
                 pin);
}

//===----------------------------------------------------------------------===//
// Time
//===----------------------------------------------------------------------===//

/// Kernels that reach this share of the peak rate have little more to give.
constexpr double kGoodRate = 0.35;

static std::string blameCompute(const JsonReader &plan, double share,
                                double rate) {
  std::string finding =
      formatv("Compute takes {0} of the step, at {1} of the devices' peak rate",
              formatShare(share), formatShare(rate));
  if (rate >= kGoodRate)
    return finding + ". Another layout has little to gain; more or faster "
                     "devices bear on it.";
  int64_t batch = plan["model"]["batch"].integer();
  int64_t padded = getSize(plan, "dp") * getSize(plan, "microbatch") *
                   plan["microbatches"].integer();
  if (padded > batch + batch / 4)
    return formatv("{0}, as the batch of {1} is padded to {2}. A --batch of "
                   "{2} would take no longer.",
                   finding, batch, padded);
  return finding + ": the kernels are small, or bound by memory traffic. "
                   "Larger micro-batches, and so a larger --batch, bear on it.";
}

std::string oslo::describeBottleneck(const JsonReader &plan) {
  constexpr double kNegligible = 0.05;
  if (!plan["fits"].flag())
    return blameMemory(plan);
  auto getShare = [&](const TimeTerm &term) {
    return plan["time"][term.key].number() / plan["step_seconds"].number();
  };
  const TimeTerm &worst = *std::ranges::max_element(
      kTimeTerms.begin() + 1, kTimeTerms.end(), {}, getShare);
  double compute = getShare(kTimeTerms.front());
  double rate = compute > 0 ? std::min(plan["mfu"].number() / compute, 1.0) : 1;
  // What better kernels could gain is weighed against the worst other cause.
  if (getShare(worst) < std::max(kNegligible, compute * (1 - rate / kGoodRate)))
    return blameCompute(plan, compute, rate);
  return formatv("{0} {1}: {2}, or {3} of the step. {4}",
                 getShare(worst) > compute ? "The largest cost is"
                                           : "Beyond compute, most goes to",
                 worst.key == "pipeline" ? "pipeline bubbles and transfers"
                 : worst.key == "update" ? "the optimizer's update"
                                         : nameCause(worst, plan),
                 formatSeconds(plan["time"][worst.key].number()),
                 formatShare(getShare(worst)), adviseOn(plan, worst.key));
}
