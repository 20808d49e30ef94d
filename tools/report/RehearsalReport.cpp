//===- RehearsalReport.cpp - A rehearsal as text --------------------------===//

#include "tools/report/RehearsalReport.h"

#include "passes/plan/text/JsonReader.h"
#include "tools/report/Format.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

using namespace llvm;
using namespace oslo;
using namespace oslo::report;

static std::string describeDevices(const JsonReader &side) {
  return formatCount(side["devices"].integer(),
                     side["target"].text() == "cpu"
                         ? "CPU rank"
                         : side["cluster"].text() + " GPU");
}

static std::string describeReference(const JsonReader &rehearsal) {
  int64_t ranks = rehearsal["reference"]["devices"].integer();
  return ranks == 1 ? "one rank" : formatCount(ranks, "data-parallel rank");
}

static std::string drawShrunk(const JsonReader &rehearsal) {
  JsonReader full = rehearsal["planned"], small = rehearsal["rehearsed"];
  std::vector<Row> rows;
  auto add = [&](const std::string &what, const std::string &from,
                 const std::string &to) {
    if (from != to)
      rows.push_back({what, from, "→", to});
  };
  add("parameters", formatLarge(full["parameters"].number()),
      formatLarge(small["parameters"].number()));
  for (const JsonReader &change : rehearsal["shrank"].items())
    add(change["what"].text(), formatv("{0:N}", change["from"].integer()),
        formatv("{0:N}", change["to"].integer()));
  add("dtype", full["dtype"].text(), small["dtype"].text());
  std::string text =
      drawHeading("Shrank") +
      (rows.empty() ? drawParagraph("nothing") : drawTable(rows, "lrlr"));
  for (const JsonReader &note : rehearsal["notes"].items())
    text += drawParagraph(note.text());
  return text;
}

static std::string drawKept(const JsonReader &small) {
  std::string text = drawHeading("Ran") + drawParagraph(small["pins"].text());
  text += drawParagraph(
      formatv("with {0}, the plan's splits, and the place, recomputation, "
              "swapping and offloading of its {1}",
              small["optimizer"].text(),
              formatCount(int64_t(small["placements"].items().size()), "call"))
          .str());
  if (small["ghost_batches"].flag())
    text += drawParagraph("Ghost batches change what is trained, so the "
                          "reference has the same ones.");
  return text;
}

static std::string formatError(const JsonReader &error) {
  if (!error.exists())
    return "infinite";
  return error.number() == 0
             ? "0"
             : formatv("{0}", format("%.1e", error.number())).str();
}

static std::string describeCheck(const JsonReader &check) {
  return check["name"].text() == "grad_norm" ? "gradient norm"
                                             : check["name"].text();
}

static Row dim(Row titles) {
  for (std::string &title : titles)
    title = paint(Style::Dim, title);
  return titles;
}

static std::string drawSteps(const json::Array &steps,
                             const std::string &reference) {
  constexpr size_t kShown = 5;
  std::vector<Row> rows{
      dim({"step", "loss", "reference", "gradient norm", "reference"})};
  for (auto [index, step] : enumerate(steps)) {
    if (index + 1 >= kShown && index + 1 < steps.size())
      continue;
    Row &row = rows.emplace_back(Row{std::to_string(index + 1)});
    for (StringRef key :
         {"loss", "reference_loss", "grad_norm", "reference_grad_norm"}) {
      std::optional<double> value = step.getAsObject()->getNumber(key);
      row.push_back(value ? formatv("{0}", format("%#.7g", *value)).str()
                          : "skipped");
    }
  }
  return drawHeading("Steps",
                     "run on CPU, on generated data, beside " + reference) +
         drawTable(rows, "rrrrr");
}

static std::string drawChecks(const JsonReader &rehearsal) {
  std::vector<Row> rows{dim({"", "", "difference", "tolerance", "largest in"})};
  std::string noise, notJudged;
  for (const JsonReader &check : rehearsal["checks"].items()) {
    rows.push_back({describeCheck(check),
                    check["agrees"].flag() ? paint(Style::Green, "agreed")
                                           : paint(Style::Red, "DIFFERED"),
                    formatError(check["difference"]),
                    formatError(check["tolerance"]), check["where"].text()});
    if (check["noise"].exists())
      noise += formatv("{0} {1} by {2}", noise.empty() ? "" : ",",
                       describeCheck(check), formatError(check["noise"]));
    if (auto names = check["not_judged"].items(); !names.empty())
      notJudged +=
          drawParagraph(formatv("Not judged, since they are mostly rounding: "
                                "the {0} of {1}, such as {2}.",
                                describeCheck(check),
                                formatCount(int64_t(names.size()), "tensor"),
                                names.front().text())
                            .str());
  }
  return drawHeading("Agreement", "relative; for weights, to their change") +
         drawTable(rows, "llrrl") +
         (noise.empty()
              ? ""
              : drawParagraph("Rounding alone moves the reference's" + noise +
                              ", which the tolerance allows for.")) +
         notJudged;
}

std::string oslo::renderRehearsal(const json::Value &given) {
  json::Value json = given;
  makeStringsPrintable(json);
  std::string problem;
  JsonReader rehearsal(json, problem);
  JsonReader full = rehearsal["planned"], small = rehearsal["rehearsed"];
  bool agrees = rehearsal["agrees"].flag();
  std::string title =
      formatv("{0} on {1}, rehearsed on {2}", full["name"].text(),
              describeDevices(full), describeDevices(small));
  std::string verdict = formatv(
      "\n{0}: this layout {1} as {2} would\n",
      agrees ? paint(Style::Green, "Agreed") : paint(Style::Red, "Disagreed"),
      agrees ? "trains" : "does not train", describeReference(rehearsal));
  if (!full["fits"].flag())
    verdict += drawParagraph("At full size, the plan does not fit its budget.");
  return paint(Style::Bold, title) + "\n" + drawShrunk(rehearsal) +
         drawKept(small) +
         drawSteps(*json.getAsObject()->getArray("steps"),
                   describeReference(rehearsal)) +
         drawChecks(rehearsal) + verdict;
}

std::string oslo::describeDisagreement(const json::Value &json) {
  std::string problem;
  JsonReader rehearsal(json, problem);
  SmallVector<std::string> names;
  for (const JsonReader &check : rehearsal["checks"].items())
    if (!check["agrees"].flag())
      names.push_back(describeCheck(check));
  return formatv(
      "the layout and {0} disagree in {1}; if another --seed "
      "disagrees too, do not train with this plan, and please report "
      "it",
      describeReference(rehearsal), join(names, ", "));
}
