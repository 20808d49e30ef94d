//===- Contents.cpp - How the ranks' copies of a tensor relate ------------===//

#include "passes/check/Contents.h"

#include "passes/check/Claims.h"
#include "passes/check/Visits.h"

using namespace mlir;
using namespace oslo;

//===----------------------------------------------------------------------===//
// Readings
//===----------------------------------------------------------------------===//

constexpr Readings kZeroReadings{.same = true,
                                 .partialSum = true,
                                 .partialMax = true,
                                 .split = Readings::kAnywhere};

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
// Contents
//===----------------------------------------------------------------------===//

Readings Contents::getVisitor(Deal deal) const {
  if (isZero)
    return kZeroReadings;
  const Visitor *found = std::ranges::find(visitors, deal, &Visitor::deal);
  return found == visitors.end() ? Readings{.same = true} : found->readings;
}

void Contents::setVisitor(Deal deal, const Readings &readings) {
  Visitor *at = std::ranges::lower_bound(visitors, deal, {}, &Visitor::deal);
  if (at != visitors.end() && at->deal == deal)
    at = visitors.erase(at);
  if (!readings.same)
    visitors.insert(at, {deal, readings});
}

void Contents::forEachReadings(function_ref<void(Readings &)> visit) {
  llvm::for_each(axes, visit);
  for (Visitor &visitor : visitors)
    visit(visitor.readings);
}

void Contents::forgetWhereSplit() {
  forEachReadings([](Readings &readings) {
    if (readings.split)
      readings.split = Readings::kAnywhere;
  });
}

//===----------------------------------------------------------------------===//
// Ranks
//===----------------------------------------------------------------------===//

Ranks::Ranks(exec::ProgramOp program)
    : mesh(program.getMesh()), deals(program),
      activeAxes(mesh.getActive(kStageAxes)) {
  for (Operation *holder : {program->getParentOp(), program.getOperation()})
    if (auto claim = holder->getAttrOfType<AxesAttr>(kThinSplitsAttr))
      thinAxes = claimedAxes |= claim.getValue();
  program.walk([&](exec::CollectiveOp op) {
    thinAxes |= op->hasAttr(kThinResultAttr) ? op.getAxes().getValue() : 0;
  });
  auto visit = [&](auto binding) {
    Contents shard = getShard(binding, binding.getType(), binding.getLayout());
    for (Axis axis : getAxes())
      thinAxes |= shard[axis].thin ? axisBit(axis) : 0;
  };
  for (auto stage : program.getOps<exec::StageOp>()) {
    llvm::for_each(stage.getOps<exec::InputOp>(), visit);
    for (auto parameter : stage.getOps<exec::ParameterOp>()) {
      visit(parameter);
      sampleAxes &= ~(parameter.getLayout().getSplitAxes() & kTileAxes);
    }
  }
  // These cut further what the axes before them have split.
  if (AxisSet minor = thinAxes & (kTileAxes | axisBit(Axis::Expert)))
    thinAxes |= llvm::bit_floor(minor) - 1;
}

SmallVector<Axis> Ranks::getAxes(AxisSet among) const {
  return listAxes(among & activeAxes);
}

Readings Ranks::getSplit(Axis axis, int64_t before,
                         std::optional<int64_t> extent) const {
  if (extent == 1 || (claimedAxes & axisBit(axis)))
    return Readings::getThin();
  return {.split = before};
}

Contents Ranks::getConstant() const {
  Contents constant;
  constant.active = activeAxes;
  constant.axes.assign(llvm::popcount(activeAxes), {.same = true});
  constant.isFixed = true;
  constant.stages.resize(mesh.getPp(), true);
  return constant;
}

Contents Ranks::getZeros() const {
  Contents zeros = getConstant();
  llvm::fill(zeros.axes, kZeroReadings);
  zeros.isZero = true;
  return zeros;
}

Contents Ranks::getShard(Operation *binding, Type global,
                         LayoutAttr layout) const {
  Contents shard = getConstant();
  shard.stages.reset();
  shard.isFixed = false;
  shard.hasSamples = isa<exec::InputOp>(binding);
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
  constexpr StringLiteral kWhat = "one sum or tensor";
  Contents both = a;
  both.dependOn(b);
  FailureOr<Panel> panel = joinPanels(op, a.panel, b.panel, /*appends=*/true);
  if (failed(panel))
    return failure();
  both.panel = *panel;
  if (!a.terms.list.empty() || !b.terms.list.empty()) {
    FailureOr<Terms> terms = joinTerms(op, *this, {a, b});
    if (failed(terms))
      return failure();
    both.terms = std::move(*terms);
  }
  for (const Visitor &visitor :
       llvm::concat<const Visitor>(a.visitors, b.visitors)) {
    Deal deal = visitor.deal;
    Readings readings = a.getVisitor(deal).combine(b.getVisitor(deal));
    if (readings.isEmpty())
      return refuseVisitors(op, *this, kWhat, deal, {a, b});
    both.setVisitor(deal, readings);
  }
  for (Axis axis : getAxes()) {
    both[axis] = a[axis].combine(b[axis]);
    if (both[axis].isEmpty())
      return refuseOperands(op, kWhat, axis, {a[axis], b[axis]});
  }
  if (failed(settle(op, *this, both)))
    return failure();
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

LogicalResult oslo::checkTrips(Operation *op, StringRef what,
                               ArrayRef<Contents> operands) {
  AxisSet away = 0;
  for (const Contents &operand : operands)
    away |= operand.awayAxes;
  for (const Contents &operand : operands)
    for (Axis axis : listAxes(away & ~operand.awayAxes))
      if (operand.hasSamples && !operand[axis].same)
        return emitErrorIn(op)
               << "lacks an all-to-all over " << stringifyAxis(axis) << ": "
               << what << " takes tokens that are away from their ranks, and "
               << "tokens that are not";
  return success();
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
