//===- Joint.cpp - The kernels between two calls, fused -------------------===//
//
// The bodies of the kernels become one function on tensors again, which goes
// through the fuser and the lowering as a segment's function does.
//
//===----------------------------------------------------------------------===//

#include "passes/schedule/Joint.h"

#include "passes/codegen/fuse/Fuse.h"
#include "passes/codegen/fuse/Roots.h"

#include "dialects/oslo/TensorBuilder.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace oslo;

bool oslo::overlap(Value a, Value b) {
  exec::Origin x = exec::getOrigin(a), y = exec::getOrigin(b);
  return x.root == y.root && x.offset < y.offset + exec::getBufferBytes(b) &&
         y.offset < x.offset + exec::getBufferBytes(a);
}

namespace {
/// One buffer, whatever the two routines call it.
struct SeamSlot {
  Joint::Argument argument;
  /// The caller's, or null for an alloc of the routine.
  Value outer;
  /// Whether more than the joint sees it.
  bool escapes = false;
};

struct Step {
  exec::LaunchOp launch;
  bool isOfHead;
  /// For each operand.
  SmallVector<unsigned> slots;

  ArrayRef<unsigned> getReads() const {
    return ArrayRef(slots).take_front(
        exec::LaunchOp(launch).getInputs().size());
  }
  ArrayRef<unsigned> getWrites() const {
    return ArrayRef(slots).drop_front(getReads().size());
  }
};

/// The launches of a tail and a head, on numbered buffers.
struct Seam {
  LogicalResult add(const CallEnd &end, bool isOfHead);
  FailureOr<unsigned> findSlot(const CallEnd &end, Joint::Argument argument);

  bool handsOver() const;
  bool overwrites() const;
  std::vector<intptr_t> getKey() const;

  SmallVector<SeamSlot> slots;
  SmallVector<Step> steps;
  /// The tail's site less the head's.
  int64_t siteShift = 0;
};

/// Writes a seam as a function, whose ports are numbered by slot.
class Inliner {
public:
  Inliner(const Seam &seam, func::FuncOp function)
      : seam(seam), function(function), tensors(seam.slots.size()),
        b(function.getLoc(), function.getContext()) {
    b.setInsertionPointToEnd(&function.front());
  }

  LogicalResult run(ProgramBuilder &program);

private:
  Value read(unsigned slot, Type type);
  FailureOr<SmallVector<Value>> inlineBody(Block &body, ValueRange arguments,
                                           int64_t siteShift);

  const Seam &seam;
  func::FuncOp function;
  /// What each slot holds.
  SmallVector<Value> tensors;
  TensorBuilder b;
};
} // namespace

//===----------------------------------------------------------------------===//
// Seam
//===----------------------------------------------------------------------===//

/// Fails for a view, and for a buffer that is a part of another.
FailureOr<unsigned> Seam::findSlot(const CallEnd &end,
                                   Joint::Argument argument) {
  Value buffer = argument.buffer, outer;
  if (auto formal = dyn_cast<BlockArgument>(buffer))
    outer = end.call->getOperand(formal.getArgNumber());
  else if (!buffer.getDefiningOp<exec::AllocOp>())
    return failure();

  for (auto [number, slot] : llvm::enumerate(slots)) {
    if (slot.argument.buffer == buffer &&
        slot.argument.isOfHead == argument.isOfHead)
      return unsigned(number);
    if (!outer || !slot.outer || !overlap(outer, slot.outer))
      continue;
    if (outer.getType() != slot.outer.getType() ||
        exec::getOrigin(outer).offset != exec::getOrigin(slot.outer).offset)
      return failure();
    return unsigned(number);
  }
  bool isPrivate = llvm::all_of(buffer.getUsers(), [&](Operation *user) {
    return llvm::is_contained(end.launches, dyn_cast<exec::LaunchOp>(user));
  });
  slots.push_back({argument, outer, outer || !isPrivate});
  return unsigned(slots.size() - 1);
}

LogicalResult Seam::add(const CallEnd &end, bool isOfHead) {
  for (exec::LaunchOp launch : end.launches) {
    Step step{launch, isOfHead, {}};
    for (Value buffer : launch.getOperands()) {
      FailureOr<unsigned> slot = findSlot(end, {isOfHead, buffer});
      if (failed(slot))
        return failure();
      step.slots.push_back(*slot);
    }
    steps.push_back(std::move(step));
  }
  return success();
}

bool Seam::handsOver() const {
  llvm::SmallDenseSet<unsigned> written;
  for (const Step &step : steps) {
    if (!step.isOfHead)
      written.insert_range(step.getWrites());
    else if (llvm::any_of(step.getReads(), [&](unsigned slot) {
               return written.contains(slot);
             }))
      return true;
  }
  return false;
}

/// Whether a launch writes a buffer that an earlier one used, or hands over
/// what it made in place: orders that tensors do not keep.
bool Seam::overwrites() const {
  llvm::SmallDenseSet<unsigned> used, replaced;
  for (const Step &step : steps) {
    for (unsigned slot : step.getReads()) {
      if (step.isOfHead && replaced.contains(slot))
        return true;
      if (!step.isOfHead && llvm::is_contained(step.getWrites(), slot))
        replaced.insert(slot);
    }
    if (llvm::any_of(step.getWrites(),
                     [&](unsigned slot) { return used.contains(slot); }))
      return true;
    used.insert_range(step.slots);
  }
  return false;
}

std::vector<intptr_t> Seam::getKey() const {
  std::vector<intptr_t> key{siteShift};
  for (const Step &step : steps) {
    key.push_back(reinterpret_cast<intptr_t>(step.launch.getAsOpaquePointer()));
    key.push_back(step.isOfHead);
    llvm::append_range(key, step.slots);
  }
  return key;
}

//===----------------------------------------------------------------------===//
// Inliner
//===----------------------------------------------------------------------===//

static void shiftSites(Operation *op, int64_t shift) {
  op->walk([&](SettingOp setting) {
    if (setting.getKind() != Setting::SiteBase || shift == 0)
      return;
    ImplicitLocOpBuilder b(setting.getLoc(), setting->getNextNode());
    Value distance =
        arith::ConstantOp::create(b, b.getI32IntegerAttr(int32_t(shift)));
    auto shifted = arith::AddIOp::create(b, setting.getResult(), distance);
    setting.getResult().replaceAllUsesExcept(shifted, shifted);
  });
}

/// Null if the slot's buffer is not just a tensor of that size and element.
Value Inliner::read(unsigned slot, Type type) {
  auto wanted = cast<RankedTensorType>(type);
  if (getByteSize(type) !=
      exec::getBufferBytes(seam.slots[slot].argument.buffer))
    return nullptr;
  Value &tensor = tensors[slot];
  if (!tensor) {
    tensor = addArgument(function, {PortKind::Saved, slot}, type).value;
    tensor.setLoc(seam.slots[slot].argument.buffer.getLoc());
  }
  if (getTensorType(tensor).getElementType() != wanted.getElementType())
    return nullptr;
  return b.reshape(tensor, wanted.getShape());
}

FailureOr<SmallVector<Value>>
Inliner::inlineBody(Block &body, ValueRange arguments, int64_t siteShift) {
  IRMapping copies;
  copies.map(body.getArguments(), arguments);
  auto getOperands = [&](Operation &op) {
    return llvm::map_to_vector(
        op.getOperands(), [&](Value value) { return copies.lookup(value); });
  };
  for (Operation &op : body.without_terminator()) {
    if (codegen::isFusible(&op)) {
      shiftSites(b.clone(op, copies), siteShift);
      continue;
    }
    auto part = dyn_cast<FusionOp>(op);
    if (!part)
      return failure();
    auto results = inlineBody(*part.getBody(), getOperands(op), siteShift);
    if (failed(results))
      return failure();
    copies.map(part.getResults(), *results);
  }
  return getOperands(body.back());
}

LogicalResult Inliner::run(ProgramBuilder &program) {
  SmallVector<Port> results;
  for (const Step &step : seam.steps) {
    exec::LaunchOp launch = step.launch;
    Block &body = *program.lookup<exec::KernelOp>(launch.getKernel()).getBody();
    SmallVector<Value> arguments;
    for (auto [slot, type] :
         llvm::zip_equal(step.getReads(), body.getArgumentTypes()))
      if (!arguments.emplace_back(read(slot, type)))
        return failure();
    auto made = inlineBody(body, arguments, step.isOfHead ? 0 : seam.siteShift);
    if (failed(made))
      return failure();
    for (auto [slot, tensor] : llvm::zip_equal(step.getWrites(), *made)) {
      tensors[slot] = tensor;
      if (!read(slot, tensor.getType()))
        return failure();
      if (seam.slots[slot].escapes)
        results.push_back({PortKind::Saved, slot, nullptr, tensor});
    }
  }
  setResults(function, results);
  return success();
}

//===----------------------------------------------------------------------===//
// JointBuilder
//===----------------------------------------------------------------------===//

static std::optional<Joint> build(const Seam &seam, Location loc,
                                  const Twine &name, ProgramBuilder &program) {
  OwningOpRef<func::FuncOp> function = createFunction(loc, "joint");
  if (!seam.handsOver() || seam.overwrites() ||
      failed(Inliner(seam, *function).run(program)))
    return std::nullopt;
  fuseAgain(*function, program.getProgram().getTarget());
  if (llvm::range_size(function->getOps<FusionOp>()) >= seam.steps.size())
    return std::nullopt;

  // Only a function that is not fused can be refused.
  Routine routine = *lowerToRoutine(program, *function, name);
  Joint joint{routine.op, {}};
  for (const Routine::Argument &argument : routine.arguments)
    joint.arguments.push_back(seam.slots[argument.index].argument);
  return joint;
}

const Joint *JointBuilder::get(const CallEnd &tail, const CallEnd &head) {
  exec::CallOp first = tail.call, second = head.call;
  Seam seam;
  if (first.getMicrobatch() != second.getMicrobatch() ||
      first.getSite().has_value() != second.getSite().has_value() ||
      failed(seam.add(tail, /*isOfHead=*/false)) ||
      failed(seam.add(head, /*isOfHead=*/true)))
    return nullptr;
  seam.siteShift = first.getSite().value_or(0) - second.getSite().value_or(0);
  auto [entry, isNew] = joints.try_emplace(seam.getKey());
  if (isNew)
    entry->second =
        build(seam, second.getLoc(),
              first.getCallee() + "_to_" + second.getCallee(), program);
  return entry->second ? &*entry->second : nullptr;
}
