//===- Comparison.cpp - Plans side by side --------------------------------===//

#include "tools/report/Comparison.h"

#include "passes/plan/cost/StepTime.h"
#include "passes/plan/json/Numbers.h"
#include "passes/plan/json/PlanFacts.h"
#include "passes/plan/json/Summary.h"
#include "passes/plan/text/Bytes.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Format.h"
#include "llvm/Support/FormatVariadic.h"

using namespace llvm;
using namespace oslo;
using namespace oslo::report;

namespace {
/// Settings by their names, in the order to show them.
using Settings = std::vector<std::pair<StringRef, std::string>>;

/// One plan, with its work counted in tokens or in samples.
struct Side {
  double getRate() const {
    return plan["model"][countsTokens ? "tokens" : "batch"].number() /
           plan["step_seconds"].number();
  }
  double getDevices() const { return plan["cluster"]["devices"].number(); }
  const json::Value *find(StringRef key) const {
    return given.plan.getAsObject()->get(key);
  }

  const ComparedPlan &given;
  JsonReader plan;
  bool countsTokens;
};
} // namespace

//===----------------------------------------------------------------------===//
// Differences
//===----------------------------------------------------------------------===//

static std::string spellCount(const JsonReader &count) {
  return count.exists() ? formatv("{0:N}", count.integer()).str() : "none";
}

static Settings listModelSettings(const JsonReader &plan) {
  JsonReader model = plan["model"];
  std::string all = spellCount(model["parameters"]);
  std::string trained = spellCount(model["trained_parameters"]);
  return {{"model", model["name"].text()},
          {"parameters", all},
          {"trained parameters", trained == all ? "all" : trained}};
}

static Settings listJobSettings(const JsonReader &plan) {
  JsonReader model = plan["model"];
  Settings settings = listModelSettings(plan);
  append_range(
      settings,
      Settings{{"batch", spellCount(model["batch"])},
               {"seq", spellCount(model["seq"])},
               {"dtype", model["dtype"].text()},
               {"optimizer", plan["optimizer"].text()},
               {"trainer", plan["trainer"].exists()
                               ? plan["trainer"]["title"].text()
                               : "Oslo"},
               {"cluster", plan["cluster"]["name"].text()},
               {"devices", spellCount(plan["cluster"]["devices"])},
               {"budget", formatBytes(plan["budget_bytes"].integer())}});
  return settings;
}

static Settings listLayoutSettings(const JsonReader &plan) {
  JsonReader layout = plan["layout"];
  Settings settings;
  for (StringRef key : {"dp", "ep", "tp", "tp_depth", "sp", "cp", "d", "h", "w",
                        "pp", "chunks", "microbatch", "zero"})
    settings.emplace_back(key, spellCount(layout[key]));
  // These two have a value even where there is nothing to choose.
  std::string order = layout["order"].text();
  settings.emplace_back("order",
                        StringRef(order).contains('/') ? order : "none");
  settings.emplace_back("schedule", layout["pp"].integer() > 1
                                        ? layout["schedule"].text()
                                        : "none");
  for (StringRef key : {"tp_mode", "cp_mode", "remat", "swap", "attention"})
    settings.emplace_back(key, layout[key].text());
  return settings;
}

static json::Object recordDifference(StringRef key, std::string base,
                                     std::string rival) {
  return json::Object{{"key", key}, {"base", base}, {"rival", rival}};
}

static json::Array listDifferences(const Settings &base,
                                   const Settings &rival) {
  json::Array differences;
  for (const auto &[ours, theirs] : zip_equal(base, rival))
    if (ours != theirs)
      differences.push_back(
          recordDifference(ours.first, ours.second, theirs.second));
  return differences;
}

/// Models or clusters of one name and size may still differ.
static json::Array listJobDifferences(const Side &base, const Side &rival) {
  json::Array differences =
      listDifferences(listJobSettings(base.plan), listJobSettings(rival.plan));
  if (!differences.empty())
    return differences;
  auto getGraph = [](const Side &side) {
    JsonReader graph = side.plan["model"]["graph"];
    return graph.exists() ? graph.text() : "unknown";
  };
  if (getGraph(base) != getGraph(rival))
    differences.push_back(
        recordDifference("graph", getGraph(base), getGraph(rival)));
  if (*base.find("cluster") != *rival.find("cluster"))
    differences.push_back(
        recordDifference("cluster's figures", "one set", "another"));
  return differences;
}

//===----------------------------------------------------------------------===//
// Verdicts
//===----------------------------------------------------------------------===//

static std::string nameSubject(const ComparedPlan &plan) {
  return toUpper(plan.subject.front()) + plan.subject.substr(1);
}

static std::string judgeSteps(const Side &base, const Side &rival) {
  double baseSeconds = base.plan["step_seconds"].number();
  double rivalSeconds = rival.plan["step_seconds"].number();
  if (baseSeconds == rivalSeconds &&
      *base.find("layout") == *rival.find("layout"))
    return nameSubject(rival.given) + " has the same layout as " +
           base.given.subject + ", and is as fast.";
  StringRef verb = !rival.plan["fits"].flag() ? "would be"
                   : base.plan["fits"].flag() ? "is"
                                              : "fits, and is";
  std::string speed = describeSpeed(baseSeconds, rivalSeconds);
  std::string gaps = describeTimeGaps(base.plan, rival.plan);
  return formatv("{0} {1} {2} {3} {4}{5}.", nameSubject(rival.given), verb,
                 speed, StringRef(speed).ends_with("er") ? "than" : "as",
                 base.given.subject, gaps.empty() ? "" : ": " + gaps);
}

static std::string describeRatio(double ratio) {
  std::string times = formatv("{0}", format("%.3g", ratio));
  return times == "1" ? "as many" : times + " times as many";
}

static std::string judgeThroughputs(const Side &base, const Side &rival,
                                    const json::Array &differences) {
  auto getKey = [](const json::Value &difference) {
    return *difference.getAsObject()->getString("key");
  };
  double baseRate = base.getRate(), rivalRate = rival.getRate();
  std::string verdict = formatv(
      "The jobs differ in {0}, so throughput is compared. {1} takes {2} {3} a "
      "second against {4}: {5}",
      join(map_range(differences, getKey), ", "), nameSubject(rival.given),
      formatLarge(rivalRate), base.countsTokens ? "tokens" : "samples",
      formatLarge(baseRate), describeRatio(rivalRate / baseRate));
  if (base.getDevices() != rival.getDevices())
    verdict += ", and " +
               describeRatio(rivalRate / rival.getDevices() /
                             (baseRate / base.getDevices())) +
               " for each device";
  if (listModelSettings(base.plan) != listModelSettings(rival.plan))
    verdict += formatv("; between models, MFU says more: {0} against {1}",
                       formatShare(rival.plan["mfu"].number()),
                       formatShare(base.plan["mfu"].number()));
  return verdict + ".";
}

static std::string judge(const Side &base, const Side &rival,
                         const json::Array &jobDifferences) {
  SmallVector<std::string> sentences;
  for (const Side *side : {&rival, &base})
    if (!side->plan["fits"].flag())
      sentences.push_back(nameSubject(side->given) + " does not fit " +
                          describeBudgets(side->plan) + ".");
  sentences.push_back(jobDifferences.empty()
                          ? judgeSteps(base, rival)
                          : judgeThroughputs(base, rival, jobDifferences));
  return join(sentences, " ");
}

//===----------------------------------------------------------------------===//
// Figures
//===----------------------------------------------------------------------===//

/// Those of `side`, less those of `base` if there is one.
static json::Object recordFigures(const Side &side, const Side *base) {
  auto get = [&](auto read) { return read(side) - (base ? read(*base) : 0); };
  json::Object time, memory, figures;
  for (const TimeTerm &term : kTimeTerms)
    time[term.key] = get(
        [&](const Side &one) { return one.plan["time"][term.key].number(); });
  for (StringRef kind : kMemoryKinds)
    memory[kind] = get([&](const Side &one) {
      return findFullestStage(one.plan)["memory"][kind].integer();
    });
  for (StringRef key : {"step_seconds", "mfu"})
    figures[key] = get([&](const Side &one) { return one.plan[key].number(); });
  for (StringRef key : {"peak_bytes", "host_bytes"})
    figures[key] =
        get([&](const Side &one) { return one.plan[key].integer(); });
  figures["per_second"] = get(std::mem_fn(&Side::getRate));
  figures["time"] = std::move(time);
  figures["memory"] = std::move(memory);
  return figures;
}

static json::Object recordNames(const ComparedPlan &plan) {
  return json::Object{{"name", plan.name},
                      {"origin", json::fixUTF8(plan.origin)}};
}

static json::Object recordSide(const Side &side) {
  json::Object record = recordNames(side.given);
  record["fits"] = side.plan["fits"].flag();
  record["budget_bytes"] = side.plan["budget_bytes"].integer();
  if (const json::Value *layout = side.find("layout"))
    record["layout"] = *layout;
  record["description"] = side.plan["summary"]["layout"].text();
  record["pins"] = side.plan["summary"]["pins"].text();
  record["figures"] = recordFigures(side, /*base=*/nullptr);
  return record;
}

static json::Object recordRival(const Side &base, const Side &rival) {
  if (!rival.given.error.empty()) {
    json::Object record = recordNames(rival.given);
    record["verdict"] =
        json::fixUTF8(nameSubject(rival.given) +
                      " cannot be planned: " + rival.given.error + ".");
    return record;
  }
  json::Object record = recordSide(rival);
  json::Array jobDifferences = listJobDifferences(base, rival);
  record["gaps"] = recordFigures(rival, &base);
  record["wins"] = rival.plan["fits"].flag() &&
                   (!base.plan["fits"].flag() ||
                    rival.getRate() >= (1 + kSpeedTie) * base.getRate());
  record["verdict"] = judge(base, rival, jobDifferences);
  record["job_differences"] = std::move(jobDifferences);
  record["layout_differences"] = listDifferences(
      listLayoutSettings(base.plan), listLayoutSettings(rival.plan));
  return record;
}

Expected<json::Object> oslo::comparePlans(const ComparedPlan &base,
                                          ArrayRef<ComparedPlan> rivals) {
  std::vector<std::string> problems(rivals.size() + 1);
  auto hasTokens = [&](const ComparedPlan &one) {
    return !one.error.empty() ||
           JsonReader(one.plan, problems.back())["model"]["tokens"].exists();
  };
  bool countsTokens = hasTokens(base) && all_of(rivals, hasTokens);
  Side first{base, JsonReader(base.plan, problems.back()), countsTokens};
  json::Array records;
  for (auto [rival, problem] : zip(rivals, problems))
    records.push_back(recordRival(
        first, {rival, JsonReader(rival.plan, problem), countsTokens}));
  json::Object comparison{{"unit", countsTokens ? "tokens" : "samples"},
                          {"base", recordSide(first)},
                          {"rivals", std::move(records)}};
  for (auto [index, problem] : enumerate(problems))
    if (!problem.empty())
      return createStringError(formatv(
          "cannot compare \"{0}\": {1}",
          (index < rivals.size() ? rivals[index] : base).origin, problem));
  return comparison;
}
