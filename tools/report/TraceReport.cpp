//===- TraceReport.cpp - A plan's step in Chrome's trace format -----------===//
//
// Perfetto drops a slice that overlaps another on its thread without lying
// within it, so all edges are whole nanoseconds, and clamped.
//
//===----------------------------------------------------------------------===//

#include "tools/report/TraceReport.h"

#include "tools/report/TraceTimeline.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Format.h"

#include <cmath>
#include <map>

using namespace llvm;
using namespace oslo;
using namespace oslo::report;

namespace {
/// A slice at its place in the step, in nanoseconds.
struct TraceEvent {
  const TraceTimeline::Slice *slice = nullptr;
  int64_t stage = 0, start = 0, end = 0;
  /// One that holds others comes before them.
  size_t order = 0;
  /// Whether an arrow of its micro-batch arrives, and whether one leaves.
  bool flowsIn = false, flowsOut = false;
};

class TraceWriter {
public:
  TraceWriter(const TraceTimeline &timeline, raw_ostream &stream)
      : timeline(timeline), stream(stream), out(stream) {}

  /// `plan` reads `root`.
  void write(const JsonReader &plan, const json::Object &root);

private:
  const TraceTimeline::Activity &getActivity(const TraceEvent &event) const {
    return timeline.activities[event.slice->activity];
  }
  void unfold(const TraceTimeline::Body &body, TraceEvent whole,
              unsigned depth);
  void separateTraffic();
  void linkMicrobatches();

  void writeEvent(StringRef phase, const Twine &name, int64_t stage,
                  size_t thread, function_ref<void()> writeRest);
  void writeTime(StringRef key, int64_t nanoseconds);
  void writeNames(int64_t stage);
  void writeSlice(const TraceEvent &event);
  void writeCounter(int64_t stage, const Twine &name,
                    ArrayRef<JsonReader> times, ArrayRef<double> bytes);
  void writeMemory(const JsonReader &plan, const json::Object &root);

  const TraceTimeline &timeline;
  raw_ostream &stream;
  json::OStream out;
  std::vector<TraceEvent> events;
};
} // namespace

static int64_t toNanoseconds(double seconds) {
  constexpr double kLongest = 0x1p52;
  return std::llround(std::min(1e9 * seconds, kLongest));
}

void TraceWriter::unfold(const TraceTimeline::Body &body, TraceEvent whole,
                         unsigned depth) {
  auto place = [&](double time) {
    double share = std::min(1.0, time / std::max(1.0, body.length));
    return whole.start + std::llround(share * double(whole.end - whole.start));
  };
  for (const auto &slice :
       concat<const TraceTimeline::Slice>(body.parts, body.traffic)) {
    TraceEvent event{&slice, whole.stage, place(slice.start), place(slice.end),
                     events.size()};
    if (event.end == event.start)
      continue;
    events.push_back(event);
    if (slice.body && depth > 0)
      unfold(timeline.bodies[*slice.body], event, depth - 1);
  }
}

/// A body that is stretched may reach into the traffic before it.
void TraceWriter::separateTraffic() {
  std::map<std::pair<int64_t, size_t>, int64_t> ends;
  for (TraceEvent &event : events) {
    if (size_t thread = getActivity(event).thread; thread > 0) {
      int64_t &end = ends[{event.stage, thread}];
      event.start = std::max(event.start, end);
      end = event.end = std::max(event.end, event.start);
    }
  }
}

void TraceWriter::linkMicrobatches() {
  std::map<int64_t, TraceEvent *> latest;
  for (TraceEvent &event : events)
    if (getActivity(event).isOnPath && event.slice->microbatch)
      if (TraceEvent *last =
              std::exchange(latest[*event.slice->microbatch], &event))
        last->flowsOut = event.flowsIn = true;
}

void TraceWriter::writeEvent(StringRef phase, const Twine &name, int64_t stage,
                             size_t thread, function_ref<void()> writeRest) {
  out.object([&] {
    out.attribute("ph", phase);
    out.attribute("name", name.str());
    // Perfetto knows a thread by its number alone, and 0 is the idle one.
    out.attribute("pid", stage + 1);
    out.attribute("tid", (stage + 1) * 10 + int64_t(thread));
    writeRest();
  });
  stream << "\n";
}

void TraceWriter::writeTime(StringRef key, int64_t nanoseconds) {
  out.attributeBegin(key);
  out.rawValue([&](raw_ostream &raw) {
    raw << nanoseconds / 1000 << format(".%03d", int(nanoseconds % 1000));
  });
  out.attributeEnd();
}

void TraceWriter::writeNames(int64_t stage) {
  auto describe = [&](StringRef what, size_t thread, const std::string &name,
                      int64_t rank) {
    writeEvent("M", what + "_name", stage, thread,
               [&] { out.attribute("args", json::Object{{"name", name}}); });
    writeEvent("M", what + "_sort_index", stage, thread, [&] {
      out.attribute("args", json::Object{{"sort_index", rank}});
    });
  };
  describe("process", 0, "stage " + std::to_string(stage) + " (predicted)",
           stage);
  for (auto [thread, name] : enumerate(kTraceThreads))
    describe("thread", thread, name.str(), int64_t(thread));
}

void TraceWriter::writeSlice(const TraceEvent &event) {
  const TraceTimeline::Activity &activity = getActivity(event);
  std::string name = activity.name;
  json::Object args = activity.args;
  std::optional<int64_t> microbatch = event.slice->microbatch;
  if (microbatch) {
    name += " " + std::to_string(*microbatch);
    args["microbatch"] = *microbatch;
  }
  writeEvent("X", name, event.stage, activity.thread, [&] {
    out.attribute("cat", activity.category);
    writeTime("ts", event.start);
    writeTime("dur", event.end - event.start);
    // Events of flows would bind to the innermost slice, and not to the task.
    if (event.flowsIn || event.flowsOut) {
      out.attribute("bind_id", "0x" + utohexstr(uint64_t(*microbatch) + 1));
      out.attribute("flow_in", event.flowsIn);
      out.attribute("flow_out", event.flowsOut);
    }
    out.attribute("args", std::move(args));
  });
}

void TraceWriter::writeCounter(int64_t stage, const Twine &name,
                               ArrayRef<JsonReader> times,
                               ArrayRef<double> bytes) {
  if (all_of(bytes, [](double sample) { return sample == 0; }))
    return;
  for (size_t sample = 0; sample < times.size(); ++sample) {
    if (sample > 0 && bytes[sample] == bytes[sample - 1])
      continue;
    writeEvent("C", "memory: " + name, stage, /*thread=*/0, [&] {
      writeTime("ts", toNanoseconds(times[sample].number()));
      out.attribute("args", json::Object{{"bytes", bytes[sample]}});
    });
  }
}

void TraceWriter::writeMemory(const JsonReader &plan,
                              const json::Object &root) {
  const json::Object *memory = root.getObject("detail")->getObject("memory");
  if (!memory)
    return;
  for (auto [stage, reader] :
       enumerate(plan["detail"]["memory"]["stages"].items())) {
    const json::Object *fields =
        (*memory->getArray("stages"))[stage].getAsObject();
    const json::Object *kinds = fields ? fields->getObject("bytes") : nullptr;
    if (!kinds)
      continue;
    std::vector<JsonReader> times = reader["seconds"].items();
    std::vector<double> total(times.size());
    for (const auto *entry : json::sortedElements(*kinds)) {
      StringRef kind = entry->first;
      JsonReader series = reader["bytes"][kind];
      // What is constant is one number.
      bool isList = entry->second.getAsArray();
      std::vector<double> bytes(times.size(), isList ? 0 : series.number());
      if (isList)
        for (auto [own, sample] : zip(bytes, series.items()))
          own = sample.number();
      writeCounter(int64_t(stage), kind, times, bytes);
      if (kind != "host")
        for (auto [sum, own] : zip_equal(total, bytes))
          sum += own;
    }
    writeCounter(int64_t(stage), "all on the device", times, total);
  }
}

void TraceWriter::write(const JsonReader &plan, const json::Object &root) {
  // About 70 MB, which a browser still opens.
  constexpr double kMostSlices = 500'000;
  static constexpr std::array kDepths{"tasks", "calls", "kernels"};
  // A call's routine may itself make calls.
  unsigned depth = kDepths.size();
  while (depth > 0 && timeline.countSlices(depth) > kMostSlices)
    --depth;
  int64_t step = toNanoseconds(plan["step_seconds"].number());
  for (auto [stage, body] : enumerate(timeline.stages))
    unfold(body, {.stage = int64_t(stage), .end = step}, depth);
  std::ranges::sort(events, {}, [](const TraceEvent &event) {
    return std::pair(event.start, event.order);
  });
  separateTraffic();
  linkMicrobatches();

  JsonReader coarsening = plan["detail"]["timeline"];
  out.object([&] {
    out.attribute("displayTimeUnit", "ms");
    out.attribute(
        "otherData",
        json::Object{
            {"origin", "predicted"},
            {"depth", kDepths[std::min<size_t>(depth, kDepths.size() - 1)]},
            {"folded", coarsening["folded"].number()},
            {"tolerance", coarsening["tolerance"].number()}});
    out.attributeArray("traceEvents", [&] {
      for (int64_t stage = 0; stage < std::ssize(timeline.stages); ++stage)
        writeNames(stage);
      for (const TraceEvent &event : events)
        writeSlice(event);
      writeMemory(plan, root);
    });
  });
  stream << "\n";
}

Expected<std::string> oslo::renderTrace(StringRef planJson) {
  Expected<json::Value> root = json::parse(planJson);
  if (!root)
    return root.takeError();
  std::string problem;
  const json::Value *subject = &*root;
  if (const json::Object *run = root->getAsObject();
      run && run->getString("kind") == "run" && run->get("plan"))
    subject = run->get("plan");
  JsonReader plan(*subject, problem);
  if (plan["kind"].exists())
    return createStringError("a trace shows one plan, and this is a " +
                             plan["kind"].text() +
                             "; name that plan's file alone");
  if (!plan["detail"]["timeline"].exists())
    problem = "the plan has no detail.timeline";
  TraceTimeline timeline = TraceTimeline::read(plan, problem);
  std::string text;
  raw_string_ostream stream(text);
  if (problem.empty())
    TraceWriter(timeline, stream).write(plan, *subject->getAsObject());
  if (!problem.empty())
    return createStringError(
        "cannot draw a trace: " + problem +
        "; oslo plan --plan FILE --trace FILE works it out again");
  return text;
}
