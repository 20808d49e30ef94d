//===- Script.cpp - The actions of an exec program ------------------------===//

#include "passes/plan/cost/Script.h"

#include "passes/plan/cost/Streams.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace oslo;

constexpr AxisSet kStages = axisBit(Axis::Pipeline);

Flow oslo::makeFlow(const Trip &trip, Direction direction,
                    const KernelTimes &kernels) {
  Flow flow{trip.latency, trip.streaming, getLinks(trip.wire, direction)};
  flow.burden.multiprocessors = trip.multiprocessors;
  if (flow.streaming > 0)
    flow.burden.memory =
        kernels.getTrafficTime(trip.memoryBytes) / flow.streaming;
  return flow;
}

double oslo::getMovedBytes(exec::CollectiveOp op) {
  return double(std::max(exec::getBufferBytes(op.getSource()),
                         exec::getBufferBytes(op.getDestination()))) *
         op.getFilled().convertToDouble();
}

/// Makes the sequence of one body.
class Script::Reader {
public:
  Reader(Script &script, Sequence &sequence, bool isModel)
      : script(script), sequence(sequence), isModel(isModel) {}

  void read(Block &body);

private:
  void read(exec::CallOp op);
  void read(exec::CollectiveOp op);
  void read(exec::TransferOp op);
  void read(exec::CopyOp op);
  void read(exec::AwaitOp op);

  void run(Action action);
  void run(Operation *op, KernelTime time);
  void start(Operation *op, Lane lane, Account account, ArrayRef<Flow> flows);
  Flow getFlow(const Trip &trip, Direction direction, double bytes) const;

  Script &script;
  Sequence &sequence;
  bool isModel;
  std::array<unsigned, kNumSideLanes> starts = {};
  /// The lane of each event, and its starts up to that event's.
  DenseMap<Value, std::pair<Lane, unsigned>> events;
  /// A stage sends the same few messages again and again.
  DenseMap<std::tuple<int64_t, int64_t, int64_t>, Flow> messages;
};

/// Kernels in a row become one action, but a stage's ops stay apart.
void Script::Reader::run(Action action) {
  Action *last = sequence.actions.empty() ? nullptr : &sequence.actions.back();
  if (!last || last->kind != Action::Run || last->account != action.account ||
      (last->origin != action.origin &&
       isa<exec::StageOp>(action.origin->getParentOp())))
    return sequence.actions.push_back(action);
  last->seconds += action.seconds;
  last->memoryShare +=
      (action.memoryShare - last->memoryShare) * action.seconds / last->seconds;
}

void Script::Reader::run(Operation *op, KernelTime time) {
  if (time.seconds <= 0)
    return;
  run({.account = script.getAccount(
           {isModel ? &StepTime::compute : &StepTime::update}),
       .seconds = time.seconds,
       .memoryShare = std::min(1.0, script.kernels.getTrafficTime(time.bytes) /
                                        time.seconds),
       .origin = op});
}

void Script::Reader::start(Operation *op, Lane lane, Account account,
                           ArrayRef<Flow> flows) {
  sequence.actions.push_back({.kind = Action::Start,
                              .lane = lane,
                              .account = script.getAccount(account),
                              .flows = flows.copy(script.flows),
                              .origin = op});
  sequence.meetsOthers |= llvm::any_of(
      flows, [](const Flow &flow) { return flow.channel.has_value(); });
  ++starts[size_t(lane)];
  if (op->getNumResults() > 0 && script.network.overlaps())
    events[op->getResult(0)] = {lane, starts[size_t(lane)]};
  else
    sequence.actions.push_back(
        {.kind = Action::Await, .lane = lane, .origin = op});
}

Flow Script::Reader::getFlow(const Trip &trip, Direction direction,
                             double bytes) const {
  Flow flow = makeFlow(trip, direction, script.kernels);
  flow.bytes = bytes;
  return flow;
}

void Script::Reader::read(exec::CallOp op) {
  const Sequence &callee =
      script.getRoutine(script.symbols.lookupNearestSymbolFrom<exec::RoutineOp>(
                            op, op.getCalleeAttr()),
                        isModel || op.getSiteAttr());
  sequence.meetsOthers |= callee.meetsOthers;
  // Tasks and the model's calls stay apart, so that a timeline can show them.
  if (op.getMicrobatchAttr() || op.getSiteAttr() ||
      llvm::any_of(callee.actions, [](const Action &action) {
        return action.kind != Action::Run;
      }))
    return sequence.actions.push_back(
        {.kind = Action::Call, .callee = &callee, .origin = op});
  for (Action action : callee.actions) {
    action.origin = op;
    run(action);
  }
}

static double StepTime::*getCause(exec::CollectiveOp op, bool isModel) {
  AxisSet axes = op.getAxes().getValue();
  if (axes & kStages)
    return &StepTime::pipeline;
  if (!isModel && (axes & kReplicaAxes))
    return &StepTime::dataParallel;
  if (axes & kTensorAxes)
    return &StepTime::tensorParallel;
  if (axes & kTileAxes)
    return &StepTime::tileParallel;
  return op.getKind() == Collective::AllToAll && axes == axisBit(Axis::Expert)
             ? &StepTime::expertParallel
             : &StepTime::dataParallel;
}

void Script::Reader::read(exec::CollectiveOp op) {
  // The host waits for each list of marks, and the device for the host.
  for (size_t marks = op.getMarks().size(); marks > 0; --marks)
    run(op, {script.network.getHostCopyTime(0), 0});

  AxisSet axes = op.getAxes().getValue();
  SmallVector<int64_t> stages(op.getStages().value_or(ArrayRef<int64_t>()));
  double bytes = getMovedBytes(op);
  Flow flow =
      getFlow(script.network.getCollective(op.getKind(), axes, bytes, stages),
              Direction::Both, bytes);
  if (stages.empty() && (axes & kStages))
    llvm::append_range(stages, llvm::seq(script.mesh.getPp()));
  if (stages.size() > 1)
    flow.channel = script.getChannel(stages, /*isCollective=*/true);
  start(op, Lane::Collectives,
        {getCause(op, isModel), axes, stringifyCollective(op.getKind())}, flow);
}

void Script::Reader::read(exec::TransferOp op) {
  int64_t own = op.getParentOp().getIndex();
  SmallVector<Flow> flows;
  auto add = [&](Value buffer, int64_t from, int64_t to) {
    int64_t bytes = exec::getBufferBytes(buffer);
    auto [entry, isNew] = messages.try_emplace({bytes, from, to});
    if (isNew) {
      Trip trip = script.network.getTransfer(double(bytes), from, to);
      entry->second = from == own ? getFlow(trip, Direction::Out, double(bytes))
                                  : getFlow(trip, Direction::In, /*bytes=*/0);
      entry->second.channel =
          script.getChannel({from, to}, /*isCollective=*/false);
    }
    flows.push_back(entry->second);
  };
  for (auto [buffer, to] : llvm::zip_equal(op.getSends(), op.getSendStages()))
    add(buffer, own, to);
  for (auto [buffer, from] :
       llvm::zip_equal(op.getReceives(), op.getReceiveStages()))
    add(buffer, from, own);
  start(op, Lane::Transfers, {&StepTime::pipeline, kStages, "transfer"}, flows);
}

void Script::Reader::read(exec::CopyOp op) {
  bool toHost = exec::isOnHost(op.getDestination());
  auto bytes = double(exec::getBufferBytes(op.getSource()));
  start(op, toHost ? Lane::ToHost : Lane::ToDevice,
        {&StepTime::swap, 0, toHost ? "to_host" : "to_device"},
        getFlow(script.network.getHostCopy(bytes),
                toHost ? Direction::Out : Direction::In, bytes));
}

void Script::Reader::read(exec::AwaitOp op) {
  auto event = events.find(op.getEvent());
  if (event == events.end())
    return;
  auto [lane, number] = event->second;
  sequence.actions.push_back({.kind = Action::Await,
                              .lane = lane,
                              .later = starts[size_t(lane)] - number,
                              .origin = op});
}

void Script::Reader::read(Block &body) {
  for (Operation &op : body)
    llvm::TypeSwitch<Operation *>(&op)
        .Case<exec::AllocOp, exec::ViewOp>([](auto) {})
        .Case<exec::CallOp, exec::CollectiveOp, exec::TransferOp, exec::CopyOp,
              exec::AwaitOp>([&](auto op) { read(op); })
        .Default([&](Operation *op) {
          run(op, script.kernels.getTime(op, script.symbols));
        });
}

const Sequence &Script::getRoutine(exec::RoutineOp routine, bool isModel) {
  if (const Sequence *known = routines.lookup({routine, isModel}))
    return *known;
  Sequence &sequence = sequences.emplace_back();
  Reader(*this, sequence, isModel).read(*routine.getBody());
  Streams::sumUp(sequence, accounts.size());
  routines[{routine, isModel}] = &sequence;
  return sequence;
}

const Sequence &Script::getStage(exec::StageOp stage) {
  Sequence &sequence = sequences.emplace_back();
  Reader(*this, sequence, /*isModel=*/false).read(*stage.getBody());
  return sequence;
}

StepTime Script::getTime(const Ledger &ledger) const {
  StepTime time;
  for (auto [usage, account] : llvm::zip_first(ledger, accounts))
    time.*account.cause += usage.seconds;
  return time;
}

unsigned Script::getAccount(Account account) {
  size_t number = llvm::find(accounts, account) - accounts.begin();
  if (number == accounts.size())
    accounts.push_back(account);
  return number;
}

unsigned Script::getChannel(ArrayRef<int64_t> stages, bool isCollective) {
  auto [entry, isNew] = channelOf.try_emplace(
      {SmallVector<int64_t, 2>(stages), isCollective}, channels.size());
  if (isNew)
    channels.emplace_back(stages);
  return entry->second;
}
