//===- TaskRoutine.cpp - One micro-batch through one part -----------------===//

#include "passes/schedule/TaskRoutine.h"

#include "passes/schedule/CallRole.h"

using namespace mlir;
using namespace oslo;

namespace {
/// Finds each slot's buffers before it builds any work, since a tensor that
/// comes from the host must set out a slot early.
class TaskBuilder {
public:
  TaskBuilder(exec::RoutineOp op, const StageContext &context,
              ArrayRef<Slot> slots, const Stash &stash, const Duties &duties)
      : b(op), parts(context.parts), state(context.state), slots(slots),
        stash(stash), timeline(std::ssize(slots)),
        copies(b, timeline, context.flatRoutines, state,
               BucketUses(slots, parts, state), duties),
        isForward(llvm::all_of(slots, [](const Slot &slot) {
          return slot.phases.front() == Phase::Forward;
        })) {}

  SmallVector<StageBuffer> run();

private:
  Value getBuffer(int64_t slot, Routine::Argument argument);
  Value getTensor(int64_t slot, TensorKey key, Routine::Argument argument);
  Value getHome(TensorKey key, int64_t bytes, bool isFetched);
  Value getStashed(Stash::Entry entry, int64_t bytes);

  BodyBuilder b;
  const Parts &parts;
  const StageState &state;
  ArrayRef<Slot> slots;
  const Stash &stash;
  Timeline timeline;
  WorkingCopies copies;
  bool isForward;
  DenseMap<TensorKey, Value> tensors;
};
} // namespace

Value TaskBuilder::getStashed(Stash::Entry entry, int64_t bytes) {
  Type whole = b.getBufferType(stash.getBytes(entry.buffer),
                               entry.buffer.kind == StageBuffer::HostStash);
  return b.view(b.get(entry.buffer, whole), entry.offset, bytes);
}

/// Where a tensor lies on the device in this task.
Value TaskBuilder::getHome(TensorKey key, int64_t bytes, bool isFetched) {
  std::optional<Stash::Entry> entry = stash.findOnDevice(key);
  if (entry && !(isForward && entry->buffer.kind == StageBuffer::Handover))
    return getStashed(*entry, bytes);
  if (Value edge = getEdge(key); edge && !isFetched && parts.crossesParts(edge))
    return b.get({std::get<PortKind>(key) == PortKind::Operand
                      ? StageBuffer::Edge
                      : StageBuffer::EdgeGrad,
                  edge},
                 b.getBufferType(bytes));
  return b.alloc(b.getBufferType(bytes));
}

Value TaskBuilder::getTensor(int64_t slot, TensorKey key,
                             Routine::Argument argument) {
  Type type = b.getBufferType(argument.bytes);
  bool isResult = argument.kind == PortKind::Result;
  // A replay's other results went on their way in the forward pass.
  if (isResult && !isForward && !parts.isRemade(getEdge(key)))
    return b.alloc(type);
  if (Value known = tensors.lookup(key))
    return known;
  std::optional<Stash::Entry> entry = stash.findOnHost(key);
  // Weight gradients that run apart find a handed-over tensor on the device.
  if (!entry || (slots[slot].phases.front() == Phase::WeightGrads &&
                 stash.findOnDevice(key)))
    return tensors[key] = getHome(key, argument.bytes, /*isFetched=*/false);

  Value host = getStashed(*entry, argument.bytes);
  if (stash.travelsByHost(key) && argument.isWritten) {
    Value leaving = b.alloc(type);
    timeline.addCopy(b, leaving, host, slot + 1);
    return leaving;
  }
  bool isFetched = !isForward || stash.travelsByHost(key);
  Value device = getHome(key, argument.bytes, isFetched);
  if (isFetched)
    timeline.addCopy(b, host, device, slot - 1);
  else
    timeline.addCopy(b, device, host, slot + 1);
  return tensors[key] = device;
}

Value TaskBuilder::getBuffer(int64_t slot, Routine::Argument argument) {
  CallOp call = slots[slot].call;
  if (argument.kind == PortKind::Loss || argument.kind == PortKind::Count)
    return b.get(argument.kind == PortKind::Loss
                     ? state.totals[argument.index]
                     : state.counts.at(argument.index));
  if (std::optional<TensorKey> key = getTensorKey(call, argument))
    return getTensor(slot, *key, argument);
  Value outer = call.getOperand(argument.index);
  if (auto parameter = outer.getDefiningOp<ParameterOp>())
    return argument.kind == PortKind::Operand
               ? copies.getWeights(parameter, slot)
               : copies.getGrads(parameter, slot);
  return b.get({StageBuffer::Input, outer}, b.getBufferType(argument.bytes));
}

/// Among all of the model's calls.
static int64_t getNumber(CallOp call, const Parts &parts) {
  int64_t number = parts.getPosition(call);
  for (int64_t part : llvm::seq(parts.getPart(call)))
    number += std::ssize(parts.getCalls(part));
  return number;
}

SmallVector<StageBuffer> TaskBuilder::run() {
  using Call = std::pair<Phase, SmallVector<Value>>;
  std::vector<SmallVector<Call, 2>> calls(slots.size());
  for (auto [position, slot] : llvm::enumerate(slots)) {
    for (Phase phase : slot.phases) {
      const Routine &routine = parts.getRoutine(slot.call, phase);
      if (routine)
        calls[position].emplace_back(
            phase, llvm::map_to_vector(
                       routine.arguments, [&](Routine::Argument argument) {
                         return getBuffer(int64_t(position), argument);
                       }));
    }
    if (calls[position].size() == 2 &&
        runsWeightGradsFirst(parts.getRoutine(slot.call, Phase::InputGrads),
                             parts.getRoutine(slot.call, Phase::WeightGrads)))
      std::swap(calls[position].front(), calls[position].back());
  }
  timeline.build(b, [&](int64_t slot) {
    CallOp original = slots[slot].call;
    for (auto &[phase, buffers] : calls[slot]) {
      exec::CallOp call = b.call(parts.getRoutine(original, phase).op, buffers);
      call.setSite(original.getSite());
      CallRole{getPhaseName(phase), getNumber(original, parts)}.attachTo(call);
    }
  });
  return b.arguments;
}

TaskRoutine oslo::buildTaskRoutine(const StageContext &context,
                                   const Twine &name, ArrayRef<Slot> slots,
                                   const Stash &stash, const Duties &duties) {
  exec::RoutineOp op = context.program.addRoutine(name);
  SmallVector<StageBuffer> arguments =
      TaskBuilder(op, context, slots, stash, duties).run();
  // It must follow the routines that were added for it.
  op->moveBefore(op->getBlock(), op->getBlock()->end());
  return {op, arguments};
}
