//===- TimelineWriter.cpp - Where a step's time goes, as JSON -------------===//

#include "passes/plan/json/TimelineWriter.h"

#include "passes/plan/json/Mesh.h"
#include "passes/plan/simulate/Coarsening.h"

using namespace mlir;
using namespace oslo;
using llvm::json::Array;
using llvm::json::Object;

static Object sumTraffic(ArrayRef<Traffic> kinds) {
  Traffic total;
  for (const Traffic &traffic : kinds) {
    total.bytes += traffic.bytes;
    total.seconds += traffic.seconds;
    total.exposedSeconds += traffic.exposedSeconds;
  }
  return Object{{"bytes", std::llround(total.bytes)},
                {"seconds", total.seconds},
                {"exposed_seconds", std::max(0.0, total.exposedSeconds)}};
}

Array oslo::describeTraffic(const StageSimulation &stage) {
  Array json;
  for (ArrayRef<Traffic> rest = stage.traffic; !rest.empty();) {
    AxisSet axes = rest.front().axes;
    ArrayRef<Traffic> same = rest.take_while(
        [&](const Traffic &traffic) { return traffic.axes == axes; });
    rest = rest.drop_front(same.size());
    Array kinds;
    for (const Traffic &traffic : same) {
      Object kind = sumTraffic(traffic);
      kind["kind"] = traffic.kind;
      kind["count"] = std::llround(traffic.count);
      kinds.push_back(std::move(kind));
    }
    Object total = sumTraffic(same);
    total["axes"] = describeAxes(axes);
    total["kinds"] = std::move(kinds);
    json.push_back(std::move(total));
  }
  return json;
}

/// The dotted path that the names of all of a call's parameters begin with.
static StringRef findCommonModule(CallOp call) {
  std::optional<StringRef> common;
  for (Value operand : call.getOperands()) {
    auto parameter = operand.getDefiningOp<ParameterOp>();
    if (!parameter)
      continue;
    StringRef name = parameter.getName();
    common = common.value_or(name);
    while (!common->empty() && !name.starts_with((*common + ".").str()))
      common = common->contains('.') ? common->rsplit('.').first : "";
  }
  return common.value_or("");
}

static Object describeActivity(const Activity &activity, const Problem &problem,
                               PipelineShape shape) {
  static constexpr std::array kLanes{"collectives", "transfers", "to_host",
                                     "to_device"};
  Object json{{"kind", activity.getKindName()}};
  auto addText = [&](StringRef key, StringRef text) {
    if (!text.empty())
      json[key] = llvm::json::fixUTF8(text);
  };
  addText("name", activity.name);
  addText("work", activity.work);
  addText("cause", activity.cause);
  if (activity.axes)
    json["axes"] = describeAxes(activity.axes);
  if (!activity.to.empty())
    json["to"] = Array(activity.to);
  if (!activity.from.empty())
    json["from"] = Array(activity.from);

  if (activity.kind == Activity::Task) {
    json["part"] = activity.index;
    json["chunk"] = shape.getChunk(activity.index);
  } else if (activity.kind == Activity::Call && !activity.work.empty()) {
    json["call"] = activity.index;
    addText("module", findCommonModule(problem.calls[activity.index]));
  } else if (activity.kind == Activity::Traffic) {
    json["lane"] = kLanes[size_t(activity.lane)];
    json["bytes"] = activity.bytes;
  } else if (activity.kind == Activity::Fold) {
    json["tasks"] = activity.index;
  }
  return json;
}

/// `causes` are those of `kTimeTerms` that the timeline has.
static Object describeBody(const Recording::Body &body,
                           ArrayRef<size_t> causes) {
  Array time;
  for (size_t cause : causes)
    time.push_back(body.time[cause]);
  Array parts;
  Array microbatches;
  for (const Slice &slice : body.parts) {
    parts.push_back(
        Array{slice.activity, slice.ticks, slice.body ? *slice.body + 1 : 0});
    if (slice.microbatch)
      microbatches.push_back(*slice.microbatch);
  }
  Array traffic;
  int64_t last = 0;
  for (const Slice &slice : body.traffic)
    traffic.push_back(Array{slice.activity,
                            slice.start - std::exchange(last, slice.start),
                            slice.ticks});

  Object json{{"time", std::move(time)}};
  auto addList = [&](StringRef key, Array &list) {
    if (!list.empty())
      json[key] = std::move(list);
  };
  addList("parts", parts);
  addList("microbatches", microbatches);
  addList("traffic", traffic);
  return json;
}

Object oslo::describeTimeline(const Problem &problem, const Plan &plan,
                              const Recording &timeline) {
  // Each takes about 18 bytes.
  constexpr size_t kMostSlices = 70'000;
  auto [coarse, folded, tolerance] = coarsen(timeline, kMostSlices);

  SmallVector<size_t> causes;
  Array causeKeys;
  for (auto [cause, term] : llvm::enumerate(kTimeTerms)) {
    if (llvm::any_of(coarse.stages, [&](const Recording::Body &stage) {
          return stage.time[cause] > 0;
        })) {
      causes.push_back(cause);
      causeKeys.push_back(term.key);
    }
  }
  Array activities;
  for (const Activity &activity : coarse.activities)
    activities.push_back(
        describeActivity(activity, problem, plan.layout.getShape()));
  Array bodies;
  for (const Recording::Body *body : coarse.bodies)
    bodies.push_back(describeBody(*body, causes));
  Array stages;
  for (const Recording::Body &stage : coarse.stages)
    stages.push_back(describeBody(stage, causes));
  return Object{{"causes", std::move(causeKeys)},
                {"activities", std::move(activities)},
                {"bodies", std::move(bodies)},
                {"stages", std::move(stages)},
                {"folded", folded},
                {"tolerance", tolerance}};
}
