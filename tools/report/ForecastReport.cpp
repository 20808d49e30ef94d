//===- ForecastReport.cpp - Sweeps, days and costs as text ----------------===//

#include "tools/report/ForecastReport.h"

#include "passes/plan/text/Bytes.h"
#include "tools/report/Format.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

using namespace llvm;
using namespace oslo;
using namespace oslo::report;

/// "0.0042", "3.50", "812", "1,204,000".
static std::string formatAmount(double amount) {
  if (amount >= 999.5 && amount < 1e18)
    return formatv("{0:N}", std::llround(amount));
  return formatv("{0}", format(amount < 1 || amount >= 99.95 ? "%.3g"
                               : amount < 9.995              ? "%.2f"
                                                             : "%.1f",
                               amount));
}

static std::string formatDays(double days) {
  if (days >= 1)
    return formatAmount(days) + " days";
  double hours = 24 * days;
  return hours >= 1 ? formatAmount(hours) + " hours"
                    : formatAmount(60 * hours) + " minutes";
}

static std::string describeLength(const JsonReader &forecast) {
  for (StringRef unit : {"tokens", "samples"})
    if (forecast[unit].exists())
      return formatLarge(forecast[unit].number()) + " " + unit.str();
  return "";
}

/// The key, and what it is the cost of.
static std::pair<StringRef, StringRef> getUnitCost(const JsonReader &forecast) {
  if (forecast["cost_per_billion_tokens"].exists())
    return {"cost_per_billion_tokens", "1B tokens"};
  return {"cost_per_million_samples", "1M samples"};
}

static std::string describePrice(const JsonReader &forecast) {
  return formatv("at {0} a device-hour",
                 format("%g", forecast["price"].number()));
}

std::string oslo::renderForecast(const JsonReader &plan) {
  JsonReader forecast = plan["forecast"];
  if (!forecast.exists())
    return "";
  std::string text = drawHeading("Whole run", "predicted; steps alone");
  if (forecast["days"].exists())
    text += drawParagraph(
        formatv("{0} for {1}: {2}, {3} device-hours",
                paint(Style::Bold, formatDays(forecast["days"].number())),
                describeLength(forecast),
                formatCount(forecast["steps"].integer(), "step"),
                formatAmount(forecast["device_hours"].number()))
            .str());
  if (!forecast["price"].exists())
    return text;
  auto [key, unit] = getUnitCost(forecast);
  std::string cost =
      formatAmount(forecast[key].number()) + " for " + unit.str();
  if (forecast["cost"].exists())
    cost = paint(Style::Bold, formatAmount(forecast["cost"].number())) +
           " in all, or " + cost + ",";
  return text + drawParagraph("costs " + cost + " " + describePrice(forecast));
}

//===----------------------------------------------------------------------===//
// Sweeps
//===----------------------------------------------------------------------===//

namespace {
struct Figure {
  std::string title;
  std::function<std::string(const JsonReader &)> spell;
};
} // namespace

/// The columns for rows that fit, of which `example` is one.
static std::vector<Figure> listFigures(const JsonReader &example) {
  std::string unit =
      example["tokens_per_second"].exists() ? "tokens" : "samples";
  using Plan = const JsonReader &;
  std::vector<Figure> figures{
      {"step",
       [](Plan row) { return formatSeconds(row["step_seconds"].number()); }},
      {unit + "/s",
       [unit](Plan row) {
         return formatLarge(row[unit + "_per_second"].number());
       }},
      {"MFU", [](Plan row) { return formatShare(row["mfu"].number()); }},
      {"peak",
       [](Plan row) { return formatBytes(row["peak_bytes"].integer()); }}};
  JsonReader forecast = example["forecast"];
  auto add = [&](const std::string &title, StringRef key) {
    if (forecast[key].exists())
      figures.push_back({title, [key](Plan row) {
                           return formatAmount(row["forecast"][key].number());
                         }});
  };
  add("days", "days");
  add("cost", "cost");
  if (auto [key, amount] = getUnitCost(forecast); !forecast["cost"].exists())
    add("cost/" + amount.str(), key);
  return figures;
}

static std::string spellValue(const JsonReader &row, StringRef key) {
  JsonReader value = row["values"][key];
  if (key == "cluster")
    return value.text();
  return key == "memory" ? formatBytes(value.integer())
                         : std::to_string(value.integer());
}

static std::string explainMiss(const JsonReader &row) {
  if (row["error"].exists())
    return paint(Style::Red, "cannot be planned") + ": " + row["error"].text();
  SmallVector<std::string> needs;
  for (auto [key, place] : {std::pair("least_budget_bytes", " a device"),
                            {"least_host_budget_bytes", " on the host"}})
    if (row[key].exists())
      needs.push_back(formatBytes(row[key].integer()) + place);
  return paint(Style::Red, "does not fit") + ": needs " +
         join(needs, row["needs_both_budgets"].flag(false) ? " and " : ", or ");
}

/// What all rows share.
static std::string drawTitle(const JsonReader &row,
                             ArrayRef<std::string> keys) {
  auto isFixed = [&](StringRef key) { return !is_contained(keys, key); };
  std::string title = row["model"].text();
  if (isFixed("cluster")) {
    std::string device =
        nameDevice(row["target"].text(), row["cluster"].text());
    title += " on " + (isFixed("devices")
                           ? formatCount(row["devices"].integer(), device)
                           : device + "s");
  }
  SmallVector<std::string> facts{formatLarge(row["parameters"].number()) +
                                 " parameters"};
  if (isFixed("cluster"))
    facts.push_back(row["dtype"].text());
  if (isFixed("batch"))
    facts.push_back(formatCount(row["batch"].integer(), "sample") + " a step");
  if (isFixed("seq") && row["seq"].exists())
    facts.push_back(formatCount(row["seq"].integer(), "token") + " a sample");
  return paint(Style::Bold, title) + "\n" + drawParagraph(join(facts, ", "));
}

static std::string describeFigures(const JsonReader &forecast) {
  std::string note = "predicted";
  if (forecast["days"].exists())
    note += ", for " + describeLength(forecast);
  if (forecast["price"].exists())
    note += ", " + describePrice(forecast);
  return note;
}

std::string oslo::renderSweep(const json::Value &given) {
  json::Value json = given;
  makeStringsPrintable(json);
  std::string problem;
  JsonReader sweep(json, problem);
  std::vector<JsonReader> rows = sweep["rows"].items();
  std::vector<std::string> keys;
  for (const JsonReader &key : sweep["swept"].items())
    keys.push_back(key.text());
  const JsonReader &example =
      *std::ranges::max_element(rows, {}, [](const JsonReader &row) {
        return std::pair(row["fits"].flag(), !row["error"].exists());
      });
  std::vector<Figure> figures = listFigures(example);

  std::vector<Row> table{keys};
  for (const Figure &figure : figures)
    table.back().push_back(figure.title);
  std::string alignments = std::string(table.back().size(), 'r') + "l";
  table.back().emplace_back("layout");
  for (std::string &title : table.back())
    title = paint(Style::Dim, title);
  for (const JsonReader &row : rows) {
    Row &cells = table.emplace_back();
    bool fits = row["fits"].flag();
    for (const std::string &key : keys)
      cells.push_back(spellValue(row, key));
    for (const Figure &figure : figures)
      cells.push_back(fits ? figure.spell(row) : "-");
    cells.push_back(fits ? row["pins"].text() : explainMiss(row));
  }
  return (example["error"].exists() ? "" : drawTitle(example, keys)) +
         drawHeading("Sweep", describeFigures(example["forecast"])) +
         drawTable(table, alignments);
}
