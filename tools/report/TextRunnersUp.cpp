//===- TextRunnersUp.cpp - The plans that lost, as text -------------------===//

#include "passes/plan/cost/StepTime.h"
#include "passes/plan/json/LayoutWords.h"
#include "passes/plan/text/Bytes.h"
#include "tools/report/Format.h"
#include "tools/report/TextSections.h"

#include "llvm/ADT/STLExtras.h"

using namespace llvm;
using namespace oslo;
using namespace oslo::report;

/// By its mesh, or if that is the plan's, by what sets it apart.
static std::string nameRunnerUp(const JsonReader &other,
                                const JsonReader &plan) {
  JsonReader ours = plan["layout"], theirs = other["layout"];
  auto isAlike = [&](StringRef key) {
    return ours[key].integer(1) == theirs[key].integer(1);
  };
  if (!all_of(ArrayRef<StringRef>{"dp", "ep", "tp", "sp", "cp", "d", "h", "w",
                                  "pp"},
              isAlike))
    return other["mesh"].text() +
           (theirs["tp"].integer() > 1
                ? ",sp=" + std::to_string(theirs["sp"].integer())
                : "");
  for (StringRef key : {"tp_mode", "cp_mode", "schedule"})
    if (ours[key].text() != theirs[key].text())
      return "this mesh, " + key.str() + "=" + theirs[key].text();
  if (!isAlike("zero"))
    return "this mesh, zero=" + std::to_string(theirs["zero"].integer());
  StringRef key =
      ours["remat"].text() != theirs["remat"].text() ? "remat" : "swap";
  return "this mesh, " + key.str() + "=" + theirs[key].text();
}

static std::string nameMainLoss(const JsonReader &other,
                                const JsonReader &plan) {
  if (!other["fits"].flag())
    return "needs " + formatBytes(other["peak_bytes"].integer());
  auto getLoss = [&](const TimeTerm &term) {
    return other["time"][term.key].number() - plan["time"][term.key].number();
  };
  const TimeTerm &worst = *std::ranges::max_element(kTimeTerms, {}, getLoss);
  return getLoss(worst) > 0 ? nameCause(worst, {plan, other}).str() : "";
}

static bool isEstimate(const JsonReader &other) {
  return !other["simulated"].flag();
}

/// The first few, a line each.
static std::string drawNearest(const JsonReader &plan,
                               ArrayRef<JsonReader> others) {
  constexpr size_t kMostRows = 3, kNameWidth = 32;
  if (others.empty())
    return "";
  std::vector<Row> rows;
  for (const JsonReader &other : others.take_front(kMostRows)) {
    double gap =
        other["step_seconds"].number() / plan["step_seconds"].number() - 1;
    std::string share = formatShare(std::abs(gap));
    rows.push_back({shorten(nameRunnerUp(other, plan), kNameWidth),
                    (isEstimate(other) ? "≈ " : "") +
                        formatSeconds(other["step_seconds"].number()),
                    share.starts_with("<") ? share : spellSign(gap) + share,
                    paint(Style::Dim, nameMainLoss(other, plan))});
  }
  std::string note = "predicted, with where each loses";
  if (any_of(others.take_front(kMostRows), isEstimate))
    note += "; ≈ estimated";
  return drawHeading("Runners-up", note + "; see --full") +
         drawTable(rows, "lrrl");
}

std::string report::drawRunnersUp(const JsonReader &plan, bool isFull) {
  std::vector<JsonReader> others = plan["runners_up"].items();
  if (!isFull || others.empty())
    return drawNearest(plan, others);
  std::string text = drawHeading(
      "Runners-up", "predicted; " +
                        formatCount(plan["candidates"].integer(), "plan") +
                        " searched");
  for (const JsonReader &other : others)
    text +=
        drawParagraph(paint(Style::Bold, other["pins"].text())) +
        drawParagraph(formatSeconds(other["step_seconds"].number()) + " and " +
                          formatBytes(other["peak_bytes"].integer()) +
                          (other["simulated"].flag() ? ", simulated. "
                                                     : ", estimated. ") +
                          other["reason"].text(),
                      /*bullet=*/"  ");
  return text;
}
