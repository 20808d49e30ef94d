//===- TextMemory.cpp - A plan's memory as text ---------------------------===//

#include "passes/plan/json/PlanFacts.h"
#include "passes/plan/text/Bytes.h"
#include "tools/report/Format.h"
#include "tools/report/TextSections.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

using namespace llvm;
using namespace oslo;
using namespace oslo::report;

namespace {
struct MemoryUse {
  StringRef key, glyph;
  Style style;
};

/// Neighbouring stages that share a row.
struct StageRun {
  size_t first, last, fullest;
};
} // namespace

static constexpr MemoryUse kMemoryUses[] = {{"parameters", "█", Style::Blue},
                                            {"gradients", "▓", Style::Cyan},
                                            {"optimizer", "▒", Style::Magenta},
                                            {"activations", "░", Style::Green},
                                            {"reserve", "▪", Style::Yellow}};

static std::string formatSize(const JsonReader &bytes) {
  return formatBytes(bytes.integer());
}

//===----------------------------------------------------------------------===//
// Stages
//===----------------------------------------------------------------------===//

/// The peaks within a run are at most `spread` apart, and a negative one keeps
/// all stages apart.
static std::vector<StageRun> findStageRuns(ArrayRef<int64_t> peaks,
                                           int64_t spread) {
  std::vector<StageRun> runs;
  int64_t least = 0;
  for (auto [stage, peak] : enumerate(peaks)) {
    least = std::min(least, peak);
    if (runs.empty() ||
        std::max(peaks[runs.back().fullest], peak) - least > spread) {
      runs.push_back({stage, stage, stage});
      least = peak;
    }
    runs.back().last = stage;
    if (peak > peaks[runs.back().fullest])
      runs.back().fullest = stage;
  }
  return runs;
}

/// With the least spread that leaves at most `rows` runs, but no less than a
/// bar could show.
static std::vector<StageRun> foldStages(ArrayRef<int64_t> peaks, size_t rows) {
  if (peaks.size() <= rows)
    return findStageRuns(peaks, /*spread=*/-1);
  int64_t high = *max_element(peaks), low = high / kBarWidth / 2;
  while (low < high) {
    int64_t middle = low + (high - low) / 2;
    if (findStageRuns(peaks, middle).size() > rows)
      low = middle + 1;
    else
      high = middle;
  }
  return findStageRuns(peaks, low);
}

static std::string flagExcess(int64_t bytes, int64_t budget) {
  return bytes > budget ? paint(Style::Red, formatBytes(bytes) + "!")
                        : formatBytes(bytes);
}

/// A bar for each run of stages, and how many of its calls save memory.
static std::string drawStages(const JsonReader &plan, double scale,
                              bool isFull) {
  constexpr size_t kMostRows = 6;
  std::vector<JsonReader> stages = plan["stages"].items();
  std::vector<int64_t> peaks;
  for (const JsonReader &stage : stages)
    peaks.push_back(stage["peak_bytes"].integer());
  std::vector<StageRun> runs = foldStages(peaks, isFull ? SIZE_MAX : kMostRows);

  std::vector<Row> rows{
      {"stage", runs.size() < stages.size() ? "the fullest of each row" : "",
       "peak"}};
  for (auto [first, last, fullest] : runs) {
    SmallVector<BarPart> parts;
    for (auto [key, glyph, style] : kMemoryUses)
      parts.push_back(
          {stages[fullest]["memory"][key].number() / scale, glyph, style});
    rows.push_back(
        {std::to_string(first) +
             (first == last ? "" : "–" + std::to_string(last)),
         drawBar(parts, kBarWidth),
         flagExcess(peaks[fullest], plan["budget_bytes"].integer())});
  }
  for (auto [key, title] : {std::pair("calls", "calls"),
                            {"recomputed", "recompute"},
                            {"swapped", "swap"},
                            {"offloaded", "offload"}}) {
    auto getCount = [&](StageRun run) {
      return stages[run.fullest][key].integer(0);
    };
    if (none_of(runs, getCount))
      continue;
    rows.front().emplace_back(title);
    for (auto [run, row] : zip_equal(runs, drop_begin(rows)))
      row.push_back(std::to_string(getCount(run)));
  }
  for (std::string &title : rows.front())
    title = paint(Style::Dim, title);
  return drawTable(rows, "llrrrrr");
}

static std::string drawLegend(const JsonReader &plan) {
  std::vector<JsonReader> stages = plan["stages"].items();
  Row legend;
  for (const MemoryUse &use : kMemoryUses)
    if (any_of(stages, [&](const JsonReader &stage) {
          return stage["memory"][use.key].number() > 0;
        }))
      legend.push_back(paint(use.style, use.glyph) + " " + use.key.str());
  return drawTable({legend}, std::string(legend.size(), 'l'));
}

/// Empty if `word` is neither a policy nor the lack of one.
static std::optional<bool> isPolicy(StringRef word) {
  if (word == "auto")
    return false;
  return is_contained({"keep", "swap", "recompute"}, word) ? std::optional(true)
                                                           : std::nullopt;
}

static std::string drawMemoryNotes(const JsonReader &plan) {
  SmallVector<std::string> notes;
  if (int64_t bytes = plan["host_bytes"].integer(0); bytes > 0) {
    int64_t budget = plan["host_budget_bytes"].integer();
    notes.push_back("on the host: at most " + flagExcess(bytes, budget) +
                    " of " + formatBytes(budget) + " for each device");
  }
  if (any_of(plan["activations"].items(), [](const JsonReader &activation) {
        return activation["policy"].name(isPolicy);
      }))
    notes.emplace_back("policies apply");
  return notes.empty() ? "" : drawParagraph(join(notes, "; "));
}

//===----------------------------------------------------------------------===//
// The fullest device
//===----------------------------------------------------------------------===//

std::string report::describeAxes(const JsonReader &axes) {
  return "over " +
         join(map_range(axes.items(), std::mem_fn(&JsonReader::text)), ", ");
}

static std::string drawReserve(const JsonReader &plan) {
  JsonReader fullest = findFullestStage(plan);
  JsonReader reserve = fullest["reserve"];
  if (!reserve.exists() || fullest["memory"]["reserve"].integer() == 0)
    return "";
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
  if (reserve["headroom"].exists())
    rows.push_back({formatSize(reserve["headroom"]),
                    "headroom for " + plan["trainer"]["title"].text()});
  return drawHeading("Reserve",
                     "estimated; outside the arena of the fullest device") +
         drawTable(rows, "rl");
}

/// On one screen, only where it tells why nothing fits.
static std::string drawPeak(const JsonReader &plan, bool isFull) {
  constexpr size_t kMostRows = 4, kNameWidth = 40;
  std::vector<JsonReader> all = plan["peak_tensors"].items();
  if (all.empty() || !(isFull || plan["least_budget_bytes"].exists()))
    return "";
  std::vector<Row> rows;
  for (const JsonReader &tensors :
       ArrayRef(all).take_front(isFull ? SIZE_MAX : kMostRows)) {
    int64_t count = tensors["count"].integer();
    rows.push_back(
        {formatSize(tensors["bytes"]), tensors["kind"].text(),
         shorten(tensors["name"].text(), isFull ? SIZE_MAX : kNameWidth),
         count > 1 ? formatCount(count, "buffer") : ""});
  }
  return drawHeading("At the peak", "the largest on the fullest device") +
         drawTable(rows, "rllr");
}

std::string report::drawMemory(const JsonReader &plan, bool isFull) {
  int64_t budget = plan["budget_bytes"].integer();
  int64_t peak = plan["peak_bytes"].integer();
  // Against a far larger budget, the bars would be too short to read.
  int64_t scale = peak < budget / 4 ? peak : std::max(budget, peak);
  std::string note = "planned; the budget is " + formatBytes(budget);
  if (scale != budget)
    note += ", a full bar " + formatBytes(scale);
  return drawHeading("Memory of each device", note) +
         drawStages(plan, double(scale), isFull) + drawLegend(plan) +
         drawMemoryNotes(plan) + (isFull ? drawReserve(plan) : "") +
         drawPeak(plan, isFull);
}
