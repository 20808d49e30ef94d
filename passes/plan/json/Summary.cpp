//===- Summary.cpp - What every report says of a plan ---------------------===//

#include "passes/plan/json/Summary.h"

#include "passes/plan/cost/StepTime.h"
#include "passes/plan/json/Bottleneck.h"
#include "passes/plan/json/LayoutWords.h"
#include "passes/plan/json/Numbers.h"
#include "passes/plan/json/PlanFacts.h"
#include "passes/plan/problem/LayoutPins.h"
#include "passes/plan/text/Bytes.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

#include <cmath>

using namespace llvm;
using namespace oslo;
using namespace oslo::report;

std::string oslo::explainRegathering(const JsonReader &layout,
                                     const JsonReader &time) {
  if (!layout["sp"].integer(0) || !layout["remat"].exists() ||
      layout["remat"].text() != "none" || time["recompute"].number() == 0)
    return "";
  return "under sp, even remat=none gathers again and recomputes cheap ops";
}

void oslo::addSummary(json::Object &plan, const Pins &pins) {
  json::Value json = std::move(plan);
  std::string problem;
  JsonReader reader(json, problem);
  std::vector<std::string> notes = listLayoutNotes(reader);
  notes.push_back(explainRegathering(reader["layout"], reader["time"]));
  std::erase(notes, "");
  json::Object summary{{"layout", describeMesh(reader["layout"])},
                       {"notes", json::Array(notes)},
                       {"bottleneck", describeBottleneck(reader, pins)},
                       {"pins", spellLayoutPins(*json.getAsObject())}};
  plan = std::move(*json.getAsObject());
  plan["summary"] = std::move(summary);
}

std::string oslo::describeBudgets(const JsonReader &plan) {
  SmallVector<std::string> budgets;
  SmallVector<std::string> needs;
  for (auto [key, place] : {std::pair("budget_bytes", " a device"),
                            {"host_budget_bytes", " on the host"}}) {
    JsonReader least = plan["least_" + std::string(key)];
    if (!least.exists())
      continue;
    budgets.push_back(formatBytes(plan[key].integer()) + place);
    needs.push_back(formatBytes(least.integer()) + place);
  }
  return "in " + join(budgets, " and ") +
         (isStoredPlan(plan) ? "; it needs " : "; the least that would is ") +
         join(needs,
              plan["needs_both_budgets"].flag(false) ? " and " : ", or ");
}

std::string oslo::describeShortfall(const JsonReader &plan) {
  return (isStoredPlan(plan) ? "the plan does not fit " : "no plan fits ") +
         describeBudgets(plan);
}

std::string oslo::describeSpeed(double base, double other) {
  bool isSlower = other > base;
  double ratio = isSlower ? other / base : base / other;
  if (ratio < 1 + kSpeedTie)
    return "as fast";
  if (ratio >= 2)
    return formatLarge(ratio) +
           (isSlower ? " times as slow" : " times as fast");
  return formatShare(ratio - 1) + (isSlower ? " slower" : " faster");
}

std::string oslo::describeTimeGaps(const JsonReader &base,
                                   const JsonReader &other) {
  constexpr size_t kNamed = 3;
  // Of the largest gap, and of the step.
  constexpr double kMinor = 0.15, kNegligible = 2e-4;
  SmallVector<std::pair<double, StringRef>> gaps;
  double step = 0, net = 0;
  for (const TimeTerm &term : kTimeTerms) {
    step += base["time"][term.key].number();
    gaps.emplace_back(other["time"][term.key].number() -
                          base["time"][term.key].number(),
                      nameCause(term, {base, other}));
    net += gaps.back().first;
  }
  std::ranges::stable_sort(gaps, std::greater(),
                           [](const auto &gap) { return std::abs(gap.first); });
  double least =
      std::max(kMinor * std::abs(gaps.front().first), kNegligible * step);
  gaps.truncate(kNamed);
  erase_if(gaps, [&](const auto &gap) { return std::abs(gap.first) <= least; });
  // What explains the outcome comes first.
  std::ranges::stable_sort(gaps, std::greater(), [&](const auto &gap) {
    return net < 0 ? -gap.first : gap.first;
  });
  return join(map_range(gaps,
                        [](const auto &gap) {
                          return gap.second.str() + " " + spellSign(gap.first) +
                                 formatSeconds(std::abs(gap.first));
                        }),
              "; ");
}
