//===- RunReport.cpp - A run on one screen --------------------------------===//

#include "tools/report/RunReport.h"

#include "passes/plan/cost/StepTime.h"
#include "passes/plan/json/LayoutWords.h"
#include "passes/plan/text/Bytes.h"
#include "passes/plan/text/JsonReader.h"
#include "tools/report/Format.h"
#include "tools/report/RunPlot.h"
#include "tools/report/RunRecord.h"
#include "tools/support/Messages.h"

#include <cmath>
#include <set>

using namespace llvm;
using namespace oslo;
using namespace oslo::report;

namespace {
class RunScreen {
public:
  RunScreen(const json::Value &json, const json::Object &fields,
            std::string &problem)
      : fields(fields), run(json, problem), plan(run["plan"]) {}

  std::string draw() const {
    return drawState() + drawLoss() + drawValidation() + drawSpeed() +
           drawCauses() + drawStages() + drawPeak();
  }

private:
  bool isOnCpu() const { return run["device"].text() == "cpu"; }
  std::string drawCurve(StringRef key, int rows,
                        std::string (*format)(double)) const;
  std::string drawState() const;
  std::string drawLoss() const;
  std::string drawValidation() const;
  std::string drawSpeed() const;
  std::string drawCauses() const;
  std::string drawStages() const;
  std::string drawPeak() const;

  /// For losses, which unlike the numbers of a plan may be negative.
  const json::Object &fields;
  JsonReader run, plan;
};
} // namespace

static std::string formatStep(const JsonReader &step) {
  return formatv("{0:N}", step.integer());
}

/// "1.08×"
static std::string formatRatio(double measured, double predicted) {
  return predicted > 0 ? formatv("{0:F2}×", measured / predicted).str() : "";
}

std::string RunScreen::drawCurve(StringRef key, int rows,
                                 std::string (*format)(double)) const {
  std::vector<JsonReader> steps = run["curves"]["last_step"].items();
  const json::Object *curves = fields.getObject("curves");
  const json::Array *all = curves ? curves->getArray("series") : nullptr;
  std::vector<PlotPoint> points;
  for (size_t i = 0; all && i < all->size(); ++i) {
    const json::Object *series = (*all)[i].getAsObject();
    if (!series || series->getString("key") != key)
      continue;
    const json::Array *lows =
        series->getArray(series->get("min") ? "min" : "mean");
    const json::Array *highs =
        series->getArray(series->get("max") ? "max" : "mean");
    if (!lows || !highs)
      continue;
    for (auto [step, low, high] : zip(steps, *lows, *highs))
      if (std::optional<double> least = low.getAsNumber(),
          most = high.getAsNumber();
          least && most && std::isfinite(*least) && std::isfinite(*most))
        points.push_back({double(step.integer()), std::min(*least, *most),
                          std::max(*least, *most)});
  }
  if (points.size() < 2)
    return "";
  if (std::vector<JsonReader> firsts = run["curves"]["first_step"].items();
      !firsts.empty() && points.front().step == steps.front().number())
    points.front().step = firsts.front().number();
  return drawPlot(points, rows, format);
}

std::string RunScreen::drawState() const {
  std::string title = run["name"].text();
  if (plan.exists())
    title += ": " + plan["model"]["name"].text();
  if (run["device"].exists())
    title += " on " + formatCount(run["ranks"].integer(),
                                  isOnCpu() ? "CPU rank" : "GPU");

  std::string state = run["state"].text();
  std::string words = formatCount(run["steps"].integer(), "step");
  std::string done = run["total_steps"].exists()
                         ? formatStep(run["steps"]) + " of " +
                               formatCount(run["total_steps"].integer(), "step")
                         : words;
  if (state == "diverged")
    words = paint(Style::Red, "diverged") + " at step " +
            formatStep(run["diverged"]["step"]) + ": " +
            run["diverged"]["message"].text();
  else if (state == "finished")
    words = "finished its " + words;
  else if (JsonReader stopped = run["stopped"]; stopped.exists())
    words = paint(state == "failed" ? Style::Red : Style::Yellow, state) +
            " after " + done + ": " + stopped["message"].text();
  else if (state == "unfinished")
    words = done + " done; it is still going, or was killed";
  if (std::vector<JsonReader> resumed = run["resumed_at"].items();
      !resumed.empty())
    words += (resumed.size() > 1
                  ? formatv("; resumed {0} times, last", resumed.size()).str()
                  : "; resumed") +
             " at step " + formatStep(resumed.back());
  if (int64_t skipped = run["skipped_steps"].integer())
    words += "; skipped " + formatCount(skipped, "step") +
             " whose gradients overflowed";
  return paint(Style::Bold, title) + "\n" + drawParagraph(words);
}

std::string RunScreen::drawLoss() const {
  constexpr int kRows = 7;
  const json::Object *loss = fields.getObject("loss");
  if (!loss)
    return "";
  auto show = [&](StringRef key) {
    return formatValue(loss->getNumber(key).value_or(NAN));
  };
  std::string curve = drawCurve("loss", kRows, formatValue);
  std::string words = paint(Style::Bold, show("last"));
  if (!curve.empty())
    words += ", from " + show("first") + "; the least was " + show("least") +
             ", at step " + formatStep(run["loss"]["least_step"]);
  return drawHeading("Loss") + drawParagraph(words) + curve;
}

std::string RunScreen::drawValidation() const {
  constexpr int kRows = 4;
  std::vector<JsonReader> metrics = run["validation"].items();
  std::string kept;
  if (JsonReader best = run["kept_best"]; best.exists())
    kept =
        drawParagraph("checkpoints/best is that of step " +
                      formatStep(best["step"]) + ", by " + best["key"].text());
  if (metrics.empty())
    return kept;
  std::vector<Row> rows;
  for (auto [metric, value] : zip(metrics, *fields.getArray("validation"))) {
    auto show = [&](StringRef key) {
      const json::Object *numbers = value.getAsObject();
      return formatValue(numbers ? numbers->getNumber(key).value_or(NAN) : NAN);
    };
    rows.push_back({metric["key"].text(), paint(Style::Bold, show("last")),
                    "  the best was", show("best") + ",",
                    "at step " + formatStep(metric["best_step"])});
  }
  return drawHeading("Validation",
                     "after step " + formatStep(metrics.front()["last_step"])) +
         drawTable(rows, "lrlrl") + kept +
         drawCurve("val_loss", kRows, formatValue);
}

std::string RunScreen::drawSpeed() const {
  JsonReader speed = run["speed"];
  if (!speed.exists())
    return "";
  double seconds = speed["step_seconds"].number();
  std::string words = paint(Style::Bold, formatSeconds(seconds)) + " a step";
  if (plan.exists()) {
    StringRef unit = speed["tokens_per_second"].exists() ? "tokens" : "samples";
    double predicted = plan["step_seconds"].number();
    words += formatv(", {0} {1}/s, {2} MFU; {3} the predicted {4}",
                     formatLarge(speed[unit.str() + "_per_second"].number()),
                     unit, formatShare(speed["mfu"].number()),
                     formatRatio(seconds, predicted), formatSeconds(predicted));
  }
  constexpr double kLeastStall = 0.02;
  for (auto [key, cause] :
       {std::pair("data", "data"), {"swap", "swaps"}, {"save", "saves"}})
    if (JsonReader share = run["stalls"][key];
        share.exists() && share.number() >= kLeastStall)
      words += formatv("; {0} of the time waiting for {1}",
                       formatShare(share.number()), cause);
  int64_t count = speed["timed_steps"].integer();
  std::string timed = speed["timed"].text();
  std::string note =
      timed == "first"
          ? "with its warm-up"
          : "the median of " + formatCount(count, timed == "profiled"
                                                      ? "profiled step"
                                                      : "step");
  constexpr int kRows = 3;
  return drawHeading("Time", "measured, " + note) + drawParagraph(words) +
         drawCurve("step_s", kRows, formatSeconds);
}

std::string RunScreen::drawCauses() const {
  constexpr int kWidth = 20;
  JsonReader profile = run["profile"];
  std::vector<JsonReader> stages = profile["stages"].items();
  size_t busiest = profile["busiest_stage"].integer(0);
  if (busiest >= stages.size())
    return "";
  JsonReader measured = stages[busiest]["measured"],
             predicted = stages[busiest]["predicted"];
  std::vector<Row> rows{
      {"", "", paint(Style::Dim, "measured"),
       paint(Style::Dim, predicted.exists() ? "predicted" : "")}};
  auto addRow = [&](StringRef key, StringRef label) {
    if (!measured["time"][key].exists())
      return;
    double seconds = measured["time"][key].number();
    double expected = predicted.exists() ? predicted["time"][key].number() : 0;
    if (seconds > 0 || expected > 0)
      rows.push_back(
          {label.str(),
           drawBar({{seconds / measured["seconds"].number(), "█",
                     key == "compute" ? Style::Green : Style::Yellow}},
                   kWidth),
           formatSeconds(seconds), expected > 0 ? formatSeconds(expected) : "",
           formatRatio(seconds, expected)});
  };
  for (const TimeTerm &term : kTimeTerms)
    addRow(term.key, nameCause(term, plan));
  addRow("data", "reading the batch and loss");
  // The traced steps need not be typical of the run.
  double whole = measured["seconds"].number(),
         expected = predicted.exists() ? predicted["seconds"].number() : 0;
  rows.push_back({"a traced step", "", formatSeconds(whole),
                  expected > 0 ? formatSeconds(expected) : "",
                  formatRatio(whole, expected)});
  std::string first = formatStep(profile["first_step"]),
              last = formatStep(profile["last_step"]);
  std::string note = first == last
                         ? "step " + first
                         : "the mean of steps " + first + " to " + last;
  if (stages.size() > 1)
    note += formatv(", on stage {0}, the busiest", busiest);
  return drawHeading("Profile", note) + drawTable(rows, "llrrr");
}

std::string RunScreen::drawStages() const {
  constexpr size_t kMostRows = 4;
  std::vector<JsonReader> planned = plan["stages"].items(),
                          held = run["memory"]["stages"].items(),
                          traced = run["profile"]["stages"].items();
  if (planned.size() < 2 || held.size() != planned.size())
    return "";
  bool isTraced =
      traced.size() == planned.size() && traced.front()["predicted"].exists();
  auto fullest =
      std::ranges::max_element(held, {}, [](const JsonReader &stage) {
        return stage["peak_bytes"].integer();
      });
  std::set<size_t> shown{0, planned.size() - 1, size_t(fullest - held.begin()),
                         size_t(run["profile"]["busiest_stage"].integer(0)) %
                             planned.size()};
  for (size_t stage = 0; stage < planned.size() && shown.size() < kMostRows;
       ++stage)
    shown.insert(stage);

  std::vector<Row> rows{{"", "memory", "planned"}};
  if (isTraced)
    append_values(rows[0], "  busy", "predicted");
  for (std::string &title : rows[0])
    title = paint(Style::Dim, title);
  for (size_t stage : shown) {
    rows.push_back({formatv("stage {0}", stage),
                    formatBytes(held[stage]["peak_bytes"].integer()),
                    formatBytes(planned[stage]["peak_bytes"].integer())});
    if (!isTraced)
      continue;
    double busy = traced[stage]["measured"]["busy_seconds"].number(),
           expected = traced[stage]["predicted"]["busy_seconds"].number();
    append_values(rows.back(), "  " + formatSeconds(busy),
                  formatSeconds(expected), formatRatio(busy, expected));
  }
  return drawHeading("Stages", shown.size() < planned.size()
                                   ? formatv("{0} of {1}, with the fullest{2}",
                                             shown.size(), planned.size(),
                                             isTraced ? " and the busiest" : "")
                                         .str()
                                   : "") +
         drawTable(rows, "lrrrrr");
}

std::string RunScreen::drawPeak() const {
  JsonReader memory = run["memory"];
  if (!memory.exists())
    return "";
  auto compare = [&](StringRef key) {
    int64_t bytes = memory[key].integer();
    std::string words = paint(Style::Bold, formatBytes(bytes));
    if (!plan.exists())
      return words;
    int64_t planned = plan[key].integer();
    return words +
           (bytes > planned ? ", " + paint(Style::Red, "over") + " the "
                            : " of the ") +
           formatBytes(planned) + " planned";
  };
  std::string words = "the fullest rank took " + compare("peak_bytes");
  if (memory["host_bytes"].integer() > 0)
    words += ", and the largest host pool " + compare("host_bytes");
  std::string note = "measured";
  if (run["device"].exists())
    note += isOnCpu() ? ": the resident pages of a rank's arena"
                      : ": all that the driver counts on a GPU";
  return drawHeading("Memory", note) + drawParagraph(words);
}

Expected<std::string> oslo::renderRunReport(json::Value run) {
  makeStringsPrintable(run);
  const json::Object *fields = run.getAsObject();
  if (!fields || fields->getInteger("version") != kRunReportVersion)
    return makeError("wanted the report of a run with \"version\": {0}",
                     kRunReportVersion);
  std::string problem;
  std::string text = RunScreen(run, *fields, problem).draw();
  if (!problem.empty())
    return makeError("in the report of the run, {0}",
                     StringRef(problem).split('.').second);
  return text;
}
