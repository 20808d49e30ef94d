//===- StoredFigures.cpp - A plan's file, read for its figures ------------===//

#include "tools/report/StoredFigures.h"

#include "passes/plan/cost/StepTime.h"
#include "passes/plan/json/Digest.h"
#include "passes/plan/json/PlanFacts.h"
#include "passes/plan/json/PlanText.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/FormatVariadic.h"

#include <cmath>

using namespace llvm;
using namespace oslo;

/// Empty if there is none.
static std::string findContradiction(const JsonReader &plan) {
  constexpr double kRounding = 0.01;
  double step = plan["step_seconds"].number(), causes = 0;
  for (const TimeTerm &term : kTimeTerms)
    causes += plan["time"][term.key].number();
  if (step == 0 || !(std::abs(causes - step) <= kRounding * step))
    return formatv("step_seconds is {0:e}, but its time adds up to {1:e}", step,
                   causes);
  for (auto [group, key] :
       {std::pair("cluster", "devices"), {"model", "batch"}})
    if (plan[group][key].integer() == 0)
      return formatv("{0}.{1} is 0, wanted 1 or more", group, key);
  size_t stages = plan["stages"].items().size();
  if (int64_t pp = plan["layout"]["pp"].integer();
      pp == 0 || size_t(pp) != stages)
    return formatv("layout.pp is {0}, but it lists {1} stages", pp, stages);
  int64_t peak = plan["peak_bytes"].integer();
  if (int64_t most = findFullestStage(plan)["peak_bytes"].integer();
      most != peak)
    return formatv("peak_bytes is {0}, but the fullest stage has {1}", peak,
                   most);
  bool isWithin =
      peak <= plan["budget_bytes"].integer() &&
      plan["host_bytes"].integer() <= plan["host_budget_bytes"].integer();
  bool isShort = plan["least_budget_bytes"].exists() ||
                 plan["least_host_budget_bytes"].exists();
  if (bool fits = plan["fits"].flag(); fits != isWithin || fits == isShort)
    return formatv("fits is {0}, but its peaks and budgets say otherwise",
                   fits);
  return "";
}

Error oslo::checkStoredFigures(const json::Value &json) {
  std::string problem;
  JsonReader plan(json, problem);
  JsonReader digest = plan[kAsWritten]["digest"];
  if (digest.exists() && digest.text() != digestChoices(*json.getAsObject()))
    return createStringError(
        "its choices were edited after its figures were worked out");
  std::string contradiction = findContradiction(plan);
  if (problem.empty() && contradiction.empty())
    return Error::success();
  return createStringError(problem.empty() ? contradiction : problem);
}

StringRef oslo::nameOtherDocument(const json::Value &json) {
  constexpr std::pair<StringLiteral, StringLiteral> kSigns[] = {
      {"swept", "a sweep"},
      {"rivals", "a comparison"},
      {"agrees", "the outcome of a rehearsal"},
      {"traceEvents", "a trace"},
      {"model_type", "a model's config"},
      {"memory_bytes", "a cluster"}};
  if (const json::Object *fields = json.getAsObject())
    for (auto [key, name] : kSigns)
      if (fields->get(key))
        return name;
  return "";
}
