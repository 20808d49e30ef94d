//===- PlanFlags.cpp - The flags that steer a plan ------------------------===//

#include "tools/oslo/PlanFlags.h"

#include "llvm/ADT/StringExtras.h"

using namespace llvm;
using namespace oslo;

void PlanFlags::addTo(Command &command) {
  auto storeCuts = [this](StringRef value) {
    for (StringRef cut : split(value, ','))
      cuts.push_back(cut.str());
    return "";
  };
  Flags flags{
      {"--cluster", "CLUSTER", storeText(cluster),
       "local (default), local:N for N CPU ranks, a preset\n"
       "such as h100:64, or a JSON file"},
      {"--memory", "SIZE", storeText(memory),
       "each device's budget, such as 70GiB (default: all)"},
      {"--host-memory", "SIZE", storeText(hostMemory),
       "each device's budget on its host (default: its share)"},
      {"--cut", "NAME,...", storeCuts,
       "start a pipeline stage there; may be repeated"},
      {"--keep", "PATTERN", storeEach(keep),
       "keep on the device the activations whose whole name\n"
       "matches this regular expression; may be repeated"},
      {"--swap", "PATTERN", storeEach(swap),
       "likewise, but on the host; --keep comes first"},
      {"--recompute", "PATTERN", storeEach(recompute),
       "do not keep them; --keep and --swap come first"},
      {"--policy", "FILE", storeText(policyFile),
       "such patterns, and pins, for each type of device"},
      {"--pin", "KEY=VALUE,...", storeJoined(pins, ','),
       "fix part of the plan: sp = 0|1; zero = 0|1|2|3;\n"
       "dp, tp, pp, cp, ep, d, h, w, microbatch, chunks = N;\n"
       "order = axes, outermost first, as in dp/pp/tp;\n"
       "cp_mode = ring|heads;\n"
       "tp_mode = 1d|2d|2.5d|3d; tp_depth = N;\n"
       "schedule = gpipe|1f1b|interleaved|zero-bubble|v;\n"
       "remat = none|selective|full|auto;\n"
       "swap = none|activations|optimizer|state|all|auto;\n"
       "attention = fused|unfused"},
      {"--ghost-batch", "", storeSwitch(ghostBatch),
       "allow micro-batches across batch norm and the like,\n"
       "each with its own statistics"},
      {"--optimizer", "KIND[+OPTION]", storeText(optimizer),
       "adamw (default), adam, sgd, rmsprop, adagrad, lamb or\n"
       "novograd, with each option that takes memory:\n"
       "+momentum, +centered, +amsgrad, +ema (moving average)"},
      {"--plan", "FILE", storeText(planFile),
       "take the plan that --json wrote, edited or not, in\n"
       "place of a search; it knows the batch, seq and dtype"},
  };
  recordWords(flags, words);
  append_range(command.flags, flags);
  report.addTo(command);
}

void PlanFlags::addBuildFlagsTo(Command &command) {
  addTo(command);
  builds = true;
  command.flags.push_back(
      {"--poison", "", storeSwitch(poison),
       "for testing Oslo: fill dead device memory with NaN"});
}

Error PlanFlags::checkFiles(const ModelFlags &shape,
                            ArrayRef<NamedFile> otherOutputs) const {
  return report.checkFiles(
      {{"the model", shape.model},
       {"the model's config", shape.model + "/config.json"},
       {"the data", shape.data},
       {"the cluster", cluster},
       {"the policies", policyFile},
       {"the plan", planFile}},
      otherOutputs);
}

Error PlanFlags::check(const Command &command, const ModelFlags &shape) const {
  if (shape.model.empty() && planFile.empty())
    return command.lacks("model");
  if (shape.model.empty() && !shape.words.empty())
    return wrongUsage("no model was given for " + shape.words.front() +
                      " to shape; name the model, or drop the shape flags to "
                      "take the plan's own");
  if (Error error = shape.check())
    return error;
  if (planFile.empty())
    return Error::success();
  if (!(memory + pins + optimizer).empty())
    return wrongUsage(
        "--plan fixes the budget, the layout and the optimizer; "
        "drop --memory, --pin and --optimizer, and edit the plan");
  bool hasLists =
      !(cuts.empty() && keep.empty() && swap.empty() && recompute.empty());
  if (hasLists || !(hostMemory + policyFile).empty())
    return wrongUsage(
        "--plan fixes the host's budget, the cuts and the policies; drop "
        "--host-memory, --cut, --keep, --swap, --recompute and --policy");
  if (ghostBatch)
    return wrongUsage(
        "--plan says whether there are ghost batches; drop --ghost-batch");
  return Error::success();
}
