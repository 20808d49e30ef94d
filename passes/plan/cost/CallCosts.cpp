//===- CallCosts.cpp - The ways to run a call -----------------------------===//

#include "passes/plan/cost/CallCosts.h"

#include "passes/plan/cost/Script.h"
#include "passes/plan/problem/Trainer.h"
#include "passes/schedule/Optimizers.h"

using namespace mlir;
using namespace oslo;

Weights::Weights(const Holding &holding, int64_t chunk)
    : live(holding.inFlight[chunk] + holding.deferred[chunk]),
      waiting(std::max<int64_t>(holding.deferred[chunk] - 1, 0)),
      handing(holding.deferred[chunk]) {
  // Where none waits, the next backward pass still hands over to itself.
  if (chunk + 1 == std::ssize(holding.deferred) &&
      llvm::sum_of(holding.deferred) == 0)
    handing = 1;
}

CallCosts::CallCosts(const Problem &problem, const Pins &pins,
                     const Layout &layout, Profile &profile)
    : problem(problem), pins(pins), layout(layout), profile(profile),
      hardware(problem, layout) {}

//===----------------------------------------------------------------------===//
// Traffic
//===----------------------------------------------------------------------===//

// On CPU ranks, the cores that compute also copy.
void CallCosts::addFlow(Moves &moves, Lane lane, const Flow &flow,
                        const PassTime &pass) const {
  moves.add(lane, flow,
            hardware.network.overlaps() ? pass.getDrag(flow.burden) : 1);
}

void CallCosts::addCopy(Moves &moves, Lane lane, double bytes,
                        const PassTime &pass) const {
  if (bytes == 0)
    return;
  bool toHost = lane == Lane::ToHost;
  addFlow(moves, lane,
          makeFlow(hardware.network.getHostCopy(bytes),
                   toHost ? Direction::Out : Direction::In, hardware.kernels),
          pass);
}

Flow CallCosts::getCollective(Collective kind, StateKind state,
                              double bytes) const {
  AxisSet replicas = layout.mesh.getActive(kReplicaAxes & ~state.splitAxes);
  if (bytes == 0 || !replicas)
    return {};
  return makeFlow(hardware.network.getCollective(kind, replicas, bytes),
                  Direction::Both, hardware.kernels);
}

//===----------------------------------------------------------------------===//
// One placement
//===----------------------------------------------------------------------===//

/// Not where no trained parameter is in the call or before it.
static bool runsBackward(const Variant &variant) {
  return variant.getPass(Work::Backward).seconds > 0;
}

/// Input gradients leave `handover` bytes for weight gradients that run apart,
/// which also read `late` of the bytes kept.
void CallCosts::addHandover(CallCost &cost, int64_t handover,
                            int64_t late) const {
  if (!layout.defersWeightGrads())
    return;
  cost.handoverBytes = handover;
  cost.earlyBytes = cost.kept.device - late;
}

void CallCosts::addActivations(const CallKind &kind, CallCost &cost) const {
  Placement placement = cost.placement;
  // What a replayed call saves never leaves the device.
  placement.swap &= !placement.replay;
  Option option = profile.getOption(kind.segment, placement);
  const Variant &variant = *option.variant;
  cost.variant = &variant;
  cost.alone = variant.time;
  cost.alone.compute =
      std::min(variant.time.compute, profile.getPlainSeconds(kind.segment));
  cost.alone.recompute = variant.time.compute - cost.alone.compute;
  cost.kept = {option.getKeptBytes(), option.getHostBytes()};
  if (!placement.replay)
    addHandover(cost, variant.deferredBytes,
                std::min(variant.lateBytes, cost.kept.device));
  cost.transientBytes = option.getTransientBytes();

  auto swap = [&](Moves &moves, Lane lane, int64_t bytes, Work work) {
    addCopy(moves, lane, double(bytes), variant.getPass(work));
  };
  // A long edge and its gradient each go out and come back.
  int64_t edges = cost.placement.swap ? kind.longEdgeBytes : 0;
  swap(cost.forward.leaving, Lane::ToHost, cost.kept.host + edges,
       Work::Forward);
  swap(cost.forward.arriving, Lane::ToDevice, edges, Work::Forward);
  swap(cost.backward.arriving, Lane::ToDevice, cost.kept.host + edges,
       Work::Backward);
  swap(cost.backward.leaving, Lane::ToHost, edges, Work::Backward);
  if (layout.defersWeightGrads()) {
    swap(cost.earlyArriving, Lane::ToDevice,
         std::max<int64_t>(cost.kept.host - variant.onlyLateBytes, 0) + edges,
         Work::InputGrads);
    swap(cost.lateArriving, Lane::ToDevice,
         std::min(variant.lateBytes, cost.kept.host), Work::WeightGrads);
  }
  cost.kept.host += edges;
  cost.state.device += kind.longEdgeBytes - edges;
}

void CallCosts::addReplay(const CallKind &kind, CallCost &cost) const {
  StepTime again = cost.variant->forwardTime;
  again.recompute = std::exchange(again.compute, 0);
  cost.alone.add(again);
  // What the replay saves is live while the next call goes backward.
  if (kind.follower)
    cost.transientBytes =
        std::max(cost.transientBytes,
                 profile.getOption(*kind.follower, {.remat = Remat::Full})
                     .getTransientBytes());
  cost.transientBytes += cost.kept.device + kind.handedBytes;
  cost.kept = cost.placement.swap ? Space{0, kind.replayBytes}
                                  : Space{kind.replayBytes, 0};
  addHandover(cost, cost.variant->deferredBytes + cost.variant->lateBytes,
              cost.kept.device);
}

StateRules CallCosts::getRules(StateKind state, Offload offload) const {
  return {layout.zero, layout.mesh.getSize(kReplicaAxes & ~state.splitAxes),
          offload,     problem.request.optimizer,
          state.width, state.role};
}

void CallCosts::addWorkingCopies(const CallKind &kind, StateKind state,
                                 CallCost &cost) const {
  StateRules rules = getRules(state, cost.placement.offload);
  cost.transientBytes += rules.getWorkingBytes(kind.workingElements[state]);
  auto elements = double(kind.usedElements[state]);
  auto shares = double(rules.getNumShares());
  auto fetch = [&](Moves &moves, const PassTime &pass) {
    double bytes = double(rules.width) * elements;
    if (rules.getWeightCopy() != WorkingCopy::PerCall)
      return;
    if (rules.hasWeightsOnHost())
      addCopy(moves, Lane::ToDevice, bytes / shares, pass);
    if (rules.isSpread())
      addFlow(moves, Lane::Collectives,
              getCollective(Collective::AllGather, state, bytes), pass);
  };
  auto reads = [&](Work work) {
    return cost.variant->readsWeights[size_t(work)];
  };
  if (reads(Work::Forward))
    fetch(cost.forward.arriving, cost.variant->forward);
  if (!runsBackward(*cost.variant) || elements == 0)
    return;
  PassTime pass = cost.variant->getPass(Work::Backward);
  bool defers = layout.defersWeightGrads();
  if (reads(Work::Backward) || cost.placement.replay)
    fetch(cost.backward.arriving, pass);
  if (defers && (reads(Work::InputGrads) || cost.placement.replay))
    fetch(cost.earlyArriving, pass);
  if (defers && reads(Work::WeightGrads))
    fetch(cost.lateArriving, pass);
  if (rules.getGradCopy() != WorkingCopy::PerCall)
    return;

  double grads = sizeof(float) * elements;
  if (rules.hasSumsOnHost()) {
    for (Moves *moves : {&cost.backward.arriving, &cost.lateArriving})
      addCopy(*moves, Lane::ToDevice, grads / shares, pass);
    addCopy(cost.backward.leaving, Lane::ToHost, grads / shares, pass);
  }
  if (!rules.isSpread())
    return;
  addFlow(cost.backward.leaving, Lane::Collectives,
          getCollective(Collective::ReduceScatter, state, grads), pass);
  // The copy of the gradients is cleared, and but for the first micro-batch's,
  // a share of it added to the sums.
  cost.alone.update +=
      hardware.kernels.getKernelTime({.bytes = grads}) +
      hardware.kernels.getKernelTime({.bytes = 3 * grads / shares}) *
          (1 - 1 / double(layout.mesh.getMb()));
}

void CallCosts::addUpdate(const CallKind &kind, StateKind state,
                          CallCost &cost) const {
  StateRules rules = getRules(state, cost.placement.offload);
  int64_t stored = kind.storedElements[state];
  StateBytes held = rules.getBytes(stored);
  cost.state.device += held.device;
  cost.state.host += held.host;
  if (!rules.hasSums())
    return;
  cost.transientBytes = std::max(
      cost.transientBytes, rules.getUpdateBytes(kind.usedElements[state]));

  double grads = sizeof(float) * double(stored);
  auto addBulk = [&](Bulk &bulk, Collective kind, double bytes, Work work) {
    Flow flow = getCollective(kind, state, bytes);
    bulk.elements += stored;
    bulk.latency += std::exchange(flow.latency, 0);
    addFlow(bulk.streaming, Lane::Collectives, flow,
            cost.variant->getPass(work));
  };
  if (rules.getGradCopy() != WorkingCopy::PerCall || !rules.isSpread())
    addBulk(cost.reduction,
            rules.isSpread() ? Collective::ReduceScatter
                             : Collective::AllReduce,
            grads, Work::Backward);
  if (rules.getWeightCopy() == WorkingCopy::PerStep)
    addBulk(cost.gather, Collective::AllGather, double(rules.width * stored),
            Work::Forward);

  // The sums are cleared, the norm reads them slice by slice, and the update
  // reads all that is stored, and writes all but the sums.
  StateRules offloaded = rules;
  offloaded.offload = Offload::Weights;
  auto shares = double(rules.getNumShares());
  double sums = grads / shares;
  double weights = double(rules.width * stored) / shares;
  double traffic = 2 * double(offloaded.getBytes(stored).host) -
                   (rules.hasMasterCopy() ? weights : 0) +
                   (rules.getGradCopy() == WorkingCopy::PerCall ? 0 : grads);
  double slices = std::ceil(double(stored) / shares /
                            double(rules.getSliceElements(stored)));
  // Norms of whole parameters take one more pass, which only reads: the sums,
  // and then perhaps the master copy and the moments.
  constexpr double kKernelsForNorms = 3;
  auto normReads =
      double(rules.isTrained() ? countNormReads(rules.optimizer) : 0);
  double launches =
      (held.host > 0 ? 2 : 1) + (normReads > 0 ? kKernelsForNorms : 0);
  double kernels = hardware.kernels.getTrafficTime(traffic + normReads * sums) +
                   slices * launches * hardware.kernels.getKernelTime({});
  PassTime update{kernels, kernels, INFINITY, kernels};
  double hostSums = rules.hasSumsOnHost() ? sums : 0;
  double hostWeights =
      rules.hasWeightsOnHost() && rules.hasMasterCopy() ? weights : 0;
  double readAgain = normReads > 0 ? hostSums : 0;
  if (normReads > 1) {
    bool hasMasterOnHost = rules.hasMasterCopy() ? rules.hasMomentsOnHost()
                                                 : rules.hasWeightsOnHost();
    readAgain +=
        sums * (hasMasterOnHost + (normReads - 2) * rules.hasMomentsOnHost());
  }
  Moves moves;
  addCopy(moves, Lane::ToDevice,
          double(held.host) + hostSums - hostWeights + readAgain, update);
  addCopy(moves, Lane::ToHost, double(held.host) - hostSums, update);
  // Each slice of each buffer on the host is a copy of its own.
  if (held.host > 0)
    moves.lanes[size_t(Lane::ToDevice)] += slices *
                                           std::ceil(double(held.host) / sums) *
                                           hardware.network.getHostCopyTime(0);
  cost.perStep.update += kernels;
  cost.perStep.add(moves.getDelay(update));
}

/// A call's moves run beside the calls before and after it.
void CallCosts::addDelays(const CallKind &kind, CallCost &cost) const {
  const Variant &own = *cost.variant;
  const Variant &neighbour =
      *profile
           .getOption(kind.neighbour,
                      {.remat = pins.remat.value_or(
                           cost.placement.remat == Remat::None ? Remat::None
                                                               : Remat::Full)})
           .variant;
  cost.perMicrobatch = cost.alone;
  auto add = [&](const Moves &moves, Work work) {
    StepTime delay = moves.getDelay(neighbour.getPass(work, cost.alone.update));
    cost.perMicrobatch.add(delay);
    return delay.getTotal();
  };
  PartSeconds &passes = cost.passes;
  passes.forward =
      own.forward.seconds +
      add(cost.forward.arriving + cost.forward.leaving, Work::Forward);
  passes.weightGrads = own.weightGrads.seconds + cost.alone.update;
  if (layout.defersWeightGrads()) {
    add(cost.earlyArriving, Work::InputGrads);
    passes.weightGrads +=
        add(cost.lateArriving + cost.backward.leaving, Work::WeightGrads);
  } else {
    add(cost.backward.arriving + cost.backward.leaving, Work::Backward);
  }
  passes.inputGrads =
      cost.perMicrobatch.getTotal() - passes.forward - passes.weightGrads;
}

static size_t findFirstCall(const Problem &problem, size_t segment) {
  return llvm::find(problem.segmentOfCall, segment) -
         problem.segmentOfCall.begin();
}

/// Raises each figure to the other trainer's. None is lowered, since the plan
/// is allocated as Oslo's own.
void CallCosts::addHeadroom(const CallKind &kind, CallCost &cost) const {
  const Trainer &trainer = *problem.request.trainer;
  const Placement &placement = cost.placement;
  Headroom &more = cost.headroom;
  for (auto [state, elements] : kind.storedElements) {
    StateRules rules = getRules(state, placement.offload);
    if (!rules.isTrained())
      continue;
    StateBytes own = rules.getBytes(elements);
    Space theirs = trainer.getStateBytes(layout, placement.offload, elements,
                                         rules.replicas);
    more.state =
        more.state + getMost({theirs - Space{own.device, own.host}, {}});
  }

  auto getFacts = [&](size_t call) {
    CallFacts facts{call, placement, pins.unfusedAttention.value_or(false)};
    for (auto [state, elements] : kind.usedElements)
      facts.usedElements += state.role == ParameterRole::Trained ? elements : 0;
    facts.keptBytes =
        profile.getOption(problem.segmentOfCall[call], {}).variant->keptBytes;
    return facts;
  };
  size_t call = findFirstCall(problem, kind.segment);
  int64_t transient = trainer.getExtraTransientBytes(layout, getFacts(call));
  std::optional<Span> layer = trainer.findLayer(call);
  if (layer && (placement.replay || placement.remat == Remat::Full)) {
    // The whole layer runs again before any of its backward pass.
    for (size_t inside = layer->begin; inside < layer->end; ++inside)
      transient += trainer.getKeptBytes(layout, getFacts(inside));
    transient -= getFacts(call).keptBytes;
  } else {
    more.kept = trainer.getKeptBytes(layout, getFacts(call)) - cost.kept.device;
  }
  auto addWaste = [&](int64_t own, int64_t extra) {
    extra = std::max<int64_t>(extra, 0);
    return extra + int64_t(trainer.wastedShare * double(own + extra));
  };
  more.kept = addWaste(cost.kept.device, more.kept);
  more.transient = addWaste(cost.transientBytes, transient);

  cost.state = cost.state + more.state;
  cost.kept.device += more.kept;
  cost.transientBytes += more.transient;
}

CallCost CallCosts::workOut(const CallKind &kind,
                            const Placement &placement) const {
  CallCost cost;
  cost.placement = placement;
  addActivations(kind, cost);
  if (placement.replay)
    addReplay(kind, cost);
  for (StateKind state : llvm::make_first_range(kind.workingElements))
    addWorkingCopies(kind, state, cost);
  for (StateKind state : llvm::make_first_range(kind.storedElements))
    addUpdate(kind, state, cost);
  addDelays(kind, cost);
  if (problem.request.trainer)
    addHeadroom(kind, cost);
  cost.seconds = double(layout.mesh.getMb()) * cost.perMicrobatch.getTotal() +
                 cost.perStep.getTotal();
  return cost;
}

const CallCost &CallCosts::get(const CallKind &kind, Placement placement) {
  placement.stage = placement.chunk = 0;
  auto [entry, isNew] = placed[kind].try_emplace(
      PlacementAttr::get(problem.getContext(), placement).getAsOpaquePointer());
  if (isNew)
    entry->second = workOut(kind, placement);
  return entry->second;
}

//===----------------------------------------------------------------------===//
// All placements
//===----------------------------------------------------------------------===//

const Menu &CallCosts::getMenu(bool onlyFastest) {
  Menu &menu = onlyFastest ? fastestMenu : wholeMenu;
  if (menu.empty())
    menu = profile.getMenu(pins, onlyFastest);
  return menu;
}

/// A replay would drop what a policy keeps, here or as the follower's input.
bool CallCosts::mayReplay(const CallKind &kind) const {
  if (!kind.follower ||
      !runsBackward(*profile.getOption(kind.segment, {}).variant) ||
      pins.remat.value_or(Remat::Full) != Remat::Full)
    return false;
  auto isHeld = [](const auto &entry) { return entry.second.isHeld(); };
  auto isHeldEdge = [&](const auto &entry) {
    return isHeld(entry) && isa<BlockArgument>(entry.first);
  };
  return llvm::none_of(profile.getRemat(kind.segment).getActivations(),
                       isHeld) &&
         llvm::none_of(profile.getRemat(*kind.follower).getActivations(),
                       isHeldEdge);
}

std::vector<CallCost> CallCosts::list(const CallKind &kind, bool onlyFastest) {
  std::vector<CallCost> costs;
  if (const Trainer *trainer = problem.request.trainer.get()) {
    size_t call = findFirstCall(problem, kind.segment);
    for (Recomputation way : trainer->listRecomputations(pins, /*layers=*/1))
      if (costs.empty() || !onlyFastest)
        costs.push_back(workOut(
            kind, trainer->place(layout, call, call, way, *pins.offload)));
    return costs;
  }

  SmallVector<Placement> placements;
  bool replays = (pins.remat || !onlyFastest) && mayReplay(kind);
  if (!replays || !pins.remat)
    for (const Option &option : getMenu(onlyFastest)[kind.segment])
      placements.push_back(option.placement);
  if (replays)
    placements.push_back({.swap = pins.swap.value_or(false), .replay = true});

  SmallVector<Offload> offloads{pins.offload.value_or(Offload::None)};
  // A call that stores nothing leaves the choice to those that do.
  if (!pins.offload && !onlyFastest && !kind.storedElements.empty())
    offloads.append({Offload::Optimizer, Offload::Gradients, Offload::Weights});

  for (Offload offload : offloads) {
    for (Placement placement : placements) {
      placement.offload = offload;
      costs.push_back(workOut(kind, placement));
    }
  }
  return costs;
}

const CallCost &CallCosts::getFastest(const CallKind &kind) {
  auto [entry, isNew] = fastest.try_emplace(kind);
  if (isNew)
    entry->second = std::ranges::min(list(kind, /*onlyFastest=*/true), {},
                                     &CallCost::seconds);
  return entry->second;
}

static bool isNoWorse(const CallCost &a, const CallCost &b) {
  return a.seconds <= b.seconds && a.state.isWithin(b.state) &&
         a.kept.isWithin(b.kept) && a.transientBytes <= b.transientBytes &&
         a.handoverBytes <= b.handoverBytes &&
         a.kept.device - a.earlyBytes <= b.kept.device - b.earlyBytes;
}

ArrayRef<CallCost> CallCosts::getFront(const CallKind &kind) {
  auto [entry, isNew] = fronts.try_emplace(kind);
  std::vector<CallCost> &front = entry->second;
  if (!isNew)
    return front;
  // Of equal costs the first stays, which is the simplest.
  for (const CallCost &cost : list(kind, /*onlyFastest=*/false)) {
    if (llvm::any_of(front,
                     [&](const CallCost &old) { return isNoWorse(old, cost); }))
      continue;
    llvm::erase_if(front,
                   [&](const CallCost &old) { return isNoWorse(cost, old); });
    front.insert(std::ranges::upper_bound(front, cost.transientBytes, {},
                                          &CallCost::transientBytes),
                 cost);
  }
  return front;
}
