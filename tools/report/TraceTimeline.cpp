//===- TraceTimeline.cpp - A plan's timeline, named for a trace -----------===//

#include "tools/report/TraceTimeline.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

using namespace llvm;
using namespace oslo;
using namespace oslo::report;

static std::optional<size_t> findTraceThread(StringRef lane) {
  std::string name = lane.str();
  llvm::replace(name, '_', ' ');
  const auto *found = find(kTraceThreads, name);
  if (found == kTraceThreads.begin() || found == kTraceThreads.end())
    return std::nullopt;
  return found - kTraceThreads.begin();
}

static std::string nameTraffic(const JsonReader &activity) {
  auto axes = map_to_vector(activity["axes"].items(),
                            [](const JsonReader &axis) { return axis.text(); });
  return activity["name"].text() + (axes.empty() ? "" : " " + join(axes, ","));
}

static TraceTimeline::Activity readActivity(const JsonReader &json) {
  std::string kind = json["kind"].text();
  TraceTimeline::Activity activity{kind, kind};
  for (StringRef key : {"chunk", "call", "bytes", "tasks"})
    if (json[key].exists())
      activity.args[key] = json[key].integer();
  for (StringRef key : {"module", "cause"})
    if (json[key].exists())
      activity.args[key] = json[key].text();
  for (StringRef key : {"to", "from"})
    if (json[key].exists())
      activity.args[key] = json::Array(
          map_to_vector(json[key].items(), [](const JsonReader &stage) {
            return stage.integer();
          }));

  if (kind == "task") {
    activity.name = json["work"].text();
    activity.args["routine"] = json["name"].text();
    // The input gradients of the first part need not wait for their turn.
    activity.isOnPath =
        activity.name == "forward" || activity.name == "backward" ||
        (activity.name == "input_grads" && json["part"].integer() > 0);
  } else if (kind == "call") {
    activity.name = json["name"].text();
  } else if (kind == "kernels" && json["cause"].text() == "update") {
    activity.name = "update";
  } else if (kind == "wait") {
    activity.name = "wait: " + nameTraffic(json);
  } else if (kind == "traffic") {
    activity.name = nameTraffic(json);
    activity.thread = json["lane"].name(findTraceThread);
  } else if (kind == "fold") {
    activity.name = "tasks left out";
  }
  return activity;
}

/// `place` is its path within the timeline.
static TraceTimeline::Body readBody(const JsonReader &json, const Twine &place,
                                    const TraceTimeline &timeline,
                                    std::string &problem) {
  auto require = [&](bool holds, StringRef key, StringRef wanted) {
    if (!holds && problem.empty())
      problem = formatv("plan.detail.timeline.{0}.{1} must have {2}",
                        place.str(), key, wanted);
    return problem.empty();
  };
  auto forEachTriple = [&](StringRef key, auto visit) {
    for (const JsonReader &slice : json[key].items()) {
      std::vector<JsonReader> items = slice.items();
      if (require(items.size() == 3, key, "three numbers for each slice") &&
          require(items[0].integer() < std::ssize(timeline.activities), key,
                  "only numbers of activities"))
        visit(items[0].integer(), items[1].integer(), items[2].integer());
    }
  };

  TraceTimeline::Body body;
  std::vector<JsonReader> microbatches = json["microbatches"].items();
  size_t tasks = 0;
  forEachTriple("parts", [&](size_t activity, int64_t length, size_t inside) {
    TraceTimeline::Slice part{activity, body.length,
                              body.length + double(length)};
    body.length = part.end;
    if (inside > 0 && require(inside <= timeline.bodies.size(), "parts",
                              "only numbers of earlier bodies"))
      part.body = inside - 1;
    if (timeline.activities[activity].category == "task" &&
        require(tasks < microbatches.size(), "microbatches",
                "a number for each task"))
      part.microbatch = microbatches[tasks++].integer();
    body.parts.push_back(part);
  });
  double start = 0;
  forEachTriple("traffic", [&](size_t activity, int64_t gap, int64_t length) {
    start += double(gap);
    body.traffic.push_back({activity, start, start + double(length)});
  });
  return body;
}

TraceTimeline TraceTimeline::read(const JsonReader &plan,
                                  std::string &problem) {
  JsonReader json = plan["detail"]["timeline"];
  TraceTimeline timeline;
  for (const JsonReader &activity : json["activities"].items())
    timeline.activities.push_back(readActivity(activity));
  for (auto [index, body] : enumerate(json["bodies"].items()))
    timeline.bodies.push_back(
        readBody(body, "bodies[" + Twine(index) + "]", timeline, problem));
  for (auto [index, stage] : enumerate(json["stages"].items()))
    timeline.stages.push_back(
        readBody(stage, "stages[" + Twine(index) + "]", timeline, problem));
  if (timeline.stages.empty() && problem.empty())
    problem = "plan.detail.timeline has no stages";
  return timeline;
}

double TraceTimeline::countSlices(unsigned depth) const {
  std::vector<double> counts(bodies.size());
  auto count = [&](const Body &body) {
    auto slices = double(body.parts.size() + body.traffic.size());
    for (const Slice &part : body.parts)
      slices += part.body ? counts[*part.body] : 0;
    return slices;
  };
  // Going backwards, each round reads only what the round before it counted.
  for (unsigned round = 0; round < depth; ++round)
    for (size_t body = bodies.size(); body-- > 0;)
      counts[body] = count(bodies[body]);
  return sum_of(map_range(stages, count));
}
