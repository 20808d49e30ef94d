//===- Rehearse.cpp - `oslo rehearse` -------------------------------------===//

#include "passes/plan/problem/LayoutPins.h"
#include "runtime/support/MachineMemory.h"
#include "tools/oslo/BuildCache.h"
#include "tools/oslo/Compilation.h"
#include "tools/oslo/Output.h"
#include "tools/oslo/rehearse/Recomputation.h"
#include "tools/oslo/rehearse/SmallModel.h"
#include "tools/oslo/rehearse/Trial.h"
#include "tools/report/Format.h"
#include "tools/report/RehearsalReport.h"
#include "tools/support/Files.h"
#include "tools/support/Messages.h"

#include "llvm/ADT/StringExtras.h"

using namespace llvm;
using namespace oslo;
using namespace oslo::rehearse;

constexpr int64_t kRehearsalVersion = 1;
constexpr int64_t kUsualMaxRanks = 64;

namespace {
/// A model that has its plan.
struct Planned {
  static Expected<Planned> make(Expected<Compilation> compilation) {
    if (!compilation)
      return compilation.takeError();
    Expected<json::Object> plan = compilation->planAsObject();
    if (!plan)
      return plan.takeError();
    return Planned{std::move(*compilation), std::move(*plan), {}};
  }

  const json::Object &getModel() const { return *plan.getObject("model"); }

  Compilation compilation;
  json::Object plan;
  std::vector<Change> changes;
};

struct RehearseCommand : Command {
  RehearseCommand();
  Error check() override;
  Error run() override;

  Expected<Planned> readPlan() const;
  Error limitRanks(SmallLayout &layout) const;
  Expected<Planned> shrink(Planned &full, const SmallLayout &layout,
                           Workspace &workspace);
  Error checkAffordable(const Planned &small) const;
  Expected<json::Object> train(Planned &small, Planned &reference,
                               Workspace &workspace) const;

  std::string planFile, model, dtype, jsonPath;
  std::optional<int64_t> steps = 3, maxRanks;
  std::optional<double> timeout = 600;
  int64_t seed = 0;
  /// What was not shrunk, and why.
  std::vector<std::string> notes;
};
} // namespace

RehearseCommand::RehearseCommand() {
  name = "rehearse";
  usage = "plan.json [flags]";
  summary = "Train a plan's layout, shrunk, on CPU ranks beside one rank";
  examples = {"oslo rehearse plan.json --steps 2"};
  operand = &planFile;
  operandName = "plan";
  preface = "The model's sizes, the batch and the data-parallel axis shrink. "
            "Every other\nchoice stays. The exit status is 1 if the two runs "
            "disagree.\n";
  auto storeSeed = [this](StringRef value) {
    return to_integer(value, seed, /*Base=*/10) && seed >= 0
               ? ""
               : "a whole number of 0 or more";
  };
  flags = {
      {"--steps", "N", storeSize(steps),
       "how many to train and compare (default: 3)"},
      {"--seed", "N", storeSeed, "for the data and the weights (default: 0)"},
      {"--dtype", "f32|bf16|f16", storeText(dtype),
       "the type to compute in (default: f32, in which\n"
       "rounding hides the least)"},
      {"--max-ranks", "N", storeSize(maxRanks),
       "start up to N ranks, and narrow the widest axes to\n"
       "get there (default: refuse above 64)"},
      {"--timeout", "SECONDS", storePositive(timeout),
       "the longest that training may take (default: 600)"},
      {"--model", "FILE", storeText(model),
       "where the plan's .pt2 or .mlir is now"},
      {"--json", "FILE", storeText(jsonPath), "write the outcome as JSON"},
  };
}

Error RehearseCommand::check() {
  constexpr int64_t kMostSteps = 1000;
  if (planFile.empty())
    return lacks("plan");
  if (steps > kMostSteps)
    return wrongUsage("--steps needs at most " + Twine(kMostSteps) +
                      "; for a longer run, use 'oslo train --plan'");
  return Error::success();
}

/// At full size, which checks the plan. A config is preferred, since it can
/// shrink.
Expected<Planned> RehearseCommand::readPlan() const {
  Expected<PlanFile> file = PlanFile::read(planFile);
  if (!file)
    return file.takeError();
  if (Error error =
          checkOutputs({{"--json", jsonPath}},
                       {{"the plan", planFile}, {"the model", model}}))
    return error;
  Expected<std::vector<ModelFlags>> sources = file->listSources(model);
  if (!sources)
    return sources.takeError();
  std::ranges::reverse(*sources);
  PlanFlags planning;
  planning.withDetail = false;
  planning.planFile = planFile;
  return Planned::make(Compilation::startFromAny(*sources, planning));
}

Error RehearseCommand::limitRanks(SmallLayout &layout) const {
  int64_t whole = layout.countRanks();
  int64_t limit = maxRanks.value_or(kUsualMaxRanks);
  SmallLayout narrowest = layout;
  narrowest.narrowTo(1);
  int64_t least = narrowest.countRanks();
  if (whole > limit && least > limit)
    return makeError("this layout takes {0} CPU ranks with all its axes "
                     "narrowed, and {1} as they are; give --max-ranks {0} or "
                     "more",
                     least, whole);
  if (whole > limit && !maxRanks)
    return makeError(
        "this layout takes {0} CPU ranks, which is over {1}; give "
        "--max-ranks from {2} to {1} to narrow its widest axes, or "
        "--max-ranks {0} to start them all, which takes many cores",
        whole, limit, least);
  layout.narrowTo(limit);
  return Error::success();
}

/// Without the name of `file`, and the way out, since neither is the user's.
static std::string getCause(Error error, const std::string &file) {
  std::string message = toString(std::move(error));
  auto [before, after] = StringRef(message).split(file + ": ");
  return (after.empty() ? before : after).split("; ").first.str();
}

/// The smallest that imports, and has the calls that the plan places.
Expected<Planned> RehearseCommand::shrink(Planned &full,
                                          const SmallLayout &layout,
                                          Workspace &workspace) {
  ModelFlags flags = full.compilation.getModelFlags();
  flags.dtype = dtype;
  flags.defaultDtype = "f32";
  PlanFlags planning;
  planning.withDetail = false;
  planning.planFile = workspace.getPath("plan.json");
  planning.poison = true;
  auto attempt = [&](const ModelFlags &small) -> Expected<Planned> {
    Expected<json::Object> plan = layout.makePlan(
        small.batch.value_or(*full.getModel().getInteger("batch")));
    if (!plan)
      return plan.takeError();
    if (Error error = writeFile(planning.planFile, printJson(std::move(*plan))))
      return error;
    return Planned::make(Compilation::start(small, planning));
  };

  json::Object config = full.compilation.getCompleteConfig();
  if (config.empty())
    notes.emplace_back("The weights keep their sizes, since no config "
                       "describes this graph.");
  std::string first, last;
  for (SmallModel &small : listSmallModels(flags, config, layout)) {
    Expected<Planned> planned = attempt(small.flags);
    if (!planned) {
      last = getCause(planned.takeError(), planning.planFile);
      first = first.empty() ? last : first;
      continue;
    }
    if (config.empty() && !first.empty())
      notes.emplace_back("What its file fixes of the batch and the inputs' "
                         "shapes stays too.");
    else if (!first.empty())
      notes.push_back("Not all sizes could shrink: " + json::fixUTF8(first));
    planned->changes = compareLayouts(full.plan, planned->plan);
    append_range(planned->changes, small.changes);
    return planned;
  }
  return makeError("cannot shrink the plan: {0}", last);
}

Error RehearseCommand::checkAffordable(const Planned &small) const {
  // What a rank takes beside its arena, most of it for libraries.
  constexpr double kProcessBytes = 24 << 20;
  const Cluster &cluster = small.compilation.getCluster();
  const json::Array &stages = *small.plan.getArray("stages");
  auto ranks = double(cluster.devices);
  double bytes = ranks * kProcessBytes;
  for (const json::Value &stage : stages)
    for (StringRef key : {"peak_bytes", "host_bytes"})
      bytes +=
          *stage.getAsObject()->getNumber(key) * ranks / double(stages.size());
  std::string why = notes.empty()
                        ? "lower --max-ranks"
                        : "plan a smaller form of the model with --pin " +
                              spellLayoutPins(small.plan) +
                              ", and rehearse that. " + join(notes, " ");
  auto available = double(runtime::measureMachineMemory().available);
  if (bytes > available)
    return makeError("even shrunk, the ranks need {0} of memory, and this "
                     "machine has {1} free; {2}",
                     formatBytes(int64_t(std::min(bytes, 0x1p62))),
                     formatBytes(int64_t(available)), why);
  double seconds = *small.getModel().getNumber("flops") *
                   double(2 * *steps + 1) / (cluster.productFlopsF32 * ranks);
  if (seconds > *timeout)
    return makeError("even shrunk, training would take at least {0} here; "
                     "raise --timeout, or {1}",
                     report::formatSeconds(seconds), why);
  return Error::success();
}

/// One rank, with nothing recomputed or swapped. Ghost batches change what is
/// trained, so for those the reference keeps the axes that make them.
static Expected<Planned> planReference(const Planned &small) {
  const json::Object &layout = *small.plan.getObject("layout");
  PlanFlags planning;
  planning.withDetail = false;
  planning.cluster = "local:1";
  planning.optimizer = *small.plan.getString("optimizer");
  planning.pins = "remat=none,swap=none,zero=0,chunks=1";
  planning.ghostBatch = *small.plan.getBoolean("ghost_batches");
  if (planning.ghostBatch) {
    planning.cluster = formatv("local:{0}", *layout.get("dp"));
    for (StringRef key : {"dp", "ep", "microbatch"})
      planning.pins += formatv(",{0}={1}", key, *layout.get(key));
  }
  return Planned::make(
      Compilation::start(small.compilation.getModelFlags(), planning));
}

Expected<json::Object> RehearseCommand::train(Planned &small,
                                              Planned &reference,
                                              Workspace &workspace) const {
  Trial trial{*steps, seed, *small.getModel().getString("dtype"),
              *small.plan.getString("optimizer"), ""};
  // An archive may hold tables, which no seed can stand in for.
  if (const ModelSource &source = small.compilation.getSource();
      source.isExport())
    if (Error error =
            cacheWeights(source.getName().str()).moveInto(trial.weights))
      return error;
  int64_t rows = *small.getModel().getInteger("batch") * *steps;
  if (Error error = writeRandomData(workspace.getPath(kData),
                                    small.compilation.getColumns(), rows, seed))
    return error;
  for (auto [planned, binary] :
       {std::pair(&small, kRehearsed), {&reference, kReference}}) {
    Progress progress("building the " + binary.str() + " layout");
    if (Error error = planned->compilation.emit(workspace.getPath(binary)))
      return error;
  }
  return runTrial(workspace, trial);
}

static json::Object describeSide(const Planned &planned) {
  const Cluster &cluster = planned.compilation.getCluster();
  json::Object side{{"devices", cluster.devices},
                    {"cluster", cluster.name},
                    {"target", stringifyTarget(cluster.target)},
                    {"pins", spellLayoutPins(planned.plan)}};
  for (StringRef key : {"name", "parameters", "batch", "dtype"})
    side[key] = *planned.getModel().get(key);
  for (StringRef key : {"fits", "layout", "microbatches", "ghost_batches",
                        "optimizer", "splits", "placements"})
    side[key] = *planned.plan.get(key);
  return side;
}

Error RehearseCommand::run() {
  Expected<Planned> full = readPlan();
  if (!full)
    return full.takeError();
  SmallLayout layout(full->plan);
  if (Error error = limitRanks(layout))
    return error;
  std::optional<Workspace> workspace;
  if (Error error = catchRuntimeError([&] {
        workspace.emplace(*timeout,
                          "raise --timeout, or lower --max-ranks or --steps");
      }))
    return error;
  Expected<Planned> small = shrink(*full, layout, *workspace);
  if (!small)
    return small.takeError();
  if (Error error = checkAffordable(*small))
    return error;
  Expected<RecomputedOps> recomputed = copyRecomputation(
      full->compilation.getModule(), small->compilation.getModule());
  if (!recomputed)
    return recomputed.takeError();
  if (recomputed->found < recomputed->planned)
    notes.push_back(formatv("Of the {0} ops that the plan chose to recompute, "
                            "the shrunk model has {1}.",
                            recomputed->planned, recomputed->found));
  Expected<Planned> reference = planReference(*small);
  if (!reference)
    return reference.takeError();
  Expected<json::Object> outcome = train(*small, *reference, *workspace);
  if (!outcome)
    return outcome.takeError();

  json::Object &fields = *outcome;
  fields["version"] = kRehearsalVersion;
  fields["planned"] = describeSide(*full);
  fields["rehearsed"] = describeSide(*small);
  fields["reference"] = describeSide(*reference);
  fields["shrank"] = small->changes;
  fields["recomputed_ops"] = json::Object{{"planned", recomputed->planned},
                                          {"rehearsed", recomputed->found}};
  fields["notes"] = notes;
  bool agrees = *fields.getBoolean("agrees");
  json::Value json = std::move(fields);
  if (Error error = publish(renderRehearsal(json), printJson(json), jsonPath))
    return error;
  return agrees ? Error::success()
                : createStringError(describeDisagreement(json));
}

std::unique_ptr<Command> oslo::makeRehearseCommand() {
  return std::make_unique<RehearseCommand>();
}
