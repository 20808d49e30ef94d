//===- TextReport.cpp - A plan on one screen ------------------------------===//

#include "tools/report/TextReport.h"

#include "passes/plan/cost/StepTime.h"
#include "passes/plan/json/LayoutWords.h"
#include "passes/plan/json/PlanFacts.h"
#include "passes/plan/json/Summary.h"
#include "passes/plan/text/Bytes.h"
#include "tools/report/ForecastReport.h"
#include "tools/report/Format.h"
#include "tools/report/TextSections.h"
#include "tools/report/TrainerReport.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

using namespace llvm;
using namespace oslo;
using namespace oslo::report;

/// "llama3-70b" says more than its family, "llama", unless the config was
/// changed.
static std::string nameModel(const JsonReader &plan) {
  std::string family = plan["model"]["name"].text();
  JsonReader source = plan["source"];
  if (!source["model"].exists() ||
      any_of(source["flags"].items(), [](const JsonReader &flag) {
        return flag.text().starts_with("--set");
      }))
    return family;
  std::string path = source["model"].text();
  StringRef given = StringRef(path).rtrim('/');
  given = given.substr(given.rfind('/') + 1);
  return given.contains_insensitive(family) ? given.str() : family;
}

static std::string drawJob(const JsonReader &plan) {
  constexpr size_t kNameWidth = 30;
  JsonReader model = plan["model"];
  JsonReader cluster = plan["cluster"];
  int64_t devices = cluster["devices"].integer();
  std::string hardware = formatCount(
      devices, nameDevice(cluster["target"].text(),
                          shorten(cluster["name"].text(), kNameWidth)));
  std::string step = formatCount(model["batch"].integer(), "sample");
  if (model["tokens"].exists())
    step += " (" + formatCount(model["tokens"].integer(), "token") + ")";
  double all = model["parameters"].number();
  std::string size = formatLarge(all) + " parameters";
  std::string optimizer(plan["optimizer"].text());
  JsonReader trained = model["trained_parameters"];
  if (trained.exists() && trained.number() == 0)
    optimizer = "forward only";
  else if (trained.exists() &&
           formatLarge(trained.number()) != formatLarge(all))
    size += " (" + formatLarge(trained.number()) + " trained)";
  return paint(Style::Bold,
               shorten(nameModel(plan), kNameWidth) + " on " + hardware) +
         "\n" +
         drawParagraph(formatv("{0}, {1}, {2}, {3} a step", size,
                               model["dtype"].text(), optimizer, step)
                           .str());
}

static std::string drawLayout(const JsonReader &plan) {
  JsonReader summary = plan["summary"];
  bool isChosen = plan["fits"].flag() || isStoredPlan(plan);
  return drawHeading(isChosen ? "Layout" : "Nearest layout") +
         drawParagraph(summary["layout"].text()) +
         drawParagraph(join(map_range(summary["notes"].items(),
                                      std::mem_fn(&JsonReader::text)),
                            "; "));
}

/// The causes that take the most time, in their usual order, and then the rest.
static std::vector<std::pair<StringRef, double>>
listCauses(const JsonReader &plan, bool isFull) {
  constexpr size_t kMostRows = 5;
  constexpr double kMinor = 0.005;
  std::vector<std::pair<StringRef, double>> causes;
  for (const TimeTerm &term : kTimeTerms)
    if (double seconds = plan["time"][term.key].number(); seconds > 0)
      causes.emplace_back(nameCause(term, plan), seconds);
  double minor = kMinor * plan["step_seconds"].number();
  size_t major = count_if(
      causes, [&](const auto &cause) { return cause.second >= minor; });
  size_t shown = std::min(major, kMostRows - 1);
  if (isFull || shown + 1 >= causes.size())
    return causes;
  double rest = 0;
  while (causes.size() > shown) {
    auto least = min_element(causes, less_second());
    rest += least->second;
    causes.erase(least);
  }
  causes.emplace_back("all else", rest);
  return causes;
}

static std::string drawTime(const JsonReader &plan, bool isFull) {
  double step = plan["step_seconds"].number();
  JsonReader model = plan["model"];
  StringRef unit = model["tokens"].exists() ? "tokens" : "samples";
  double work = model[unit == "tokens" ? unit : "batch"].number();
  std::vector<Row> rows;
  for (auto [words, seconds] : listCauses(plan, isFull)) {
    Style style = words == "compute" ? Style::Green : Style::Yellow;
    rows.push_back({words.str(),
                    drawBar({{seconds / step, "█", style}}, kBarWidth),
                    formatSeconds(seconds), formatShare(seconds / step)});
  }
  std::string summary = formatv(
      "{0} a step, {1} {2}/s, {3} MFU", paint(Style::Bold, formatSeconds(step)),
      formatLarge(work / step), unit, formatShare(plan["mfu"].number()));
  return drawHeading("Time", "predicted") + drawParagraph(summary) +
         drawTable(rows, "llrr");
}

static std::string drawCollectives(const JsonReader &plan) {
  std::vector<Row> rows;
  for (const JsonReader &segment : plan["segments"].items()) {
    std::string label = formatv("{0} × {1}", segment["calls"].integer(),
                                segment["name"].text());
    for (const JsonReader &collective : segment["collectives"].items())
      rows.push_back({std::exchange(label, ""),
                      std::to_string(collective["count"].integer()),
                      collective["kind"].text(),
                      describeAxes(collective["axes"]),
                      formatBytes(collective["bytes"].integer())});
  }
  if (rows.empty())
    return "";
  return drawHeading("Collectives", "in each call, for each micro-batch") +
         drawTable(rows, "lrllr");
}

/// A budget may be above what the hardware has. Empty if the plan is not.
static std::string describeOverdraft(const JsonReader &plan) {
  SmallVector<std::string> parts;
  JsonReader cluster = plan["cluster"];
  if (int64_t has = cluster["memory_bytes"].integer(INT64_MAX);
      plan["peak_bytes"].integer() > has)
    parts.push_back("the device has only " + formatBytes(has));
  if (int64_t has = cluster["host_memory_bytes"].integer(INT64_MAX);
      plan["host_bytes"].integer() > has)
    parts.push_back("the host has only " + formatBytes(has) + " of the " +
                    formatBytes(plan["host_bytes"].integer()) +
                    " that a device needs there");
  return join(parts, ", and ");
}

static std::string drawVerdict(const JsonReader &plan) {
  std::string overdraft = describeOverdraft(plan);
  std::string verdict =
      plan["fits"].flag()
          ? (overdraft.empty() ? paint(Style::Green, "Fits")
                               : paint(Style::Yellow, "Fits the budget only")) +
                ": the fullest device takes " +
                formatBytes(plan["peak_bytes"].integer()) + " of " +
                formatBytes(plan["budget_bytes"].integer()) +
                (overdraft.empty() ? "" : ", but " + overdraft)
          : paint(Style::Red,
                  isStoredPlan(plan) ? "Does not fit" : "Nothing fits") +
                " " + describeBudgets(plan);
  verdict = "\n" + StringRef(drawParagraph(verdict)).ltrim().str();
  for (const JsonReader &advice : plan["advice"].items())
    verdict += drawParagraph(advice.text(), "→ ");
  return verdict;
}

Expected<std::string> oslo::renderTextReport(json::Value json, bool isFull) {
  makeStringsPrintable(json);
  std::string problem;
  JsonReader plan(json, problem);
  std::string text = drawJob(plan);
  text += drawLayout(plan);
  text += drawTime(plan, isFull);
  text += renderForecast(plan);
  text += drawMemory(plan, isFull);
  text += drawHeading("Bottleneck") +
          drawParagraph(plan["summary"]["bottleneck"].text());
  if (isFull)
    text += drawCollectives(plan);
  if (isFull || !plan["versus"].exists())
    text += drawRunnersUp(plan, isFull);
  text += drawVerdict(plan);
  if (plan["versus"].exists())
    text += drawComparison(plan["versus"]);
  text += renderTrainer(plan);
  if (!problem.empty())
    return createStringError(problem);
  return text;
}
