//===- Bindings.cpp - What the trainer gives and takes --------------------===//

#include "passes/check/Bindings.h"

#include "dialects/exec/Tables.h"
#include "passes/check/Check.h"
#include "passes/check/Visits.h"

using namespace mlir;
using namespace oslo;

ParameterStages oslo::findParameterStages(exec::ProgramOp program) {
  ParameterStages found;
  for (auto stage : program.getOps<exec::StageOp>())
    for (auto parameter : stage.getOps<exec::ParameterOp>())
      found.try_emplace(parameter.getName(), program.getMesh().getPp())
          .first->second.set(stage.getIndex());
  return found;
}

StageBindings::StageBindings(exec::StageOp stage, const Ranks &ranks,
                             const ParameterStages &parameterStages)
    : stage(stage), ranks(ranks) {
  for (auto op : stage.getOps<exec::ParameterOp>())
    addParameter(op, parameterStages.at(op.getName()));
  shareThinSplits();
  for (auto op : stage.getOps<exec::TableOp>())
    addTable(op, parameterStages);
  for (auto op : stage.getOps<exec::InputOp>())
    addInput(op);
  for (auto op : stage.getOps<exec::MetricsOp>()) {
    metrics.push_back({&op.getLossMutable(), ranks.getConstant(), "the loss"});
    metrics.push_back(
        {&op.getSquaredGradNormMutable(), ranks.getConstant(), "the norm"});
  }
  for (auto [index, op] : llvm::enumerate(stage.getOps<exec::MeanOp>()))
    for (OpOperand &buffer : op->getOpOperands())
      metrics.push_back(
          {&buffer, ranks.getConstant(), "mean " + std::to_string(index)});
}

void StageBindings::addParameter(exec::ParameterOp op,
                                 const llvm::SmallBitVector &stages) {
  Contents contents = ranks.getShard(op, op.getType(), op.getLayout());
  if (stages.count() > 1)
    contents.stages = stages;
  if (AxesAttr spread = op.getSpreadAttr()) {
    contents.forgetWhereSplit();
    for (Axis axis : ranks.getAxes(spread.getValue()))
      contents[axis] = {.split = 1, .origin = op};
  }
  for (OpOperand &buffer : op->getOpOperands()) {
    stateAllocs.insert(exec::getOrigin(buffer.get()).root);
    state.push_back({&buffer, contents, "'" + op.getName().str() + "'"});
  }
}

/// The parameters of a spread bucket all name the same bytes.
void StageBindings::shareThinSplits() {
  DenseMap<std::pair<Value, int64_t>, AxisSet> thinAxes;
  auto getThinAxes = [&](const Binding &binding) -> AxisSet & {
    auto [root, offset] = exec::getOrigin(binding.buffer->get());
    return thinAxes[{root, offset}];
  };
  for (const Binding &binding : state)
    for (Axis axis : ranks.getAxes())
      getThinAxes(binding) |= binding.contents[axis].thin ? axisBit(axis) : 0;
  for (Binding &binding : state)
    for (Axis axis : listAxes(getThinAxes(binding)))
      binding.contents[axis].allow(Readings::getThin());
}

// Where the ranks' tables differ, they differ as their parameters do.
void StageBindings::addTable(exec::TableOp op,
                             const ParameterStages &parameterStages) {
  for (Value column : {op.getEnds(), op.getRates(), op.getDecays()})
    inputs.emplace_back(column, Pieces{{{0, exec::getBufferBytes(column)},
                                        {ranks.getConstant()}}});
  SmallVector<exec::ParameterOp> parameters = exec::getParameters(op);
  if (parameters.empty())
    return;
  StringRef first = parameters.front().getName();
  Contents contents = ranks.getConstant();
  contents.isFixed = false;
  contents.stages = parameterStages.at(first);
  if (contents.stages.count() == 1)
    contents.stages.reset();
  for (OpOperand &buffer : op.getStateMutable()) {
    stateAllocs.insert(exec::getOrigin(buffer.get()).root);
    state.push_back(
        {&buffer, contents, "the scalars of '" + first.str() + "'"});
  }
}

void StageBindings::addInput(exec::InputOp op) {
  Stored shard{ranks.getShard(op, op.getType(), op.getLayout())};
  RankedTensorType local =
      op.getLayout().getLocalType(op.getType(), ranks.mesh);
  ByteRange bytes{0, local.getNumElements() *
                         llvm::divideCeilSigned(
                             int64_t(local.getElementTypeBitWidth()), 8)};
  Pieces pieces;
  for (int64_t index = 0; index < ranks.mesh.getMb(); ++index)
    pieces.push_back({bytes + index * op.getStride(), shard});
  inputs.emplace_back(op.getBuffer(), std::move(pieces));
}

void StageBindings::setBound(Frame &frame) const {
  for (const Binding &binding : state)
    frame.set(binding.buffer->get(), Stored{binding.contents});
  for (const auto &[buffer, pieces] : inputs)
    frame.set(buffer, pieces);
}

static auto getPersistent(exec::StageOp stage) {
  return llvm::make_filter_range(
      stage.getOps<exec::AllocOp>(),
      [](exec::AllocOp alloc) { return alloc.getPersistent(); });
}

void StageBindings::load(Frame &frame) const {
  for (exec::AllocOp alloc : getPersistent(stage))
    frame.set(alloc, Stored{ranks.getZeros()});
  setBound(frame);
}

LogicalResult StageBindings::checkAxes(const Binding &binding,
                                       const Contents &found) const {
  for (Axis axis : ranks.getAxes()) {
    const Readings &wanted = binding.contents[axis];
    if (wanted.same ? found[axis].same : found[axis].split != 0)
      continue;
    InFlightDiagnostic error = emitErrorIn(binding.buffer->getOwner());
    error << "ends the step with " << binding.name << " "
          << found[axis].describe() << " over " << stringifyAxis(axis)
          << ", wanted it " << (wanted.same ? "replicated" : "split");
    noteOrigin(error, found[axis]);
    return error;
  }
  return success();
}

LogicalResult StageBindings::check(const Binding &binding, Frame &frame,
                                   SharedResults &shared) const {
  Operation *op = binding.buffer->getOwner();
  FailureOr<Contents> found =
      frame.read(op, binding.buffer->get(), /*isFlat=*/true);
  if (failed(found))
    return failure();
  std::string use = "ends the step with " + binding.name + " as";
  if (found->panel)
    return refusePanel(op, found->panel, use);
  if (failed(checkSettled(op, ranks, *found, use)) ||
      failed(checkAxes(binding, *found)))
    return failure();
  if (binding.contents.stages.count() < 2)
    return success();
  int64_t own = op->getParentOfType<exec::StageOp>().getIndex();
  for (unsigned other : binding.contents.stages.set_bits())
    if (other != own && !found->stages[other])
      return emitErrorIn(op) << "ends the step with " << binding.name
                             << " computed from what stage " << other
                             << " does not have, wanted a sum over the stages";
  auto first =
      shared
          .try_emplace({binding.name, binding.buffer->getOperandNumber()},
                       found->meetings)
          .first;
  if (first->second != found->meetings)
    return emitErrorIn(op) << "ends the step with " << binding.name
                           << " from other collectives than on stage "
                           << binding.contents.stages.find_first();
  return success();
}

/// By another program, before this one runs again.
static bool mayBeOverwritten(exec::AllocOp alloc) {
  return alloc->getParentOfType<exec::ProgramOp>().getEntry() ==
                 EntryPoint::Train
             ? isLent(alloc)
             : !isBorrowed(alloc);
}

LogicalResult StageBindings::endStep(Frame &frame,
                                     SharedResults &shared) const {
  for (const Binding &binding : llvm::concat<const Binding>(metrics, state))
    if (failed(check(binding, frame, shared)))
      return failure();
  if (failed(frame.endLives(stage)))
    return failure();

  // A resumed run has nothing but the state, and must go on all the same.
  for (exec::AllocOp alloc : getPersistent(stage)) {
    if (stateAllocs.contains(alloc))
      continue;
    Pieces pieces = frame.get(alloc);
    for (Piece &piece : pieces)
      if (!piece.value.contents.isZero || mayBeOverwritten(alloc))
        piece.value.leftIn = alloc;
    frame.set(alloc, pieces);
  }
  setBound(frame);
  return success();
}

LogicalResult oslo::checkOutput(exec::OutputOp op, const Ranks &ranks,
                                Frame &frame) {
  FailureOr<Contents> found = frame.read(op, op.getBuffer());
  if (failed(found))
    return failure();
  std::string use = "gives '" + op.getName().str() + "' as";
  if (found->panel)
    return refusePanel(op, found->panel, use);
  if (failed(checkSettled(op, ranks, *found, use)))
    return failure();
  if (found->awayAxes)
    return emitErrorIn(op) << use << " tokens that have left their ranks";

  SmallVector<int64_t> shape(
      op.getLayout().getLocalType(op.getType(), ranks.mesh).getShape());
  if (std::optional<ArrayRef<int64_t>> piece = op.getPiece())
    shape[piece->front()] = piece->back();
  ArrayRef<AxisSet> splits = op.getLayout().getSplits();
  for (Axis axis : ranks.getAxes()) {
    const Readings &readings = (*found)[axis];
    int64_t dim =
        llvm::find_if(splits,
                      [&](AxisSet axes) { return axes & axisBit(axis); }) -
        splits.begin();
    bool isSplit = dim < std::ssize(splits);
    if (readings.same ||
        (isSplit &&
         (readings.thin || Dimension::of(shape, dim).holds(readings))))
      continue;
    InFlightDiagnostic error = emitErrorIn(op);
    error << use << " " << readings.describe() << " over "
          << stringifyAxis(axis) << ", wanted it ";
    if (isSplit)
      error << "split at dimension " << dim;
    else
      error << "replicated";
    noteOrigin(error, readings);
    return error;
  }
  return success();
}
