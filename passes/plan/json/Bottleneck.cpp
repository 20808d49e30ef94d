//===- Bottleneck.cpp - What limits a plan --------------------------------===//

#include "passes/plan/json/Bottleneck.h"

#include "passes/plan/cost/StepTime.h"
#include "passes/plan/json/LayoutWords.h"
#include "passes/plan/json/Numbers.h"
#include "passes/plan/json/PlanFacts.h"
#include "passes/plan/problem/Pins.h"
#include "passes/plan/text/Bytes.h"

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
  bool trains = plan["model"]["trained_parameters"].integer() > 0;
  return blame(
      trains ? "weights, gradients and optimizer state take" : "weights take",
      state,
      canShardMore(plan, 3)
          ? "A higher ZeRO level and more devices bear on them."
      : trains ? "More devices bear on them, and so does training fewer "
                 "weights, with --lora or --freeze."
               : "More devices bear on them, and so does a narrower --dtype.");
}

//===----------------------------------------------------------------------===//
// The levers on each cause of time
//===----------------------------------------------------------------------===//

/// Empty if no pin forces `term`, which is "recompute" or "swap".
static std::string findSavingPin(const Pins &pins, StringRef term) {
  if (term == "recompute")
    return pins.remat.value_or(Remat::None) == Remat::None
               ? ""
               : "remat=" + stringifyRemat(*pins.remat).str();
  StringRef swap = spellSwap(pins.swap.value_or(false),
                             pins.offload.value_or(Offload::None));
  return swap == "none" ? "" : "swap=" + swap.str();
}

static std::string adviseOnSaving(const JsonReader &plan, const Pins &pins,
                                  StringRef term) {
  std::string budget = formatBytes(plan["budget_bytes"].integer());
  auto blame = [&](const Twine &asker) {
    return (asker + " asks for it; left to itself, the search spends only " +
            "what it takes to fit in " + budget + ".")
        .str();
  };
  if (isStoredPlan(plan))
    return blame("The stored plan");
  bool hasTrainer = plan["trainer"].exists();
  // Where another trainer must offload to fit, the planner sets that pin.
  if (hasTrainer && term == "swap")
    return "State is on the host; more memory or more devices would bring it "
           "back.";
  if (std::string pin = findSavingPin(pins, term); !pin.empty())
    return blame("The pin " + pin);
  if (!plan["policies"][term].items().empty())
    return blame("The policy --" + term);
  return "That is the price of fitting in " + budget +
         (hasTrainer ? " by whole layers" : "") +
         "; more memory or more devices would lower it.";
}

/// Empty if the groups of the pin stay within nodes.
static std::string adviseOnNodes(const JsonReader &plan, StringRef pin) {
  if (!crossesNodes(plan, pin))
    return "";
  int64_t size = getSize(plan, pin);
  int64_t perNode = plan["cluster"]["devices_per_node"].integer();
  std::string finding = formatv("{0}={1} crosses nodes of {2}", pin, size,
                                formatCount(perNode, "device"));
  // Other trainers fix the order of their axes.
  if (perNode % size == 0 && !plan["trainer"].exists())
    return formatv("{0} under order={1}; with {2} last it would not, but other "
                   "traffic might.",
                   finding, plan["layout"]["order"].text(), pin);
  return formatv("{0}; a smaller {1}, or a faster network, would cut it.",
                 finding, pin);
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
  bool hasCallsToSpare = std::ssize(plan["placements"].items()) >=
                         stages * (getSize(plan, "chunks") + 1);
  return formatv(
      "{0} stages share only {1}; {2}a larger --batch{3} or fewer stages would "
      "keep them busier.",
      stages, formatCount(microbatches, "micro-batch", "micro-batches"),
      getSize(plan, "microbatch") > 1 ? "a smaller micro-batch, " : "",
      hasCallsToSpare ? ", more chunks" : "");
}

static std::string adviseOn(const JsonReader &plan, const Pins &pins,
                            StringRef term) {
  if (term == "recompute" || term == "swap")
    return adviseOnSaving(plan, pins, term);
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
  bool splitsSamples = getSize(plan, "tp") * getSize(plan, "cp") > 1;
  return formatv("{0}: the kernels are small, or bound by memory traffic. "
                 "Larger micro-batches bear on it{1}.",
                 finding,
                 splitsSamples ? ", and so does a smaller tp or cp" : "");
}

std::string oslo::describeBottleneck(const JsonReader &plan, const Pins &pins) {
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
  double share = getShare(worst);
  if (share < kNegligible)
    return blameCompute(plan, compute, rate);
  std::string cost = formatv(
      "{0}: {1}, or {2} of the step.",
      worst.key == "pipeline" ? "pipeline bubbles and transfers"
      : worst.key == "update" ? "the optimizer's update"
                              : nameCause(worst, plan),
      formatSeconds(plan["time"][worst.key].number()), formatShare(share));
  // What better kernels could gain is weighed against the worst other cause.
  if (share < compute * (1 - rate / kGoodRate))
    return blameCompute(plan, compute, rate) + " Beyond it, most goes to " +
           cost;
  return formatv("{0} {1} {2}",
                 share > compute ? "The largest cost is"
                                 : "Beyond compute, most goes to",
                 cost, adviseOn(plan, pins, worst.key));
}
