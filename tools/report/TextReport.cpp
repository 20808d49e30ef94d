//===- TextReport.cpp - A plan on one screen ------------------------------===//

#include "tools/report/TextReport.h"

#include "passes/plan/cluster/Bytes.h"
#include "passes/plan/cost/StepTime.h"
#include "tools/report/ForecastReport.h"
#include "tools/report/Format.h"
#include "tools/report/TrainerReport.h"

#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

using namespace llvm;
using namespace oslo;
using namespace oslo::report;

static constexpr int kBarWidth = 28;
/// Longer lists are cut, to keep to one screen.
static constexpr size_t kMaxRows = 8;
static constexpr size_t kMaxRunnersUp = 4;

static std::string formatSize(const JsonReader &bytes) {
  return formatBytes(bytes.integer());
}

//===----------------------------------------------------------------------===//
// Model and layout
//===----------------------------------------------------------------------===//

static std::string drawTitle(const JsonReader &plan) {
  JsonReader model = plan["model"];
  JsonReader cluster = plan["cluster"];
  int64_t devices = cluster["devices"].integer();
  std::string hardware = formatCount(
      devices, nameDevice(cluster["target"].text(), cluster["name"].text()));
  std::string step = formatCount(model["batch"].integer(), "sample");
  if (model["tokens"].exists())
    step += " (" + formatCount(model["tokens"].integer(), "token") + ")";
  double all = model["parameters"].number();
  std::string size = formatLarge(all) + " parameters";
  if (JsonReader trained = model["trained_parameters"];
      trained.exists() && formatLarge(trained.number()) != formatLarge(all))
    size += " (" + formatLarge(trained.number()) + " trained)";
  return paint(Style::Bold, model["name"].text() + " on " + hardware) + "\n" +
         drawParagraph(formatv("{0}, {1}, {2}, {3} a step", size,
                               model["dtype"].text(), plan["optimizer"].text(),
                               step)
                           .str());
}

/// The kinds of parallelism among whose ranks ZeRO shares the state.
static SmallVector<std::string> describeReplicas(const JsonReader &layout) {
  SmallVector<std::string> parts;
  if (int64_t dp = layout["dp"].integer(); dp > 1) {
    parts.push_back(formatv("{0}-way data parallel", dp));
    if (int64_t ep = layout["ep"].integer(1); ep > 1)
      parts.back() += formatv(" with experts over {0}", ep);
  }
  if (int64_t cp = layout["cp"].integer(1); cp > 1)
    parts.push_back(formatv("{0}-way context parallel", cp));
  SmallVector<std::string> tiles;
  for (auto [key, name] :
       {std::pair("d", "deep"), {"h", "high"}, {"w", "wide"}})
    if (int64_t size = layout[key].integer(1); size > 1)
      tiles.push_back(formatv("{0} {1}", size, name));
  if (!tiles.empty())
    parts.push_back("tiles " + join(tiles, " and "));
  return parts;
}

static std::string getTensorMode(const JsonReader &layout) {
  return layout["tp_mode"].exists() ? layout["tp_mode"].text() : "1d";
}

static std::string describeTensorRanks(const JsonReader &layout) {
  int64_t tp = layout["tp"].integer();
  std::string words = formatv("{0}-way tensor{1} parallel", tp,
                              layout["sp"].integer() ? " and sequence" : "");
  std::string mode = getTensorMode(layout);
  if (mode == "1d")
    return words;
  int64_t depth = std::max<int64_t>(layout["tp_depth"].integer(1), 1);
  return formatv("{0} ({1}-D: {2}{3} by {3})", words,
                 StringRef(mode).rtrim('d'),
                 depth > 1 ? std::to_string(depth) + " by " : "",
                 std::llround(std::sqrt(tp / depth)));
}

static std::string describeMesh(const JsonReader &layout) {
  SmallVector<std::string> parts = describeReplicas(layout);
  bool hasReplicas = !parts.empty() || layout["tp_depth"].integer(1) > 1;
  if (layout["tp"].integer() > 1)
    parts.push_back(describeTensorRanks(layout));
  if (int64_t zero = layout["zero"].integer(0); zero > 0 && hasReplicas)
    parts.front() += formatv(" (ZeRO {0})", zero);
  int64_t pp = layout["pp"].integer();
  int64_t chunks = layout["chunks"].integer(1);
  if (pp > 1 || chunks > 1)
    parts.push_back(
        formatv("{0}{1} ({2})", formatCount(pp, "stage"),
                chunks > 1 ? " of " + formatCount(chunks, "chunk") : "",
                layout["schedule"].text()));
  return parts.empty() ? "one device" : join(parts, " × ");
}

/// Whether the plan was read from a file, so that no other was tried.
static bool isStored(const JsonReader &plan) {
  return plan["candidates"].integer(1) == 0;
}

/// Only where it matters: on several nodes, with axes to choose from.
static std::string drawOrder(const JsonReader &plan) {
  JsonReader order = plan["layout"]["order"];
  if (!order.exists() || !StringRef(order.text()).contains('/'))
    return "";
  int64_t perNode = plan["cluster"]["devices_per_node"].integer();
  if (plan["cluster"]["devices"].integer() <= perNode)
    return "";
  return drawParagraph(
      formatv("placed as {0}, the last axis innermost, on nodes of {1}",
              order.text(), formatCount(perNode, "device"))
          .str());
}

static std::string drawLayout(const JsonReader &plan) {
  JsonReader layout = plan["layout"];
  std::string batches = formatCount(plan["microbatches"].integer(),
                                    "micro-batch", "micro-batches") +
                        " of " +
                        formatCount(layout["microbatch"].integer(), "sample");
  if (layout["dp"].integer() > 1)
    batches += " on each replica";
  if (plan["ghost_batches"].flag(false))
    batches +=
        "; statistics across samples cover ghost batches of " +
        std::to_string(layout["microbatch"].integer() * layout["dp"].integer());
  bool splitsAttention =
      layout["cp"].integer(1) > 1 ||
      (layout["sp"].integer() && getTensorMode(layout) != "1d");
  if (layout["attention"].text() == "unfused")
    batches += "; attention is unfused";
  else if (splitsAttention && plan["model"]["attends"].flag(false))
    batches += layout["cp_mode"].text() == "ring"
                   ? "; attention passes keys round a ring"
                   : "; attention trades the sequence for heads";
  return drawHeading(plan["fits"].flag() || isStored(plan) ? "Layout"
                                                           : "Nearest layout") +
         drawParagraph(describeMesh(layout)) + drawOrder(plan) +
         drawParagraph(batches);
}

//===----------------------------------------------------------------------===//
// Time
//===----------------------------------------------------------------------===//

static std::string drawTime(const JsonReader &plan) {
  double step = plan["step_seconds"].number();
  JsonReader model = plan["model"];
  StringRef unit = model["tokens"].exists() ? "tokens" : "samples";
  double work = model[unit == "tokens" ? unit : "batch"].number();
  std::vector<Row> rows;
  for (auto [key, label, _] : kTimeTerms) {
    JsonReader term = plan["time"][key];
    double seconds = term.exists() ? term.number() : 0;
    if (seconds == 0)
      continue;
    Style style = key == "compute" ? Style::Green : Style::Yellow;
    rows.push_back({label.str(),
                    drawBar({{seconds / step, "█", style}}, kBarWidth),
                    formatSeconds(seconds), formatShare(seconds / step)});
  }
  std::string summary = formatv(
      "{0} a step, {1} {2}/s, {3} MFU", paint(Style::Bold, formatSeconds(step)),
      formatLarge(work / step), unit, formatShare(plan["mfu"].number()));
  return drawHeading("Time", "predicted") + drawParagraph(summary) +
         drawTable(rows, "llrr");
}

//===----------------------------------------------------------------------===//
// Memory
//===----------------------------------------------------------------------===//

namespace {
struct MemoryUse {
  StringRef key, glyph;
  Style style;
};

/// Neighbouring stages that would print alike.
struct StageRun {
  size_t first, last;
  int64_t peakBytes;
  Row cells;
};
} // namespace

static constexpr MemoryUse kMemoryUses[] = {{"parameters", "█", Style::Blue},
                                            {"gradients", "▓", Style::Cyan},
                                            {"optimizer", "▒", Style::Magenta},
                                            {"activations", "░", Style::Green},
                                            {"reserve", "▪", Style::Yellow}};

static std::string describeCalls(const JsonReader &stage, bool hasPolicies) {
  SmallVector<std::string> parts;
  for (auto [key, verb] : {std::pair("recomputed", "recompute"),
                           {"swapped", "swap"},
                           {"offloaded", "offload"}})
    if (int64_t count = stage[key].integer(0); count > 0)
      parts.push_back(formatv("{0} {1}", count, verb));
  if (hasPolicies)
    parts.emplace_back("policies apply");
  return formatCount(stage["calls"].integer(), "call") + ": " +
         (parts.empty() ? "all kept" : join(parts, ", "));
}

static std::vector<StageRun> findStageRuns(ArrayRef<JsonReader> stages,
                                           int64_t budget, double scale,
                                           bool hasPolicies) {
  std::vector<StageRun> runs;
  for (auto [index, stage] : enumerate(stages)) {
    SmallVector<BarPart> parts;
    for (auto [key, glyph, style] : kMemoryUses)
      parts.push_back({stage["memory"][key].number() / scale, glyph, style});
    int64_t peak = stage["peak_bytes"].integer();
    Row cells{drawBar(parts, kBarWidth),
              peak > budget ? paint(Style::Red, formatBytes(peak) + "!")
                            : formatBytes(peak),
              describeCalls(stage, hasPolicies)};
    if (!runs.empty() && runs.back().cells == cells)
      runs.back().last = index;
    else
      runs.push_back({index, index, peak, std::move(cells)});
  }
  return runs;
}

/// Of a long pipeline, it shows both ends and the fullest stage.
static std::vector<Row> listStages(ArrayRef<StageRun> runs) {
  const StageRun *fullest = max_element(runs, [](const auto &a, const auto &b) {
    return a.peakBytes < b.peakBytes;
  });
  const Row gap{"…"};
  std::vector<Row> rows;
  for (auto [index, run] : enumerate(runs)) {
    if (runs.size() <= kMaxRows || index < 2 || index + 2 >= runs.size() ||
        &run == fullest) {
      std::string label = "stage " + std::to_string(run.first);
      if (run.first != run.last)
        label += "–" + std::to_string(run.last);
      rows.push_back({label});
      append_range(rows.back(), run.cells);
    } else if (rows.back() != gap) {
      rows.push_back(gap);
    }
  }
  return rows;
}

static std::string drawHost(const JsonReader &plan) {
  int64_t bytes = plan["host_bytes"].integer(0);
  if (bytes == 0)
    return "";
  int64_t budget = plan["host_budget_bytes"].integer();
  std::string size = formatBytes(bytes);
  return drawParagraph("on the host: at most " +
                       (bytes > budget ? paint(Style::Red, size + "!") : size) +
                       " of " + formatBytes(budget) + " for each device");
}

static std::string describeAxes(const JsonReader &axes) {
  return "over " +
         join(map_range(axes.items(), std::mem_fn(&JsonReader::text)), ", ");
}

static std::string drawReserve(const JsonReader &plan) {
  std::vector<JsonReader> stages = plan["stages"].items();
  auto fullest =
      std::ranges::max_element(stages, {}, [](const JsonReader &stage) {
        return stage["peak_bytes"].integer();
      });
  if (fullest == stages.end() || !(*fullest)["reserve"].exists() ||
      (*fullest)["memory"]["reserve"].integer() == 0)
    return "";
  JsonReader reserve = (*fullest)["reserve"];
  std::vector<Row> rows{
      {formatSize(reserve["context"]), "CUDA context"},
      {formatSize(reserve["workspace"]), "workspace of cuBLASLt and cuDNN"}};
  for (const JsonReader &communicator : reserve["communicators"].items()) {
    std::string words = formatv(
        "NCCL, {0} {1}", formatCount(communicator["ranks"].integer(), "rank"),
        describeAxes(communicator["axes"]));
    if (!communicator["carries_tensors"].flag())
      words += "; only sums numbers";
    if (int64_t peers = communicator["peers"].integer(); peers > 0)
      words += "; sends to " + formatCount(peers, "peer");
    rows.push_back({formatSize(communicator["bytes"]), words});
  }
  return drawHeading("Reserve",
                     "estimated; outside the arena of the fullest device") +
         drawTable(rows, "rl");
}

static std::string drawMemory(const JsonReader &plan) {
  int64_t budget = plan["budget_bytes"].integer();
  int64_t peak = plan["peak_bytes"].integer();
  // Against a far larger budget, the bars would be too short to read.
  int64_t scale = peak < budget / 4 ? peak : std::max(budget, peak);
  std::string note = "planned; the budget is " + formatBytes(budget);
  if (scale != budget)
    note += ", and a full bar " + formatBytes(scale);
  std::vector<JsonReader> stages = plan["stages"].items();
  SmallVector<std::string> legend;
  for (const MemoryUse &use : kMemoryUses)
    if (any_of(stages, [&](const JsonReader &stage) {
          return stage["memory"][use.key].number() > 0;
        }))
      legend.push_back(paint(use.style, use.glyph) + " " + use.key.str());
  bool hasPolicies =
      any_of(plan["activations"].items(), [](const JsonReader &activation) {
        return activation["policy"].text() != "auto";
      });
  return drawHeading("Memory of each device", note) +
         drawTable(
             listStages(findStageRuns(stages, budget,
                                      static_cast<double>(scale), hasPolicies)),
             "llrl") +
         drawTable({Row(legend.begin(), legend.end())},
                   std::string(legend.size(), 'l')) +
         drawHost(plan) + drawReserve(plan);
}

/// Only where it tells why nothing fits.
static std::string drawPeak(const JsonReader &plan) {
  std::vector<JsonReader> all = plan["peak_tensors"].items();
  if (all.empty() || !plan["least_budget_bytes"].exists())
    return "";
  std::vector<Row> rows;
  for (const JsonReader &tensors : ArrayRef(all).take_front(kMaxRows)) {
    int64_t count = tensors["count"].integer();
    rows.push_back({formatSize(tensors["bytes"]), tensors["kind"].text(),
                    tensors["name"].text(),
                    count > 1 ? formatCount(count, "buffer") : ""});
  }
  return drawHeading("At the peak", "the largest on the fullest device") +
         drawTable(rows, "rllr");
}

//===----------------------------------------------------------------------===//
// Collectives and alternatives
//===----------------------------------------------------------------------===//

static std::string drawCollectives(const JsonReader &plan) {
  std::vector<Row> rows;
  for (const JsonReader &segment : plan["segments"].items()) {
    std::string label = formatv("{0} × {1}", segment["calls"].integer(),
                                segment["name"].text());
    for (const JsonReader &collective : segment["collectives"].items()) {
      rows.push_back({std::exchange(label, ""),
                      std::to_string(collective["count"].integer()),
                      collective["kind"].text(),
                      describeAxes(collective["axes"]),
                      formatSize(collective["bytes"])});
    }
  }
  if (rows.empty())
    return "";
  if (size_t count = rows.size(); count > kMaxRows) {
    rows.resize(kMaxRows - 1);
    rows.push_back({formatv("… {0} more", count - rows.size())});
  }
  return drawHeading("Collectives", "in each call, for each micro-batch") +
         drawTable(rows, "lrllr");
}

static std::string drawRunnersUp(const JsonReader &plan) {
  std::vector<JsonReader> others = plan["runners_up"].items();
  if (others.empty())
    return "";
  std::string text = drawHeading(
      "Runners-up", "predicted; " +
                        formatCount(plan["candidates"].integer(), "plan") +
                        " searched");
  std::vector<Row> rows;
  for (const JsonReader &other : ArrayRef(others).take_front(kMaxRunnersUp))
    rows.push_back(
        {other["pins"].text(), formatSeconds(other["step_seconds"].number()),
         formatSize(other["peak_bytes"]),
         other["simulated"].flag(false) ? "simulated" : "estimated"});
  // Each reason goes under its row, as it can be a line long.
  std::string table = drawTable(rows, "lrrl");
  SmallVector<StringRef> lines;
  SplitString(table, lines, "\n");
  for (auto [line, other] : zip(lines, others))
    text += line.str() + "\n    " + paint(Style::Dim, other["reason"].text()) +
            "\n";
  return text;
}

/// In which budgets the plan does not fit, and what would do.
static std::string describeBudgets(const JsonReader &plan) {
  SmallVector<std::string> budgets;
  SmallVector<std::string> needs;
  for (auto [key, place] : {std::pair("budget_bytes", " a device"),
                            {"host_budget_bytes", " on the host"}}) {
    JsonReader least = plan["least_" + std::string(key)];
    if (!least.exists())
      continue;
    budgets.push_back(formatSize(plan[key]) + place);
    needs.push_back(formatSize(least) + place);
  }
  return "in " + join(budgets, " and ") +
         (isStored(plan) ? "; it needs " : "; the least that would is ") +
         join(needs,
              plan["needs_both_budgets"].flag(false) ? " and " : ", or ");
}

std::string oslo::describeShortfall(const JsonReader &plan) {
  return (isStored(plan) ? "the plan does not fit " : "no plan fits ") +
         describeBudgets(plan);
}

static std::string drawVerdict(const JsonReader &plan) {
  std::string verdict =
      plan["fits"].flag()
          ? paint(Style::Green, "Fits") + ": the fullest device takes " +
                formatSize(plan["peak_bytes"]) + " of " +
                formatSize(plan["budget_bytes"])
          : paint(Style::Red,
                  isStored(plan) ? "Does not fit" : "Nothing fits") +
                " " + describeBudgets(plan);
  verdict = "\n" + verdict + "\n";
  for (const JsonReader &advice : plan["advice"].items())
    verdict += drawParagraph(advice.text(), "→ ");
  return verdict;
}

Expected<std::string> oslo::renderTextReport(StringRef planJson, bool color) {
  Expected<json::Value> json = json::parse(planJson);
  if (!json)
    return createStringError("the plan is not JSON: " +
                             toString(json.takeError()));
  std::string problem;
  JsonReader plan(*json, problem);
  if (int64_t version = plan["version"].integer();
      problem.empty() && version != kPlanVersion)
    problem =
        formatv("the plan has version {0}, wanted {1}", version, kPlanVersion);

  std::string text;
  for (auto draw :
       {drawTitle, drawLayout, drawTime, renderForecast, drawMemory, drawPeak,
        drawCollectives, drawRunnersUp, drawVerdict, renderTrainer})
    text += draw(plan);
  if (!problem.empty())
    return createStringError(problem);
  return color ? text : removeStyles(text);
}
