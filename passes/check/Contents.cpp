//===- Contents.cpp - How the ranks' copies of a tensor relate ------------===//

#include "passes/check/Contents.h"

#include "passes/check/Claims.h"

using namespace mlir;
using namespace oslo;

//===----------------------------------------------------------------------===//
// Readings
//===----------------------------------------------------------------------===//

Readings Readings::getThin() {
  return {
      .partialSum = true, .partialMax = true, .thin = true, .split = kAnywhere};
}

void Readings::allow(const Readings &other) {
  same |= other.same;
  partialSum |= other.partialSum;
  partialMax |= other.partialMax;
  thin |= other.thin;
  if (other.split)
    split = !split || split == other.split ? other.split : kAnywhere;
}

Readings Readings::combine(const Readings &other) const {
  Readings both{.same = same && other.same,
                .partialSum = partialSum && other.partialSum,
                .partialMax = partialMax && other.partialMax};
  if (split && other.split)
    both.split =
        hasKnownSplit() && other.hasKnownSplit() && split != other.split
            ? kAnywhere
            : std::max(split, other.split);
  if ((thin && (other.thin || other.same)) || (same && other.thin))
    both.allow(getThin());
  both.origin = origin && same == both.same ? origin : other.origin;
  return both;
}

StringRef Readings::describe() const {
  if (same)
    return "replicated";
  if (!isOnlyPartial())
    return isPartial() ? "split or partial" : "split";
  return partialSum ? "a partial sum" : "a partial maximum";
}

//===----------------------------------------------------------------------===//
// Ranks
//===----------------------------------------------------------------------===//

Ranks::Ranks(exec::ProgramOp program) : mesh(program.getMesh()) {
  if (auto claim =
          program->getParentOp()->getAttrOfType<AxesAttr>(kThinSplitsAttr))
    thinAxes = claimedAxes = claim.getValue();
  auto visit = [&](auto binding) {
    Contents shard = getShard(binding, binding.getType(), binding.getLayout());
    for (Axis axis : getAxes())
      thinAxes |= shard[axis].thin ? axisBit(axis) : 0;
  };
  for (auto stage : program.getOps<exec::StageOp>()) {
    llvm::for_each(stage.getOps<exec::InputOp>(), visit);
    llvm::for_each(stage.getOps<exec::ParameterOp>(), visit);
  }
}

SmallVector<Axis> Ranks::getAxes(AxisSet among) const {
  return listAxes(mesh.getActive(among & ~axisBit(Axis::Pipeline) &
                                 ~axisBit(Axis::Microbatch)));
}

Readings Ranks::getSplit(Axis axis, int64_t before,
                         std::optional<int64_t> extent) const {
  if (extent == 1 || (claimedAxes & axisBit(axis)))
    return Readings::getThin();
  return {.split = before};
}

Contents Ranks::getConstant() const {
  Contents constant;
  std::ranges::fill(constant.axes, Readings{.same = true});
  constant.stages.resize(mesh.getPp(), true);
  return constant;
}

Contents Ranks::getZeros() const {
  Contents zeros = getConstant();
  std::ranges::fill(zeros.axes, Readings{.same = true,
                                         .partialSum = true,
                                         .partialMax = true,
                                         .split = Readings::kAnywhere});
  zeros.isZero = true;
  return zeros;
}

Contents Ranks::getShard(Operation *binding, Type global,
                         LayoutAttr layout) const {
  Contents shard = getConstant();
  shard.stages.reset();
  int64_t before = 1;
  for (auto [axes, extent] : llvm::zip_equal(
           layout.getSplits(), layout.getLocalType(global, mesh).getShape())) {
    for (Axis axis : getAxes(axes))
      shard[axis] = getSplit(axis, before, extent);
    before *= extent;
  }
  for (Axis axis : getAxes())
    shard[axis].origin = binding;
  return shard;
}

FailureOr<Contents> Ranks::combine(Operation *op, const Contents &a,
                                   const Contents &b) const {
  if (a.isZero || b.isZero)
    return a.isZero ? b : a;
  Contents both = a;
  both.dependOn(b);
  for (Axis axis : getAxes()) {
    both[axis] = a[axis].combine(b[axis]);
    if (both[axis].isEmpty())
      return refuseOperands(op, "one sum or tensor", axis, {a[axis], b[axis]});
  }
  return both;
}

//===----------------------------------------------------------------------===//
// Refusals
//===----------------------------------------------------------------------===//

InFlightDiagnostic oslo::emitErrorIn(Operation *op) {
  InFlightDiagnostic error = op->emitOpError();
  if (auto routine = op->getParentOfType<exec::RoutineOp>())
    error << "in @" << routine.getSymName() << " ";
  else
    error << "on stage " << op->getParentOfType<exec::StageOp>().getIndex()
          << " ";
  return error;
}

void oslo::noteOrigin(InFlightDiagnostic &error, const Readings &readings) {
  if (readings.origin)
    error.attachNote(readings.origin->getLoc())
        << "this " << readings.origin->getName() << " makes it "
        << readings.describe();
}

LogicalResult oslo::refuseOperands(Operation *op, StringRef what, Axis axis,
                                   ArrayRef<Readings> operands) {
  InFlightDiagnostic error = emitErrorIn(op);
  const Readings *partial =
      llvm::find_if(operands, [](const Readings &operand) {
        return operand.isOnlyPartial();
      });
  if (partial != operands.end())
    error << "uses " << partial->describe() << " over " << stringifyAxis(axis)
          << " as a value";
  else
    error << "mixes shardings over " << stringifyAxis(axis);
  error << ": " << what << " takes what is ";
  llvm::interleaveComma(operands, error, [&](const Readings &operand) {
    error << operand.describe();
  });
  for (const Readings &operand : operands)
    if (partial == operands.end() || &operand == partial)
      noteOrigin(error, operand);
  return error;
}
