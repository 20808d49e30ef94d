//===- Versus.cpp - The user's layouts beside the chosen one --------------===//

#include "tools/oslo/Versus.h"

#include "passes/plan/problem/Pins.h"
#include "passes/plan/text/JsonReader.h"
#include "runtime/support/TemporaryFolder.h"
#include "tools/oslo/Compilation.h"
#include "tools/oslo/Output.h"
#include "tools/report/Comparison.h"
#include "tools/support/Files.h"
#include "tools/support/Messages.h"

using namespace llvm;
using namespace oslo;

void Versus::addTo(Command &command) {
  command.flags.push_back(
      {"--versus", "KEY=VALUE,...", storeEach(layouts),
       "search again with these pins in place of --pin, and set\n"
       "that plan beside the chosen one; may be repeated"});
}

Error Versus::check() const {
  for (const std::string &pins : layouts) {
    if (Error error = parsePins(pins).takeError())
      return wrongUsage("in --versus, " + toString(std::move(error)));
    if (!StringRef(pins).contains('='))
      return wrongUsage("--versus needs pins, as in tp=8,pp=4, but got '" +
                        pins + "'");
  }
  return Error::success();
}

/// Makes `planning` a search for what the stored `plan` was made for. Its
/// cluster goes to `clusterFile`.
static Error searchLike(const json::Value &stored, PlanFlags &planning,
                        const std::filesystem::path &clusterFile) {
  std::string unread;
  JsonReader plan(stored, unread);
  planning.planFile.clear();
  planning.cluster = clusterFile;
  planning.memory = std::to_string(plan["budget_bytes"].integer());
  planning.hostMemory = std::to_string(plan["host_budget_bytes"].integer());
  planning.optimizer = plan["optimizer"].text();
  planning.ghostBatch = plan["ghost_batches"].flag();
  if (plan["trainer"].exists())
    planning.trainer = plan["trainer"]["name"].text();
  for (auto [key, patterns] : {std::pair("keep", &planning.keep),
                               {"swap", &planning.swap},
                               {"recompute", &planning.recompute}})
    for (const JsonReader &pattern : plan["policies"][key].items())
      patterns->push_back(pattern.text());
  return writeFile(clusterFile,
                   printJson(*stored.getAsObject()->get("cluster")));
}

static Expected<json::Object> planLayout(const ModelFlags &shape,
                                         const PlanFlags &planning) {
  Progress progress("planning " + planning.pins);
  Expected<Compilation> compilation = Compilation::start(shape, planning);
  if (!compilation)
    return compilation.takeError();
  return compilation->planAsObject();
}

Expected<std::string> Versus::compare(StringRef plan, const ModelFlags &shape,
                                      PlanFlags planning) const {
  ComparedPlan base{"chosen", "the chosen plan", planning.pins,
                    parseWithoutDetail(plan)};
  std::optional<runtime::TemporaryFolder> folder;
  if (!planning.planFile.empty()) {
    base.name = "stored";
    base.subject = "the stored plan";
    base.origin = planning.planFile;
    if (Error error = catchRuntimeError([&] { folder.emplace(); }))
      return error;
    if (Error error =
            searchLike(base.plan, planning, folder->path() / "cluster.json"))
      return error;
  }
  planning.withDetail = false;
  std::vector<ComparedPlan> rivals;
  for (const std::string &pins : layouts) {
    planning.pins = pins;
    ComparedPlan &rival =
        rivals.emplace_back(ComparedPlan{"yours", "yours", pins});
    if (Error error = planLayout(shape, planning).moveInto(rival.plan))
      rival.error = toString(std::move(error));
  }
  Expected<json::Object> comparison = comparePlans(base, rivals);
  if (!comparison)
    return comparison.takeError();
  return withField(plan, "versus", std::move(*comparison));
}
