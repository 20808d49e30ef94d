//===- Profiler.cpp - The trace of a few steps ----------------------------===//

#include "runtime/profile/Profiler.h"

#include "runtime/support/File.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

namespace oslo::runtime {
namespace {

namespace fs = std::filesystem;
using namespace program;
using Json = nlohmann::json;

/// Of more ranks, the first of each stage is traced.
constexpr int kMostTracedRanks = 16;
/// About 40 MB.
constexpr int64_t kMostSlices = 300'000;
/// Above those of a predicted trace, so that the two can be joined.
constexpr int kFirstProcess = 1001;
constexpr const char *kPartsFolder = ".profile-parts";
constexpr std::array kKindNames{"step", "task", "call",   "kernel",
                                "wait", "host", "traffic"};

std::string toText(const Json &value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::vector<int> chooseRanks(const Mesh &mesh) {
  int ranks = numRanks(mesh);
  int stride = ranks <= kMostTracedRanks
                   ? 1
                   : ranks / int(mesh[indexOf(Axis::Pipeline)]);
  std::vector<int> chosen;
  for (int rank = 0; rank < ranks; rank += stride)
    chosen.push_back(rank);
  return chosen;
}

/// One rank's events, each after a comma.
class EventWriter {
public:
  explicit EventWriter(const Rank &rank)
      : rank(rank), process(kFirstProcess + rank.index) {}

  void nameTracks(std::span<const Slice> slices) {
    constexpr std::array<const char *, kNumLanes> kLanes{
        "compute", "collectives", "transfers", "to host", "to device"};
    int64_t stage = stageOf(rank.program.mesh, rank.index);
    name("process", Lane::Compute,
         concat("stage ", stage, ", rank ", rank.index, " (measured)"), stage);
    for (size_t lane = 0; lane < kNumLanes; ++lane)
      if (std::ranges::find(slices, Lane(lane), &Slice::lane) != slices.end())
        name("thread", Lane(lane), kLanes[lane], int64_t(lane));
  }

  /// Both ends are rounded to nanoseconds, so slices that touch still do.
  void add(const Slice &slice, uint64_t origin) {
    int64_t start = std::llround(1e9 * slice.start),
            end = std::llround(1e9 * slice.end);
    Json event = begin(slice.name, "X", slice.lane);
    event["cat"] = kKindNames[slice.kind];
    event["ts"] = double(origin + start) / 1e3;
    event["dur"] = double(end - start) / 1e3;
    if (slice.kind == Slice::Task)
      event["args"] = {{"microbatch", *slice.microbatch},
                       {"routine", slice.routine}};
    if (slice.kind == Slice::Traffic)
      event["args"] = {{"bytes", slice.bytes}};
    append(event);
  }

  std::string text;

private:
  Json begin(const std::string &name, const char *phase, Lane lane) const {
    return {{"name", name},
            {"ph", phase},
            {"pid", process},
            {"tid", 10 * process + int(lane)}};
  }
  void append(const Json &event) { text.append(",\n").append(toText(event)); }

  void name(const std::string &track, Lane lane, const std::string &title,
            int64_t place) {
    Json event = begin(track + "_name", "M", lane);
    event["args"] = {{"name", title}};
    append(event);
    event["name"] = track + "_sort_index";
    event["args"] = {{"sort_index", place}};
    append(event);
  }

  const Rank &rank;
  int process;
};

} // namespace

Profiler::Profiler(const Rank &rank, StepRange steps, fs::path out)
    : rank(rank), steps(steps), out(std::move(out)),
      traced(chooseRanks(rank.program.mesh)),
      isTraced(std::ranges::binary_search(traced, rank.index)),
      clock(rank.communicator, rank.isLeader()) {}

bool Profiler::begin() {
  rank.communicator.barrier();
  if (isTraced)
    rank.device.mark(Lane::Compute);
  began = clock.now();
  return isTraced;
}

void Profiler::limitDetail(std::span<const Slice> slices) {
  int64_t microbatches = rank.program.mesh[indexOf(Axis::Microbatch)];
  int64_t room = kMostSlices / (steps.size() * std::ssize(traced));
  std::map<int32_t, int64_t> parts;
  for (const Slice &slice : slices)
    if (slice.isInsideTask())
      ++parts[*slice.microbatch];
    else
      --room;
  int64_t dropped = 0;
  for (auto [microbatch, count] : parts)
    if ((room -= count) < 0 && microbatch > 0)
      dropped = std::max(dropped, microbatches - microbatch);
  detailedMicrobatches =
      microbatches - int64_t(rank.communicator.maxOverRanks(dropped));
}

void Profiler::addUp(std::span<const Slice> slices) {
  for (const Slice &slice : slices) {
    if (slice.fillsTime())
      seconds[size_t(slice.cause)] += slice.end - slice.start;
    else if (slice.kind != Slice::Traffic)
      continue;
    Total &total = totals[slice.name];
    total = {slice.kind, total.calls + 1,
             total.seconds + slice.end - slice.start,
             total.bytes + double(slice.bytes)};
  }
}

std::string Profiler::summarize(int64_t numSteps) const {
  auto count = double(numSteps);
  Json summary{{"rank", rank.index},
               {"stage", stageOf(rank.program.mesh, rank.index)}};
  for (size_t cause = 0; cause < seconds.size(); ++cause)
    summary["time"][kCauseKeys[cause]] = seconds[cause] / count;
  std::vector<std::pair<std::string, Total>> rows(totals.begin(), totals.end());
  std::ranges::sort(rows, std::greater(),
                    [](const auto &row) { return row.second.seconds; });
  for (const auto &[name, total] : rows)
    summary["work"].push_back({{"name", name},
                               {"kind", kKindNames[total.kind]},
                               {"calls", std::llround(total.calls / count)},
                               {"seconds", total.seconds / count},
                               {"bytes", std::llround(total.bytes / count)}});
  return toText(summary);
}

fs::path Profiler::partOf(int tracedRank) const {
  return out / kPartsFolder / std::to_string(tracedRank);
}

/// A part has its rank's summary on the first line, and then its events.
std::string Profiler::merge(int64_t step) {
  Json summary{{"first_step", steps.first},
               {"last_step", step},
               {"microbatches", rank.program.mesh[indexOf(Axis::Microbatch)]},
               {"detailed_microbatches", detailedMicrobatches},
               {"clock_error_seconds", 1e-9 * double(clock.error())}};
  Json about{{"origin", "measured"},
             {"version", 1},
             {"device", rank.program.target == Target::Cpu ? "cpu" : "cuda"}};
  about.update(summary);
  for (int tracedRank : traced) {
    MappedFile part(partOf(tracedRank));
    size_t newline = part.bytes().find('\n');
    summary["ranks"].push_back(Json::parse(part.bytes().substr(0, newline)));
    events += part.bytes().substr(newline + 1);
  }
  fs::remove_all(out / kPartsFolder);
  writeFileAtomically(out / kProfileFile,
                      concat(R"({"displayTimeUnit":"ms","otherData":)",
                             toText(about), R"(,"traceEvents":[)",
                             std::string_view(events).substr(1), "\n]}\n"));
  return toText(summary);
}

// Steps lie end to end in the trace, without the time that writing it takes.
std::string Profiler::end(int64_t step) {
  std::vector<Slice> slices;
  if (isTraced)
    slices = sliceStep(rank, step, rank.device.takeMarks());
  if (step == steps.first)
    limitDetail(slices);
  Communicator &ranks = rank.communicator;
  uint64_t stop = ranks.maxOverRanks(
      isTraced ? began + std::llround(1e9 * slices.front().end) : 0);
  uint64_t start = stop - ranks.maxOverRanks(isTraced ? stop - began : 0);

  if (isTraced) {
    EventWriter writer(rank);
    if (step == steps.first)
      writer.nameTracks(slices);
    for (const Slice &slice : slices)
      if (!slice.isInsideTask() || *slice.microbatch < detailedMicrobatches)
        writer.add(slice, elapsed + began - start);
    addUp(slices);
    fs::create_directories(out / kPartsFolder);
    writeFileAtomically(partOf(rank.index),
                        summarize(step - steps.first + 1) + '\n' + writer.text);
  }
  elapsed += stop - start;
  ranks.barrier();
  return rank.isLeader() ? merge(step) : "";
}

} // namespace oslo::runtime
