//===- Parts.cpp - The calls that each task runs --------------------------===//

#include "passes/schedule/Parts.h"

#include "passes/autodiff/Tallies.h"

using namespace mlir;
using namespace oslo;

void Parts::add(CallOp call, int64_t part) {
  places[call] = {part, std::ssize(calls[part])};
  calls[part].push_back(call);
  lastCall = call;
}

LogicalResult Parts::groupCalls(ModelOp model, PlanOp plan) {
  shape = {plan.getSchedule(), plan.getMesh().getPp(), 1,
           plan.getMesh().getMb()};
  int64_t lastChunk = 0;
  for (CallOp call : model.getOps<CallOp>()) {
    int64_t chunk = call.getPlacementAttr().getChunk();
    auto holds = [&](int64_t part) {
      return part >= 0 && shape.getStage(part) == getStage(call) &&
             shape.getChunk(part) == chunk;
    };
    if (int64_t next = std::ssize(calls); holds(next))
      calls.emplace_back();
    else if (!holds(next - 1))
      return emitError(call.getLoc())
             << "a call is in chunk " << chunk << " of stage " << getStage(call)
             << ", wanted it with the call before it, or in chunk "
             << shape.getChunk(next) << " of stage " << shape.getStage(next);
    add(call, std::ssize(calls) - 1);
    lastChunk = chunk;
  }
  shape.chunks = lastChunk + 1;
  if (std::ssize(calls) != shape.getNumParts())
    return emitError(model.getLoc())
           << "calls are placed on "
           << std::ssize(calls) - lastChunk * shape.stages
           << " stages in chunk " << lastChunk << ", wanted all "
           << shape.stages;
  if (getFixedChunks(shape.schedule).value_or(shape.chunks) != shape.chunks)
    return emitError(plan.getLoc())
           << "the schedule " << stringifySchedule(shape.schedule)
           << " cannot have " << shape.chunks << " chunks on a stage";
  return success();
}

LogicalResult Parts::lowerSegments(ModelOp model, ProgramBuilder &program) {
  for (CallOp call : getDistinctCalls(model)) {
    for (Phase phase : {Phase::Count, Phase::Forward, Phase::InputGrads,
                        Phase::WeightGrads}) {
      Routine &known = routines[{call.getCalleeAttr(), phase}];
      func::FuncOp function = getFunction(getSegment(call), phase);
      if (!function)
        continue;
      FailureOr<Routine> routine = lowerToRoutine(
          program, function, call.getCallee() + "_" + getPhaseName(phase));
      if (failed(routine))
        return failure();
      known = *routine;
    }
  }
  return success();
}

/// What follows a tally is all that is left to a backward pass.
void Parts::keepForwardTasks() {
  Routine &forward = routines[{lastCall.getCalleeAttr(), Phase::Forward}];
  Routine &late = routines[{lastCall.getCalleeAttr(), Phase::InputGrads}];
  // In training, work in pieces waits for the backward pass.
  if (!forward)
    std::swap(forward, late);
  for (int64_t stage = 0; stage < shape.stages; ++stage) {
    llvm::erase_if(table[stage], [&](Task task) {
      return task.work != Work::Forward &&
             !(late && shape.getPart(stage, task.chunk) == getPart(lastCall));
    });
    // With no backward passes to leave room for, a V takes a micro-batch in at
    // every other tick.
    if (shape.schedule == Schedule::V)
      std::ranges::sort(table[stage], {}, [&](Task task) {
        return 2 * task.microbatch + shape.getPart(stage, task.chunk);
      });
  }
}

FailureOr<Parts> Parts::create(ModelOp model, PlanOp plan,
                               ProgramBuilder &program, const Parts *leader) {
  Parts parts;
  parts.isForwardOnly = model.isForwardOnly();
  if (leader) {
    parts.shape = leader->shape;
    parts.calls.resize(parts.shape.getNumParts());
    for (CallOp call : model.getOps<CallOp>())
      parts.add(call, parts.shape.getPart(getStage(call),
                                          call.getPlacementAttr().getChunk()));
  } else if (failed(parts.groupCalls(model, plan))) {
    return failure();
  }
  if (parts.shape.schedule != Schedule::GPipe &&
      !getTallies(getFunction(getSegment(parts.lastCall), Phase::Forward))
           .empty())
    return emitError(plan.getLoc())
           << "the loss needs all forward passes before any backward pass, "
           << "wanted the schedule gpipe, one micro-batch or ghost batches";
  if (failed(parts.lowerSegments(model, program)))
    return failure();
  parts.table = makeTable(parts.shape);
  if (parts.isForwardOnly)
    parts.keepForwardTasks();
  for (ArrayRef<Task> tasks : parts.table)
    parts.splitsBackward |= llvm::is_contained(
        llvm::map_range(tasks, std::mem_fn(&Task::work)), Work::WeightGrads);
  return parts;
}

const Routine &Parts::getRoutine(CallOp call, Phase phase) const {
  return routines.at({call.getCalleeAttr(), phase});
}

bool Parts::isReplayed(CallOp call) const {
  return call.getPlacementAttr().getReplay() &&
         call != calls[getPart(call)].back();
}

bool Parts::isRemade(Value edge) const {
  if (crossesParts(edge))
    return false;
  ArrayRef<CallOp> before = getCalls(getPart(getProducer(edge)))
                                .take_front(getPosition(getConsumer(edge)))
                                .drop_front(getPosition(getProducer(edge)));
  return llvm::all_of(before, [&](CallOp call) { return isReplayed(call); });
}

bool Parts::hasGradient(Value edge) const {
  auto isItsGradient = [&](Routine::Argument argument) {
    return argument.kind == PortKind::OperandGrad &&
           argument.index == edge.use_begin()->getOperandNumber();
  };
  return llvm::any_of(
      getRoutine(getConsumer(edge), Phase::InputGrads).arguments,
      isItsGradient);
}

int64_t Parts::getEdgeBytes(Value edge) const {
  return llvm::find_if(getRoutine(getProducer(edge), Phase::Forward).arguments,
                       [&](Routine::Argument argument) {
                         return argument.kind == PortKind::Result &&
                                argument.index ==
                                    cast<OpResult>(edge).getResultNumber();
                       })
      ->bytes;
}

std::vector<Slot> Parts::getSlots(int64_t part, Work work) const {
  std::vector<Slot> slots;
  auto runForward = [&](ArrayRef<CallOp> run) {
    for (CallOp call : run)
      slots.push_back({call, {Phase::Forward}});
  };
  ArrayRef<CallOp> rest = calls[part];
  if (work == Work::Forward) {
    runForward(rest);
    return slots;
  }

  SmallVector<Phase, 2> phases;
  if (work != Work::WeightGrads)
    phases.push_back(Phase::InputGrads);
  if (work != Work::InputGrads)
    phases.push_back(Phase::WeightGrads);
  while (!rest.empty()) {
    CallOp call = rest.consume_back();
    if (work != Work::WeightGrads && !isReplayed(call)) {
      size_t run = 0;
      while (run < rest.size() && isReplayed(rest[rest.size() - 1 - run]))
        ++run;
      runForward(rest.take_back(run));
    }
    slots.push_back({call, phases});
  }
  return slots;
}
