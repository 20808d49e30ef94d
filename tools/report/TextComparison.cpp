//===- TextComparison.cpp - Plans side by side, as text -------------------===//

#include "passes/plan/cost/StepTime.h"
#include "passes/plan/json/LayoutWords.h"
#include "passes/plan/json/Summary.h"
#include "passes/plan/text/Bytes.h"
#include "tools/report/Comparison.h"
#include "tools/report/Format.h"
#include "tools/report/TextSections.h"

#include <cmath>

using namespace llvm;
using namespace oslo;
using namespace oslo::report;

namespace {
/// The rows of one rival's table: a name, the two values, and their gap.
class ComparisonTable {
public:
  using Format = std::string (*)(double);

  ComparisonTable(const JsonReader &base, const JsonReader &rival)
      : base(base["figures"]), rival(rival["figures"]),
        rows{{"", paint(Style::Dim, base["name"].text()),
              paint(Style::Dim, rival["name"].text()),
              paint(Style::Dim, "difference")}} {}

  void addDifferences(const JsonReader &differences);
  void addTotal(const std::string &title, StringRef key, Format format);
  /// With no gap, which would be read as a ratio.
  void addShare(StringRef title, StringRef key) {
    rows.push_back({paint(Style::Bold, title), formatShare(base[key].number()),
                    formatShare(rival[key].number())});
  }
  /// The parts of a total that either plan has, as their titles and keys in
  /// `group`, with a bar for each gap.
  void addParts(StringRef group,
                ArrayRef<std::pair<StringRef, StringRef>> parts, Format format);
  std::string draw() const { return drawTable(rows, "lrrrl"); }

private:
  Row &addRow(std::string title, double ours, double theirs, Format format);

  JsonReader base, rival;
  std::vector<Row> rows;
};
} // namespace

void ComparisonTable::addDifferences(const JsonReader &differences) {
  constexpr size_t kValueWidth = 15;
  for (const JsonReader &difference : differences.items())
    rows.push_back({difference["key"].text(),
                    shorten(difference["base"].text(), kValueWidth),
                    shorten(difference["rival"].text(), kValueWidth)});
}

Row &ComparisonTable::addRow(std::string title, double ours, double theirs,
                             Format format) {
  double gap = theirs - ours;
  return rows.emplace_back(
      Row{std::move(title), format(ours), format(theirs),
          gap == 0 ? "" : spellSign(gap) + format(std::abs(gap))});
}

void ComparisonTable::addTotal(const std::string &title, StringRef key,
                               Format format) {
  if (base[key].number() + rival[key].number() > 0)
    addRow(paint(Style::Bold, title), base[key].number(), rival[key].number(),
           format);
}

void ComparisonTable::addParts(StringRef group,
                               ArrayRef<std::pair<StringRef, StringRef>> parts,
                               Format format) {
  constexpr double kWidth = 5;
  auto getGap = [&](StringRef key) {
    return rival[group][key].number() - base[group][key].number();
  };
  double widest = 0;
  for (auto [title, key] : parts)
    widest = std::max(widest, std::abs(getGap(key)));
  for (auto [title, key] : parts) {
    double ours = base[group][key].number(), gap = getGap(key);
    if (ours == 0 && gap == 0)
      continue;
    std::string bar;
    while (gap != 0 &&
           double(bar.size()) < kWidth * std::abs(gap) / widest - 0.5)
      bar += gap > 0 ? '+' : '-';
    addRow("  " + title.str(), ours, rival[group][key].number(), format)
        .push_back(paint(gap > 0 ? Style::Red : Style::Green, bar));
  }
}

static std::string formatTime(double seconds) {
  return seconds == 0 ? "0" : formatSeconds(seconds);
}

static std::string formatMemory(double bytes) {
  return bytes == 0 ? "0" : formatBytes(int64_t(std::min(bytes, 0x1p62)));
}

static std::string drawTerms(const JsonReader &comparison,
                             const JsonReader &rival) {
  ComparisonTable table(comparison["base"], rival);
  table.addDifferences(rival["job_differences"]);
  table.addDifferences(rival["layout_differences"]);
  table.addTotal(comparison["unit"].text() + "/s", "per_second", formatLarge);
  table.addShare("MFU", "mfu");
  table.addTotal("step", "step_seconds", formatTime);
  SmallVector<std::pair<StringRef, StringRef>> parts;
  for (const TimeTerm &term : kTimeTerms)
    parts.emplace_back(nameCause(term, {comparison["base"], rival}), term.key);
  table.addParts("time", parts, formatTime);
  table.addTotal("the fullest device", "peak_bytes", formatMemory);
  parts.clear();
  for (StringRef kind : kMemoryKinds)
    parts.emplace_back(kind, kind);
  table.addParts("memory", parts, formatMemory);
  table.addTotal("on the host", "host_bytes", formatMemory);
  return table.draw();
}

std::string report::drawComparison(const JsonReader &comparison) {
  std::string text;
  for (const JsonReader &rival : comparison["rivals"].items()) {
    bool isPlanned = rival["figures"].exists();
    text += drawHeading("Versus " + rival["origin"].text(),
                        isPlanned ? "predicted" : "");
    if (isPlanned)
      text += drawParagraph(rival["description"].text(),
                            rival["name"].text() + ": ") +
              drawTerms(comparison, rival) + "\n";
    text += drawParagraph(rival["verdict"].text());
    std::string note = isPlanned ? explainRegathering(rival["layout"],
                                                      rival["figures"]["time"])
                                 : "";
    if (!note.empty())
      text += drawParagraph(note, rival["name"].text() + ": ");
    if (rival["wins"].flag(false) && rival["job_differences"].items().empty())
      text += drawParagraph("take it with --pin " + rival["pins"].text(), "→ ");
  }
  return text;
}

Expected<std::string> oslo::renderComparison(json::Value json) {
  makeStringsPrintable(json);
  std::string problem;
  JsonReader comparison(json, problem);
  JsonReader base = comparison["base"];
  std::string text =
      paint(Style::Bold, base["origin"].text()) + "\n" +
      drawParagraph(base["description"].text(), base["name"].text() + ": ") +
      drawComparison(comparison);
  if (problem.empty() && comparison["version"].integer() != kPlanVersion)
    problem = "the comparison has another version than " +
              std::to_string(kPlanVersion) + "; compare the plans again";
  if (!problem.empty())
    return createStringError(problem);
  return text;
}
