//===- StageBuilder.cpp - The step of one stage ---------------------------===//

#include "passes/schedule/StageBuilder.h"

#include "dialects/oslo/ForwardOnly.h"
#include "passes/check/Claims.h"
#include "passes/schedule/CallRole.h"
#include "passes/schedule/StepEnds.h"
#include "passes/schedule/Update.h"

using namespace mlir;
using namespace oslo;

namespace {
/// One kind of work on one chunk.
struct TaskKind {
  std::vector<Slot> slots;
  BucketUses uses;
  /// The first and the last of the stage's tasks that are of this kind.
  size_t first = 0, last = 0;
  SmallVector<std::pair<Duties, TaskRoutine>, 1> routines = {};
};

class StageBuilder {
public:
  StageBuilder(BodyBuilder &b, const StageContext &context, int64_t stage,
               ArrayRef<Value> edges);

  void run(ArrayRef<Exchange> exchanges);

private:
  void assignDuties();
  void findGathers();
  void clearGradients();
  void clearTotals();
  void beginStep();
  void sumMeans();
  SmallVector<Value> getCounts(Phase phase) const;
  void sumOverReplicas(ValueRange counts);
  void countLabels();
  void runTask(Task task, const Duties &duties);
  void call(const TaskRoutine &routine, StringRef work, int64_t chunk,
            int64_t microbatch);
  Value getBuffer(StageBuffer buffer, Type type, int64_t chunk,
                  int64_t microbatch);
  void startExchange(const Exchange &exchange);
  void awaitExchange();

  BodyBuilder &b;
  const StageContext &context;
  const Parts &parts;
  const StageState &state;
  int64_t stage;
  ArrayRef<Value> edges;
  ArrayRef<Task> tasks;
  std::vector<Stash> stashes;
  std::map<std::pair<int64_t, Work>, TaskKind> kinds;
  DenseMap<std::tuple<StageBuffer::Kind, Value, int64_t, int64_t, int64_t>,
           Value>
      buffers;

  /// By task: its own duties, and the buckets that the stage reduces after it.
  DenseMap<size_t, Duties> duties;
  DenseMap<size_t, SmallVector<const Bucket *>> reducedAfter;
  SmallVector<const Bucket *> gatheredFirst;
  /// Those with a bucket that no call has a gradient for.
  SetVector<const Pool *> idlePools;
  exec::TransferOp running;
};
} // namespace

StageBuilder::StageBuilder(BodyBuilder &b, const StageContext &context,
                           int64_t stage, ArrayRef<Value> edges)
    : b(b), context(context), parts(context.parts), state(context.state),
      stage(stage), edges(edges), tasks(parts.table[stage]) {
  for (int64_t chunk = 0; chunk < parts.shape.chunks; ++chunk)
    stashes.emplace_back(parts, parts.shape.getPart(stage, chunk));
  for (auto [index, task] : llvm::enumerate(tasks)) {
    auto kind = kinds.find({task.chunk, task.work});
    if (kind == kinds.end()) {
      std::vector<Slot> slots =
          parts.getSlots(parts.shape.getPart(stage, task.chunk), task.work);
      kind = kinds
                 .emplace(std::pair(task.chunk, task.work),
                          TaskKind{slots, {slots, parts, state}, index})
                 .first;
    }
    kind->second.last = index;
  }
}

// A rank's traffic begins in one order, so what a task starts holds up the send
// that follows it. A stage that others wait for thus reduces after that send,
// and one that waits for others gathers while it does.
void StageBuilder::assignDuties() {
  auto isPadded = [&](ParameterOp parameter) {
    return context.flatRoutines.isPadded(parameter);
  };
  bool isAtEnds = movesStateAtEnds(parts.shape, state.mesh,
                                   context.program.getProgram().getTarget());
  DenseMap<const Pool *, size_t> reducedUntil;
  for (const Bucket &bucket : llvm::reverse(state.buckets)) {
    // Frozen weights have no copy that lasts for the step, and nothing to sum.
    if (!bucket.pool->rules.hasSums())
      continue;
    size_t firstRead = tasks.size(), firstAdd = tasks.size(), lastAdd = 0;
    for (const TaskKind &kind : llvm::make_second_range(kinds)) {
      if (kind.uses.weights.contains(&bucket))
        firstRead = std::min(firstRead, kind.first);
      if (kind.uses.grads.contains(&bucket)) {
        firstAdd = std::min(firstAdd, kind.first);
        lastAdd = std::max(lastAdd, kind.last);
      }
    }

    const StateRules &rules = bucket.pool->rules;
    if (rules.getWeightCopy() == WorkingCopy::PerStep && stage == 0 &&
        !isAtEnds)
      duties[firstRead].gathers.insert(&bucket);
    else if (rules.getWeightCopy() == WorkingCopy::PerStep)
      gatheredFirst.push_back(&bucket);

    if (bucket.pool->wholeGrads)
      lastAdd = reducedUntil[bucket.pool] =
          std::max(lastAdd, reducedUntil.lookup(bucket.pool));
    if (firstAdd == tasks.size() && !bucket.pool->wholeGrads) {
      idlePools.insert(bucket.pool);
    } else if (rules.getGradCopy() == WorkingCopy::PerCall) {
      duties[firstAdd].opens.insert(&bucket);
      if (!rules.isSpread() &&
          (rules.replicas > 1 || llvm::any_of(bucket.parameters, isPadded)))
        duties[lastAdd].closes.insert(&bucket);
    } else if (isAtEnds) {
      reducedAfter[tasks.size() - 1].push_back(&bucket);
    } else if (rules.replicas > 1 && stage == 0 &&
               lastAdd + 1 == tasks.size()) {
      duties[lastAdd].closes.insert(&bucket);
    } else {
      reducedAfter[lastAdd].push_back(&bucket);
    }
  }
}

/// With no gradients, that is the only duty.
void StageBuilder::findGathers() {
  for (const Bucket &bucket : llvm::reverse(state.buckets))
    if (bucket.pool->rules.getWeightCopy() == WorkingCopy::PerStep &&
        llvm::any_of(llvm::make_second_range(kinds), [&](const TaskKind &kind) {
          return kind.uses.weights.contains(&bucket);
        }))
      gatheredFirst.push_back(&bucket);
}

Value StageBuilder::getBuffer(StageBuffer buffer, Type type, int64_t chunk,
                              int64_t microbatch) {
  if (buffer.kind == StageBuffer::Fixed)
    return buffer.value;
  // An edge has one buffer, even if both its ends are chunks of this stage.
  Value &known = buffers[{buffer.kind, buffer.value, buffer.piece,
                          buffer.value ? 0 : chunk, microbatch}];
  if (!known)
    known = buffer.kind == StageBuffer::Input
                ? b.get(state.getInput(buffer.value.getDefiningOp<InputOp>(),
                                       microbatch))
                : b.alloc(type, buffer.value ? "edge" : "stash");
  return known;
}

void StageBuilder::awaitExchange() {
  if (running)
    b.await(std::exchange(running, nullptr).getEvent());
}

void StageBuilder::startExchange(const Exchange &exchange) {
  if (exchange.sends.empty() && exchange.receives.empty())
    return;
  awaitExchange();
  auto getContents = [&](const Message &message) {
    Value edge = edges[message.edge];
    return getBuffer(
        {message.isGradient ? StageBuffer::EdgeGrad : StageBuffer::Edge, edge},
        b.getBufferType(parts.getEdgeBytes(edge)), /*chunk=*/0,
        message.microbatch);
  };
  auto getPeer = [](const Message &message) { return message.peer; };
  SmallVector<Value> sends = llvm::map_to_vector(exchange.sends, getContents);
  SmallVector<Value> receives =
      llvm::map_to_vector(exchange.receives, getContents);
  running = exec::TransferOp::create(
      b, b.getType<exec::EventType>(), sends,
      llvm::map_to_vector(exchange.sends, getPeer), receives,
      llvm::map_to_vector(exchange.receives, getPeer));

  SmallVector<int64_t> tensors;
  for (const Message &message :
       llvm::concat<const Message>(exchange.sends, exchange.receives))
    tensors.push_back(
        (message.microbatch * std::ssize(edges) + int64_t(message.edge)) * 2 +
        message.isGradient);
  running->setAttr(kMessagesAttr, b.getDenseI64ArrayAttr(tensors));
}

void StageBuilder::call(const TaskRoutine &routine, StringRef work,
                        int64_t chunk, int64_t microbatch) {
  exec::RoutineOp op = routine.op;
  SmallVector<Value> arguments;
  for (auto [buffer, type] :
       llvm::zip_equal(routine.arguments, op.getBody()->getArgumentTypes())) {
    arguments.push_back(getBuffer(buffer, type, chunk, microbatch));
    if (running && llvm::is_contained(running.getReceives(), arguments.back()))
      awaitExchange();
  }
  exec::CallOp call = b.call(op, arguments);
  call.setMicrobatch(microbatch);
  CallRole{work, parts.shape.getPart(stage, chunk)}.attachTo(call);
}

static StringRef getWorkName(Work work) {
  switch (work) {
  case Work::Forward:
    return getPhaseName(Phase::Forward);
  case Work::Backward:
    return "backward";
  case Work::InputGrads:
    return getPhaseName(Phase::InputGrads);
  case Work::WeightGrads:
    return getPhaseName(Phase::WeightGrads);
  }
  llvm_unreachable("all kinds of work are handled");
}

void StageBuilder::runTask(Task task, const Duties &taskDuties) {
  TaskKind &kind = kinds.at({task.chunk, task.work});
  const auto *known = llvm::find_if(kind.routines, [&](const auto &variant) {
    return variant.first == taskDuties;
  });
  if (known == kind.routines.end()) {
    std::string name = "stage" + std::to_string(stage);
    if (parts.shape.chunks > 1)
      name += "_chunk" + std::to_string(task.chunk);
    known = &kind.routines.emplace_back(
        taskDuties,
        buildTaskRoutine(context, name + "_" + getWorkName(task.work),
                         kind.slots, stashes[task.chunk], taskDuties));
  }
  call(known->second, getWorkName(task.work), task.chunk, task.microbatch);
}

/// The buffers that this phase of the loss adds to, if it runs on this stage.
SmallVector<Value> StageBuilder::getCounts(Phase phase) const {
  CallOp last = parts.getLastCall();
  SmallVector<Value> counts;
  if (getStage(last) == stage)
    for (Routine::Argument argument : parts.getRoutine(last, phase).arguments)
      if (argument.kind == PortKind::Count && argument.isWritten)
        counts.push_back(state.counts.at(argument.index));
  return counts;
}

void StageBuilder::sumOverReplicas(ValueRange counts) {
  for (Value count : counts)
    b.allReduce(count, state.mesh.getActive(kReplicaAxes));
}

/// Every micro-batch divides its loss by counts of the whole batch.
void StageBuilder::countLabels() {
  CallOp last = parts.getLastCall();
  if (getStage(last) != stage || !parts.getRoutine(last, Phase::Count))
    return;
  int64_t chunk = parts.shape.getChunk(parts.getPart(last));
  TaskRoutine routine =
      buildTaskRoutine(context, "stage" + Twine(stage) + "_count",
                       Slot{last, {Phase::Count}}, stashes[chunk], {});
  for (Value count : getCounts(Phase::Count))
    exec::ZeroOp::create(b, count);
  for (int64_t microbatch = 0; microbatch < parts.shape.microbatches;
       ++microbatch)
    call(routine, getPhaseName(Phase::Count), chunk, microbatch);
  sumOverReplicas(getCounts(Phase::Count));
}

void StageBuilder::clearGradients() {
  for (const Pool &pool : state.pools) {
    if (pool.wholeGrads)
      exec::ZeroOp::create(b, pool.wholeGrads);
    else if (pool.sums && !pool.rules.hasSumsOnHost() &&
             (pool.rules.getGradCopy() == WorkingCopy::None ||
              idlePools.contains(&pool)))
      exec::ZeroOp::create(b, pool.sums);
  }
}

void StageBuilder::clearTotals() {
  for (Value total : state.totals)
    exec::ZeroOp::create(b, total);
}

void StageBuilder::beginStep() {
  SmallVector<Value> gathers;
  for (const Bucket *bucket : llvm::reverse(gatheredFirst))
    gathers.push_back(startGather(b, *bucket));
  if (!parts.isForwardOnly || getStage(parts.getLastCall()) == stage)
    clearTotals();
  if (!parts.isForwardOnly)
    clearGradients();
  for (Value tally : getCounts(Phase::Forward))
    exec::ZeroOp::create(b, tally);
  countLabels();
  b.await(gathers);
}

/// Other stages than the last make room for them only now. One that trains
/// nothing would else need more to evaluate than for its step.
void StageBuilder::sumMeans() {
  CallOp last = parts.getLastCall();
  auto names = last->getParentOp()->getAttrOfType<ArrayAttr>(kMeansAttr);
  if (!names)
    return;
  if (getStage(last) != stage)
    clearTotals();
  for (Value total : state.totals)
    b.allReduce(total,
                state.mesh.getActive(axisBit(Axis::Pipeline) | kReplicaAxes));
  for (auto [index, name] : llvm::enumerate(names.getAsRange<StringAttr>()))
    exec::MeanOp::create(b, name, state.totals[2 * index],
                         state.totals[2 * index + 1]);
}

void StageBuilder::run(ArrayRef<Exchange> exchanges) {
  if (parts.isForwardOnly)
    findGathers();
  else
    assignDuties();
  beginStep();
  SmallVector<Value> reductions;
  startExchange(exchanges.front());
  for (auto [index, task] : llvm::enumerate(tasks)) {
    Duties own = duties.lookup(index);
    if (!own.closes.empty())
      b.await(std::exchange(reductions, {}));
    runTask(task, own);
    if (task.work == Work::Forward &&
        task.microbatch + 1 == parts.shape.microbatches)
      sumOverReplicas(getCounts(Phase::Forward));
    startExchange(exchanges[index + 1]);
    for (const Bucket *bucket : reducedAfter.lookup(index))
      reductions.append(
          startReduction(b, context.flatRoutines, state, *bucket));
  }
  awaitExchange();
  b.await(reductions);
  if (parts.isForwardOnly)
    sumMeans();
  else
    buildUpdate(b, context.flatRoutines, state, stage);
}

void oslo::buildStage(BodyBuilder &b, const StageContext &context,
                      int64_t stage, ArrayRef<Exchange> exchanges,
                      ArrayRef<Value> edges) {
  StageBuilder(b, context, stage, edges).run(exchanges);
}
