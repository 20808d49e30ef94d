//===- Profile.cpp - What segments cost under a layout --------------------===//

#include "passes/plan/cost/Profile.h"

#include "passes/codegen/fuse/Epilogues.h"
#include "passes/codegen/fuse/Fuse.h"
#include "passes/memory/Allocate.h"
#include "passes/memory/Split.h"
#include "passes/partition/Partitioner.h"
#include "passes/plan/cost/Script.h"
#include "passes/plan/cost/Streams.h"
#include "passes/schedule/Lowering.h"

using namespace mlir;
using namespace oslo;

llvm::Expected<std::unique_ptr<Profile>> Profile::create(const Problem &problem,
                                                         const Layout &layout) {
  llvm::Expected<Sharding> sharding =
      Sharding::create(problem.getModel(), problem.classes, layout);
  if (!sharding)
    return sharding.takeError();
  std::unique_ptr<Profile> profile(new Profile(problem, layout, *sharding));
  for (CallOp call : problem.segments) {
    auto graph = partitionGraph(call, *sharding);
    if (!graph)
      return graph.takeError();
    profile->addGroups(**graph);
    addEpilogues(**graph, problem.request.cluster.target);
    RematProblem remat(**graph, call, profile->hardware.exchangeRates);
    profile->segments.push_back(
        {call, std::move(*graph), std::move(remat), {}, {}});
  }
  return profile;
}

void Profile::addGroups(func::FuncOp graph) {
  for (CollectiveOp op : graph.getOps<CollectiveOp>()) {
    if (op.getKind() == Collective::AllReduce &&
        op.getType().getNumElements() == 1)
      scalarGroups.insert(op.getAxes().getValue());
    else
      groups.insert({op.getKind(), op.getAxes().getValue()});
  }
  for (const Port &port : getResults(graph)) {
    if (port.kind != PortKind::ParameterGrad)
      continue;
    groups.insert(
        {Collective::AllReduce, kReplicaAxes & ~port.layout.getSplitAxes()});
    groups.insert({Collective::AllReduce,
                   port.layout.getPartialSum() & kStageAxes & ~kReplicaAxes});
  }
}

void Profile::addCommunicators(ReserveBuilder &reserve) const {
  // Those of the counts and of the loss.
  for (AxisSet axes : {kReplicaAxes, axisBit(Axis::Pipeline) | kReplicaAxes})
    reserve.addScalarSum(axes);
  for (AxisSet axes : scalarGroups)
    reserve.addScalarSum(axes);
  for (auto [kind, axes] : groups)
    reserve.addCollective(kind, axes);
}

CollectiveUse oslo::describeCollective(CollectiveOp op) {
  int64_t bytes =
      std::max(getByteSize(op.getInput().getType()), getByteSize(op.getType()));
  return {op.getKind(), op.getAxes().getValue(),
          int64_t(double(bytes) * op.getFilled().convertToDouble())};
}

/// Plays `sequence` behind a collective that outlasts it, so that it is late by
/// all of that collective but its lead.
static double findLead(const Sequence &sequence, double seconds,
                       size_t accounts) {
  if (llvm::none_of(sequence.actions, [](const Action &action) {
        return action.kind == Action::Start;
      }))
    return INFINITY;
  Flow earlier{.latency = seconds};
  Sequence behind{
      {{.kind = Action::Start, .lane = Lane::Collectives, .flows = earlier},
       {.kind = Action::Call, .callee = &sequence}}};
  Streams streams(behind, accounts);
  streams.finish();
  return std::max(0.0, 2 * seconds - streams.getNow());
}

static void addPass(Variant &variant, Phase phase, exec::RoutineOp routine,
                    Script &script) {
  for (auto op : routine.getOps<exec::CollectiveOp>())
    variant.collectives.push_back(
        {op.getKind(), op.getAxes().getValue(), int64_t(getMovedBytes(op))});

  const Sequence &sequence = script.getRoutine(routine, /*isModel=*/true);
  size_t accounts = script.getAccounts().size();
  Streams streams(sequence, accounts);
  streams.finish();
  StepTime time = script.getTime(streams.getLedger());
  PassTime pass{streams.getNow(), time.compute,
                findLead(sequence, streams.getNow(), accounts)};
  for (const Action &action : sequence.actions) {
    pass.memorySeconds += action.seconds * action.memoryShare;
    for (const Flow &flow : action.flows)
      pass.busSeconds += flow.getBusSeconds(Direction::Out);
  }

  variant.time.add(time);
  if (phase == Phase::Forward) {
    variant.forward = pass;
    variant.forwardTime = time;
  } else {
    (phase == Phase::InputGrads ? variant.inputGrads : variant.weightGrads) =
        pass;
  }
}

static void noteWeights(Variant &variant, Phase phase, const Routine &routine,
                        CallOp call) {
  if (llvm::none_of(routine.arguments, [&](Routine::Argument argument) {
        return argument.kind == PortKind::Operand &&
               call.getOperand(argument.index).getDefiningOp<ParameterOp>();
      }))
    return;
  Work own = phase == Phase::InputGrads ? Work::InputGrads : Work::WeightGrads;
  if (phase == Phase::Forward)
    variant.readsWeights[size_t(Work::Forward)] = true;
  else
    for (Work work : {own, Work::Backward})
      variant.readsWeights[size_t(work)] = true;
}

/// Whether the buffer belongs to one micro-batch, unlike weights and sums.
static bool isActivation(CallOp call, Routine::Argument argument) {
  if (argument.kind == PortKind::Operand)
    return call.getOperand(argument.index).getDefiningOp<CallOp>();
  return !llvm::is_contained(
      {PortKind::ParameterGrad, PortKind::Loss, PortKind::Count},
      argument.kind);
}

static bool waitsForBackward(CallOp call, Routine::Argument argument) {
  return isActivation(call, argument) && (argument.kind == PortKind::Saved ||
                                          argument.kind == PortKind::Operand);
}

/// The kept bytes that `reader` reads, and `other` does not.
static int64_t countKeptOnlyFor(const Routine &reader, const Routine &other,
                                CallOp call) {
  int64_t bytes = 0;
  for (const Routine::Argument &argument : reader.arguments)
    if (waitsForBackward(call, argument) && !other.find(argument))
      bytes += exec::alignBytes(argument.bytes);
  return bytes;
}

void Profile::measure(CallOp call, SegmentOp split, Variant &variant) const {
  const Request &request = problem.request;
  ProgramBuilder program(split->getLoc(), "scratch", request.cluster.target,
                         sharding.mesh, request.optimizer);

  // Backwards, so that the forward pass knows which of its operands are kept.
  std::map<std::pair<PortKind, unsigned>, Routine::Argument> kept;
  Routine weightGrads;
  int64_t mostAfterReuse = 0;
  for (Phase phase : {Phase::WeightGrads, Phase::InputGrads, Phase::Forward}) {
    func::FuncOp function = getFunction(split, phase);
    if (!function)
      continue;
    fuseFunction(function, request.cluster.target);
    // Only a function that is not fused can be refused.
    Routine routine = *lowerToRoutine(program, function, getPhaseName(phase));
    Script script(hardware.kernels, hardware.network, sharding.mesh);
    addPass(variant, phase, routine.op, script);
    noteWeights(variant, phase, routine, call);
    int64_t bytes = allocateRoutine(routine.op);
    for (Routine::Argument argument : routine.arguments) {
      if (!isActivation(call, argument))
        continue;
      std::pair key(argument.kind, argument.index);
      if (phase != Phase::Forward && waitsForBackward(call, argument))
        kept[key] = argument;
      if (!kept.contains(key))
        bytes += exec::alignBytes(argument.bytes);
      if (phase == Phase::WeightGrads)
        (kept.contains(key) ? variant.lateBytes : variant.deferredBytes) +=
            exec::alignBytes(argument.bytes);
    }
    variant.transientBytes = std::max(variant.transientBytes, bytes);
    if (phase == Phase::WeightGrads)
      weightGrads = routine;
    if (phase == Phase::InputGrads) {
      variant.onlyLateBytes = countKeptOnlyFor(weightGrads, routine, call);
      if (runsWeightGradsFirst(routine, weightGrads))
        bytes -= variant.onlyLateBytes;
    }
    mostAfterReuse = std::max(mostAfterReuse, bytes);
  }
  variant.reusedBytes = variant.transientBytes - mostAfterReuse;
  for (Routine::Argument argument : llvm::make_second_range(kept)) {
    int64_t bytes = exec::alignBytes(argument.bytes);
    variant.keptBytes += bytes;
    variant.residentBytes += argument.policy == Policy::Keep ? bytes : 0;
    variant.swappedBytes += argument.policy == Policy::Swap ? bytes : 0;
  }
}

/// Null if the segment cannot be cut into those pieces.
const Variant *Profile::findVariant(Segment &segment, OpSet recomputed,
                                    int64_t pieces) {
  for (const Variant &known : segment.variants)
    if (known.pieces == pieces && known.recomputed == recomputed)
      return &known;

  Variant variant;
  variant.recomputed = std::move(recomputed);
  variant.pieces = pieces;
  const Activations &activations = segment.remat.getActivations();
  std::optional<OwningOpRef<SegmentOp>> split =
      variant.pieces == 1
          ? splitGraph(*segment.graph, activations, variant.recomputed,
                       "segment")
          : llvm::expectedToOptional(splitGraphInPieces(
                *segment.graph, activations, variant.pieces, "segment"));
  if (!split)
    return nullptr;
  measure(segment.call, **split, variant);
  return &segment.variants.emplace_back(std::move(variant));
}

const Variant *Profile::findVariant(Segment &segment,
                                    const Placement &placement) {
  auto [entry, isNew] = segment.chosen.try_emplace(
      {placement.remat, placement.price, placement.choice, placement.pieces});
  if (isNew)
    entry->second = findVariant(segment,
                                placement.pieces == 1
                                    ? segment.remat.chooseRecomputed(placement)
                                    : OpSet(),
                                placement.pieces);
  return entry->second;
}

double Profile::getPlainSeconds(size_t index) {
  Segment &segment = segments[index];
  if (!segment.plain) {
    OpSet cheap;
    for (Operation *op : getVariant(segment, {}).recomputed) {
      auto form = segment.remat.getActivations().lookup(op->getResult(0));
      if (isa<ReshapeOp>(op) ||
          (!form.isBarred && form.policy != Policy::Recompute))
        cheap.insert(op);
    }
    segment.plain = findVariant(segment, std::move(cheap), /*pieces=*/1);
  }
  return segment.plain->time.compute;
}

/// Pieces that cannot be had are for the split pass to refuse, with the reason.
const Variant &Profile::getVariant(Segment &segment,
                                   const Placement &placement) {
  const Variant *variant = findVariant(segment, placement);
  return variant ? *variant : *findVariant(segment, {});
}

Option Profile::getOption(size_t segment, const Placement &placement) {
  return {{.remat = placement.remat,
           .price = placement.price,
           .swap = placement.swap,
           .pieces = placement.pieces,
           .choice = placement.choice},
          &getVariant(segments[segment], placement)};
}

/// Measuring takes time, so a point that saves next to nothing over the one
/// before it is left out.
void Profile::offerFront(Segment &segment, std::vector<Placement> &offers) {
  constexpr int64_t kLeastSaving = 32;
  int64_t bytes = segment.remat.getBytesKeptUnder(Remat::None);
  for (const RematChoice &choice : segment.remat.getFront()) {
    if (choice.bytes >= bytes - bytes / kLeastSaving)
      continue;
    bytes = choice.bytes;
    offers.push_back(
        {.remat = Remat::Priced, .choice = std::max<int64_t>(bytes, 1)});
  }
  offers.push_back({.remat = Remat::Full});
}

/// A piece and its gradient are live together, so two pieces gain nothing.
void Profile::offerPieces(Segment &segment, std::vector<Placement> &offers) {
  constexpr int64_t kFewest = 4, kMost = 256;
  Placement placement = offers.front();
  int64_t before = INT64_MAX;
  for (placement.pieces = kFewest; placement.pieces <= kMost;
       placement.pieces *= 2) {
    const Variant *variant = findVariant(segment, placement);
    if (!variant || variant->transientBytes > before - before / 8)
      return;
    before = variant->transientBytes;
    offers.push_back(placement);
  }
}

/// Sequence parallelism saves little if the gathered copies are kept, so even a
/// pin that keeps the results of products lets the backward pass gather again.
static void offerRegathering(RematProblem &remat,
                             std::vector<Placement> &offers) {
  Placement placement{.remat = offers.front().remat,
                      .price = kAboveAnyLinkCost};
  if (llvm::any_of(remat.chooseRecomputed(placement),
                   llvm::IsaPred<CollectiveOp>))
    offers.push_back(placement);
}

Menu Profile::getMenu(const Pins &pins, bool onlyFastest) {
  SmallVector<bool> swaps{pins.swap.value_or(false)};
  if (!pins.swap && !onlyFastest)
    swaps.push_back(true);

  Menu menu(segments.size());
  for (auto [index, segment] : llvm::enumerate(segments)) {
    std::vector<Placement> offers{{.remat = pins.remat.value_or(Remat::None)}};
    if (!onlyFastest && !pins.remat)
      offerFront(segment, offers);
    // The other pins promise that the results of products are kept.
    if (!onlyFastest && pins.remat.value_or(Remat::Full) == Remat::Full)
      offerPieces(segment, offers);
    else if (!onlyFastest)
      offerRegathering(segment.remat, offers);

    DenseSet<const Variant *> seen;
    for (Placement placement : offers) {
      if (!seen.insert(&getVariant(segment, placement)).second)
        continue;
      for (bool swap : swaps) {
        placement.swap = swap;
        menu[index].push_back(getOption(index, placement));
      }
    }
  }
  return menu;
}
