//===- Streams.cpp - One rank's lanes, played in time ---------------------===//

#include "passes/plan/cost/Streams.h"

using namespace oslo;

static void add(Ledger &ledger, const Ledger &other, double times) {
  for (auto [own, usage] : llvm::zip_first(
           llvm::MutableArrayRef(ledger).take_front(other.size()), other)) {
    own.count += times * usage.count;
    own.bytes += times * usage.bytes;
    own.busySeconds += times * usage.busySeconds;
    own.seconds += times * usage.seconds;
    own.bubbleSeconds += times * usage.bubbleSeconds;
  }
}

void Streams::Progress::proceed(double now, double newRate) {
  rate = newRate;
  due = rate > 0 ? now + left / rate : INFINITY;
}

void Streams::Progress::advance(double time) {
  if (rate > 0)
    left = due > time ? (due - time) * rate : 0;
}

Streams::Streams(const Sequence &sequence, size_t accounts,
                 Surroundings *surroundings, bool skips)
    : surroundings(surroundings), skips(skips), ledger(accounts),
      frames{{&sequence}} {}

const Action &Streams::getRoot() const {
  return frames.front().sequence->actions[frames.front().next - 1];
}

bool Streams::isIdle() const {
  return llvm::all_of(lanes,
                      [](const SideLane &lane) { return lane.queue.empty(); });
}

/// A wait counts toward what is under way on the awaited lane, which may be
/// something that stands before the awaited flows.
void Streams::bookWait(double seconds) {
  const SideLane *lane = &lanes[size_t(current->lane)];
  if (lane->flows.empty())
    lane = &getRival(current->lane);
  // The other stage may have come just now, but the rates are still those of
  // the past. A transfer's receives come last, and say more than its sends.
  const Flow *unmet = nullptr;
  for (const ActiveFlow &active : lane->flows)
    if (active.phase != ActiveFlow::Through && active.progress.rate == 0)
      unmet = active.flow;
  const Action &traffic = *lane->queue.front().action;
  ledger[traffic.account].seconds += seconds;
  if (unmet)
    ledger[traffic.account].bubbleSeconds += seconds;
  if (witness && seconds > 0)
    witness->wait(traffic, unmet, seconds);
}

void Streams::showMoves(double seconds) const {
  for (const SideLane &lane : lanes) {
    if (!lane.isMoving)
      continue;
    llvm::SmallVector<const Flow *> moving;
    for (const ActiveFlow &active : lane.flows)
      if (active.progress.rate > 0)
        moving.push_back(active.flow);
    auto [action, depth, number] = lane.queue.front();
    witness->move(*action, depth, number, moving, seconds);
  }
}

void Streams::book(double seconds) {
  auto getUsage = [&](const SideLane &lane) -> Usage & {
    return ledger[lane.queue.front().action->account];
  };
  for (const SideLane &lane : lanes)
    if (lane.isMoving)
      getUsage(lane).busySeconds += seconds;
  if (witness && seconds > 0)
    showMoves(seconds);
  if (!current)
    return;
  if (current->kind == Action::Await)
    return bookWait(seconds);
  ledger[current->account].seconds += seconds * kernels.rate;
  for (const SideLane &lane : lanes)
    if (lane.blame > 0)
      getUsage(lane).seconds += seconds * (1 - kernels.rate) * lane.blame;
}

/// The other of NCCL's two lanes.
const Streams::SideLane &Streams::getRival(Lane lane) const {
  return lanes[size_t(lane == Lane::Transfers ? Lane::Collectives
                                              : Lane::Transfers)];
}

bool Streams::mayBegin(const Queued &queued) const {
  Lane own = queued.action->lane;
  if (own > Lane::Transfers)
    return true;
  const SideLane &other = getRival(own);
  size_t begun = !other.flows.empty();
  return other.queue.size() == begun ||
         other.queue[begun].number > queued.number;
}

/// Tells whether anything has begun.
bool Streams::settle(SideLane &lane) {
  bool hasBegun = false;
  while (!lane.queue.empty()) {
    const Action *action = lane.queue.front().action;
    if (lane.flows.empty()) {
      if (!mayBegin(lane.queue.front()))
        break;
      hasBegun = true;
      for (const Flow &flow : action->flows) {
        ledger[action->account].count += flow.bytes > 0;
        ledger[action->account].bytes += flow.bytes;
        lane.flows.push_back(
            {.flow = &flow,
             .meeting =
                 flow.channel ? &surroundings->join(*flow.channel) : nullptr,
             .progress = {flow.latency}});
      }
    }
    for (ActiveFlow &active : lane.flows) {
      while (active.isMoving() && active.progress.left <= 0) {
        if (active.phase == ActiveFlow::Latency) {
          active.phase = ActiveFlow::Streaming;
          active.progress = {active.flow->streaming};
          continue;
        }
        active.phase = ActiveFlow::Through;
        if (active.meeting)
          surroundings->leave(*active.flow->channel, *active.meeting);
      }
    }
    if (llvm::any_of(lane.flows, [](const ActiveFlow &active) {
          return active.phase != ActiveFlow::Through ||
                 (active.meeting && active.meeting->unfinished > 0);
        }))
      break;
    lane.flows.clear();
    lane.queue.pop_front();
  }
  return hasBegun;
}

void Streams::settleLanes() {
  for (bool hasBegun = true; hasBegun;) {
    hasBegun = false;
    for (SideLane &lane : lanes)
      hasBegun |= settle(lane);
  }
}

bool Streams::skipRemainder(Frame &frame) {
  if (!isIdle())
    return false;
  if (marks && frames.size() == 1)
    (*marks)[frame.next] = Remainder{now, ledger};
  const auto &remainders = frame.sequence->remainders;
  if (!skips || remainders.empty() || !remainders[frame.next])
    return false;
  if (witness && (frame.next > 0 || !witness->maySkip(*frame.sequence)))
    return false;
  add(ledger, remainders[frame.next]->ledger, 1);
  kernels = {remainders[frame.next]->seconds};
  frame.next = frame.sequence->actions.size();
  return true;
}

/// Goes on until something takes time.
void Streams::settleKernels() {
  while (!frames.empty() && kernels.left <= 0) {
    if (current && current->kind == Action::Await &&
        lanes[size_t(current->lane)].queue.size() > current->later)
      return;
    current = nullptr;

    Frame &frame = frames.back();
    if (frame.next == frame.sequence->actions.size()) {
      frames.pop_back();
      continue;
    }
    if (skipRemainder(frame))
      continue;
    const Action &action = frame.sequence->actions[frame.next++];
    if (witness)
      witness->reach(action, frames.size() - 1);
    if (action.kind == Action::Call) {
      frames.push_back({action.callee});
    } else if (action.kind == Action::Start) {
      lanes[size_t(action.lane)].queue.push_back(
          {&action, frames.size() - 1, issued++});
      settleLanes();
    } else {
      current = &action;
      kernels = {action.seconds};
    }
  }
}

/// How many flows take the most crowded of `links`.
static int64_t countSharers(LinkSet links, llvm::ArrayRef<LinkSet> taken) {
  int64_t most = 1;
  for (size_t link = 0; link < links.size(); ++link)
    if (links[link])
      most = std::max<int64_t>(
          most, llvm::count_if(taken, [&](LinkSet set) { return set[link]; }));
  return most;
}

void Streams::setRates() {
  llvm::SmallVector<LinkSet> taken;
  for (const SideLane &lane : lanes)
    for (const ActiveFlow &active : lane.flows)
      if (active.phase == ActiveFlow::Streaming)
        taken.push_back(active.flow->links);

  double memoryShare = current ? current->memoryShare : 0;
  Burden total;
  double blames = 0;
  for (SideLane &lane : lanes) {
    Burden burden;
    lane.isMoving = false;
    for (ActiveFlow &active : lane.flows) {
      const Flow &flow = *active.flow;
      double rate = active.isMoving() ? 1 : 0;
      if (active.phase == ActiveFlow::Streaming) {
        rate /= double(countSharers(flow.links, taken));
        burden.memory += rate * flow.burden.memory;
      }
      active.progress.proceed(now, rate);
      lane.isMoving |= rate > 0;
      // One kernel serves all flows of a start, and spins while they wait.
      burden.multiprocessors =
          std::max(burden.multiprocessors, flow.burden.multiprocessors);
    }
    total.memory += burden.memory;
    total.multiprocessors += burden.multiprocessors;
    blames += lane.blame = burden.getStretch(memoryShare) - 1;
  }
  for (SideLane &lane : lanes)
    lane.blame = lane.flows.empty() || blames <= 0 ? 0 : lane.blame / blames;
  double rate = blames > 0 ? 1 / total.getStretch(memoryShare) : 1;
  kernels.proceed(now, kernels.left > 0 ? rate : 0);
}

double Streams::advance(double time) {
  book(time - now);
  now = time;
  kernels.advance(now);
  for (SideLane &lane : lanes)
    for (ActiveFlow &active : lane.flows)
      active.progress.advance(now);
  settleLanes();
  settleKernels();
  setRates();

  double next = kernels.due;
  for (const SideLane &lane : lanes)
    for (const ActiveFlow &active : lane.flows)
      next = std::min(next, active.progress.due);
  return next;
}

void Streams::finish() {
  for (double next = now; std::isfinite(next);)
    next = advance(next);
  // Work that is too long to count never ends.
  if (!isDone())
    now = ledger.front().seconds = INFINITY;
}

void Streams::sumUp(Sequence &sequence, size_t accounts) {
  if (sequence.meetsOthers)
    return;
  std::vector<std::optional<Remainder>> marks(sequence.actions.size());
  Streams streams(sequence, accounts);
  streams.marks = &marks;
  streams.finish();
  for (std::optional<Remainder> &mark : marks) {
    if (!mark)
      continue;
    Ledger rest = streams.ledger;
    add(rest, mark->ledger, -1);
    mark = {streams.now - mark->seconds, std::move(rest)};
  }
  sequence.remainders = std::move(marks);
}
