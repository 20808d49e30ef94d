//===- Recorder.cpp - Writes down what one rank does ----------------------===//

#include "passes/plan/simulate/Recorder.h"

#include "passes/schedule/CallRole.h"

using namespace mlir;
using namespace oslo;

unsigned Recording::add(const Activity &activity) {
  auto [entry, isNew] =
      activityNumbers.try_emplace(activity, activities.size());
  if (isNew)
    activities.push_back(activity);
  return entry->second;
}

unsigned Recording::add(Body body) {
  auto [entry, isNew] = bodyNumbers.try_emplace(std::move(body), bodies.size());
  if (isNew)
    bodies.push_back(&entry->first);
  return entry->second;
}

static int64_t toTicks(double seconds) {
  constexpr double kMostTicks = 0x1p60;
  return std::llround(std::min(seconds / kTick, kMostTicks));
}

static void setTime(Recording::Body &body, const StepTime &time) {
  for (auto [ticks, term] : llvm::zip_equal(body.time, kTimeTerms))
    ticks = toTicks(time.*term.seconds);
}

static StringRef getCauseKey(double StepTime::*cause) {
  return std::ranges::find(kTimeTerms, cause, &TimeTerm::seconds)->key;
}

int64_t Recorder::Open::getTick(double time) const {
  return toTicks(time - start);
}

Slice &Recorder::Open::addPart(unsigned activity, double end) {
  int64_t from = body.parts.empty()
                     ? 0
                     : body.parts.back().start + body.parts.back().ticks;
  return body.parts.emplace_back(
      Slice{activity, from, std::max<int64_t>(0, getTick(end) - from)});
}

/// Of a `Run` or a `Call`.
unsigned Recorder::getActivity(const Action &action) {
  auto [entry, isNew] = activities.try_emplace(&action);
  if (!isNew)
    return entry->second;
  if (action.kind == Action::Run)
    return entry->second = recording.add(Activity{
               .cause =
                   getCauseKey(script.getAccounts()[action.account].cause)});
  auto call = cast<exec::CallOp>(action.origin);
  CallRole role = CallRole::readFrom(call).value_or(CallRole());
  return entry->second = recording.add(
             Activity{call.getMicrobatch() ? Activity::Task : Activity::Call,
                      call.getCallee(), role.work, role.index});
}

Activity Recorder::describeTraffic(Activity::Kind kind, const Action &traffic,
                                   ArrayRef<const Flow *> flows) const {
  const Account &account = script.getAccounts()[traffic.account];
  Activity activity{.kind = kind,
                    .name = account.kind,
                    .cause = getCauseKey(account.cause),
                    .axes = account.axes};
  for (const Flow *flow : flows) {
    if (kind == Activity::Traffic) {
      activity.lane = traffic.lane;
      activity.bytes += std::llround(flow->bytes);
    }
    if (traffic.lane != Lane::Transfers)
      continue;
    ArrayRef<int64_t> ends = script.getChannels()[*flow->channel];
    bool sends = ends.front() == stage;
    std::vector<int64_t> &peers = sends ? activity.to : activity.from;
    if (int64_t peer = ends[sends]; !llvm::is_contained(peers, peer))
      peers.push_back(peer);
  }
  return activity;
}

void Recorder::closeTo(size_t depth) {
  if (open.size() <= depth + 1)
    return;
  StepTime spent = script.getTime(streams.getLedger());
  while (open.size() > depth + 1) {
    Open last = std::move(open.back());
    open.pop_back();
    const Action &action = *last.action;
    StepTime time = spent;
    time.add(last.spentBefore, -1);
    setTime(last.body, time);

    Slice &slice = open.back().addPart(getActivity(action), streams.getNow());
    if (action.kind == Action::Run) {
      // Kernels have a body only to say what has slowed them.
      if (llvm::count_if(last.body.time, [](int64_t t) { return t > 0; }) > 1)
        slice.body = recording.add(std::move(last.body));
      continue;
    }
    slice.microbatch = cast<exec::CallOp>(action.origin).getMicrobatch();
    slice.body = last.known ? *last.known : recording.add(std::move(last.body));
    if (last.isUndisturbed)
      undisturbed[action.callee] = *slice.body;
  }
}

void Recorder::reach(const Action &action, size_t depth) {
  closeTo(depth);
  if (depth == 0)
    reached.emplace_back(action.origin, streams.getNow());
  if (action.kind == Action::Run || action.kind == Action::Call)
    open.push_back(
        {&action, streams.getNow(), script.getTime(streams.getLedger())});
}

bool Recorder::maySkip(const Sequence &routine) {
  auto found = undisturbed.find(&routine);
  if (found == undisturbed.end())
    open.back().isUndisturbed = true;
  else
    open.back().known = found->second;
  return open.back().known.has_value();
}

void Recorder::wait(const Action &traffic, const Flow *unmet, double seconds) {
  unsigned activity =
      recording.add(unmet ? describeTraffic(Activity::Bubble, traffic, unmet)
                          : describeTraffic(Activity::Wait, traffic, {}));
  // A wait that goes on takes the place of its beginning.
  std::vector<Slice> &parts = open.back().body.parts;
  if (!parts.empty() && parts.back().activity == activity)
    parts.pop_back();
  if (open.back().addPart(activity, streams.getNow() + seconds).ticks == 0)
    parts.pop_back();
}

void Recorder::move(const Action &traffic, size_t depth, int64_t number,
                    ArrayRef<const Flow *> flows, double seconds) {
  Open &owner = open[depth];
  std::vector<Slice> &slices = owner.body.traffic;
  Moving &lane = lanes[size_t(traffic.lane)];
  double now = streams.getNow();
  if (lane.number != number || now - lane.end > kTick) {
    lane = {.number = number, .position = slices.size()};
    slices.push_back({.start = owner.getTick(now)});
  }
  Slice &slice = slices[lane.position];
  lane.end = now + seconds;
  slice.ticks = owner.getTick(lane.end) - slice.start;

  size_t known = lane.flows.size();
  for (const Flow *flow : flows)
    if (!llvm::is_contained(lane.flows, flow))
      lane.flows.push_back(flow);
  if (lane.flows.size() > known)
    slice.activity =
        recording.add(describeTraffic(Activity::Traffic, traffic, lane.flows));
}

void Recorder::finish(double seconds, StageSimulation &simulation) {
  closeTo(0);
  Open &whole = open.front();
  if (whole.getTick(seconds) > whole.getTick(streams.getNow()))
    whole.addPart(
        recording.add(Activity{.kind = Activity::Bubble,
                               .cause = getCauseKey(&StepTime::pipeline)}),
        seconds);
  setTime(whole.body, simulation.time);
  recording.stages.push_back(std::move(whole.body));
  simulation.reached = std::move(reached);
}
