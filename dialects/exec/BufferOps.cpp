//===- BufferOps.cpp - Buffers, views and the trainer's bindings ----------===//

#include "dialects/exec/Verification.h"
#include "dialects/oslo/Members.h"
#include "dialects/oslo/OsloOps.h"

using namespace mlir;

namespace oslo::exec {

Origin getOrigin(Value buffer) {
  Origin origin{buffer};
  while (auto view = origin.root.getDefiningOp<ViewOp>())
    origin = {view.getSource(), origin.offset + view.getOffset()};
  return origin;
}

bool isPersistent(Value buffer) {
  auto alloc = getOrigin(buffer).root.getDefiningOp<AllocOp>();
  return alloc && alloc.getPersistent();
}

LogicalResult AllocOp::verify() {
  if ((getPersistent() || isOnHost(getResult())) &&
      !isa<StageOp>((*this)->getParentOp()))
    return emitOpError() << "is in a routine, but only a stage has "
                         << (getPersistent() ? "persistent" : "host")
                         << " buffers";
  return success(succeeded(verifySize(*this, getType())) &&
                 succeeded(verifyAligned(*this, "offset", getOffset())));
}

LogicalResult ViewOp::verify() {
  if (failed(verifySize(*this, getType())))
    return failure();
  if (isOnHost(getSource()) != isOnHost(getResult()))
    return emitOpError() << "cannot move a buffer between host and device";
  int64_t end = getOffset() + getBufferBytes(getResult());
  if (end > getBufferBytes(getSource()))
    return emitOpError() << "ends at byte " << end << ", but its source has "
                         << getBufferBytes(getSource());
  return verifyAligned(*this, "offset", getOffset());
}

/// The trainer reaches bound buffers between steps.
static LogicalResult verifyBinding(Operation *op) {
  for (auto [index, buffer] : llvm::enumerate(op->getOperands()))
    if (!isPersistent(buffer))
      return op->emitOpError() << "has operand " << index
                               << " in a buffer that is not persistent";
  return isa<ParameterOp, TableOp>(op) ? success() : verifyOnDevice(op);
}

static FailureOr<RankedTensorType>
verifyShard(Operation *op, RankedTensorType global, LayoutAttr layout) {
  if (failed(isa<OutputOp>(op) ? verifyOnDevice(op) : verifyBinding(op)) ||
      failed(verifyTensor(op, global.getShape(), global.getElementType())))
    return failure();
  if (std::ssize(layout.getSplits()) != global.getRank())
    return op->emitOpError() << "has a layout of " << layout.getSplits().size()
                             << " dimensions, wanted " << global.getRank();
  return layout.getLocalType(global, getMesh(op));
}

/// Gives the elements that each of the parameter's buffers holds.
static FailureOr<int64_t> verifySpread(ParameterOp op, int64_t elements) {
  if (!op.getSpread())
    return elements;
  AxisSet axes = op.getSpreadAttr().getValue();
  if (axes & (axisBit(Axis::Pipeline) | axisBit(Axis::Microbatch) |
              op.getLayout().getSplitAxes()))
    return op.emitOpError()
           << "is spread over pp, mb or an axis that splits it";
  int64_t held = getBufferBytes(op.getCompute()) * CHAR_BIT /
                 cast<ShapedType>(op.getType()).getElementTypeBitWidth();
  int64_t end = op.getFirst().value_or(0) + elements;
  if (llvm::divideCeilSigned(end, getMesh(op).getSize(axes)) > held)
    return op.emitOpError()
           << "ends at element " << end << ", but its bucket has " << held
           << " on each rank";
  return held;
}

LogicalResult ParameterOp::verify() {
  auto global = cast<RankedTensorType>(getType());
  FailureOr<RankedTensorType> local = verifyShard(*this, global, getLayout());
  if (failed(local) ||
      failed(verifyMembers(*this, global.getShape(),
                           getStored().value_or(global.getShape()))))
    return failure();
  Type f32 = Float32Type::get(getContext());
  Type element = global.getElementType();
  if (std::optional<ArrayRef<int64_t>> stored = getStored()) {
    if (failed(verifyTensor(*this, *stored, element)))
      return failure();
    if (ShapedType::getNumElements(*stored) != global.getNumElements())
      return emitOpError() << "is stored as "
                           << ShapedType::getNumElements(*stored)
                           << " elements, wanted " << global.getNumElements();
  }
  bool isTrained = getRole() == ParameterRole::Trained;
  Type masterType = isTrained ? f32 : element;
  if ((element == masterType) != (getMaster() == getCompute()))
    return emitOpError() << "computes in " << element
                         << (isTrained ? "" : " and is not trained")
                         << ", so wanted "
                         << (element == masterType ? "one buffer"
                                                   : "two buffers")
                         << " for the master and compute copies";
  Optimizer optimizer = (*this)->getParentOfType<ProgramOp>().getOptimizer();
  size_t states = isTrained ? optimizer.getNumStates() : 0;
  if (getState().size() != states)
    return emitOpError() << "has " << getState().size()
                         << " state buffers, wanted " << states << " for "
                         << stringifyOptimizer(optimizer);
  FailureOr<int64_t> held = verifySpread(*this, local->getNumElements());
  if (failed(held))
    return failure();
  auto holds = [&](StringRef what, Value buffer, Type type) {
    return succeeded(
        verifyHolds(*this, what, buffer,
                    getSpread() ? ArrayRef(*held) : local->getShape(), type));
  };
  return success(holds("the master copy", getMaster(), masterType) &&
                 holds("the compute copy", getCompute(), element) &&
                 llvm::all_of(getState(), [&](Value state) {
                   return holds("the optimizer's state", state, f32);
                 }));
}

LogicalResult TableOp::verify() {
  if (failed(verifyBinding(*this)))
    return failure();
  int64_t elements = getBufferBytes(getMaster()) / int64_t(sizeof(float));
  if (getRow() == 0 || elements % getRow() || elements / getRow() > INT32_MAX)
    return emitOpError() << "has " << elements << " elements in rows of "
                         << getRow() << ", wanted at most " << INT32_MAX
                         << " whole rows";
  Optimizer optimizer = (*this)->getParentOfType<ProgramOp>().getOptimizer();
  if (size_t states = optimizer.getScalarStateNames().size();
      getState().size() != states)
    return emitOpError() << "has " << getState().size()
                         << " state buffers, wanted " << states << " for "
                         << stringifyOptimizer(optimizer);
  for (Value column : getOperands().drop_front())
    if (isOnHost(column) || getBufferBytes(column) != getBufferBytes(getEnds()))
      return emitOpError() << "has a column of " << column.getType()
                           << ", wanted " << getBufferBytes(getEnds())
                           << " bytes on the device";
  return success();
}

LogicalResult InputOp::verify() {
  FailureOr<RankedTensorType> local =
      verifyShard(*this, cast<RankedTensorType>(getType()), getLayout());
  if (failed(local) || failed(verifyAligned(*this, "stride", getStride())))
    return failure();
  int64_t bytes = getByteSize(*local);
  int64_t count = getMesh(*this).getMb();
  if (count > 1 && getStride() < bytes)
    return emitOpError() << "has stride " << getStride()
                         << ", but a micro-batch has " << bytes << " bytes";
  uint64_t wanted =
      llvm::SaturatingMultiplyAdd<uint64_t>(count - 1, getStride(), bytes);
  if (std::cmp_less(getBufferBytes(getBuffer()), wanted))
    return emitOpError() << "has " << getBufferBytes(getBuffer())
                         << " bytes for " << count << " micro-batches, wanted "
                         << wanted;
  return success();
}

LogicalResult MetricsOp::verify() {
  Type f32 = Float32Type::get(getContext());
  return success(
      succeeded(verifyBinding(*this)) &&
      succeeded(verifyHolds(*this, "the loss", getLoss(), {}, f32)) &&
      succeeded(verifyHolds(*this, "the norm", getSquaredGradNorm(), {}, f32)));
}

static LogicalResult verifyEntry(Operation *op, EntryPoint wanted) {
  EntryPoint found = op->getParentOfType<ProgramOp>().getEntry();
  if (found == wanted)
    return success();
  return op->emitOpError() << "is in a program to "
                           << stringifyEntryPoint(found) << ", wanted one to "
                           << stringifyEntryPoint(wanted);
}

LogicalResult MeanOp::verify() {
  // Its buffers need not be persistent, so nothing may run after it.
  if (Operation *next = (*this)->getNextNode(); next && !isa<MeanOp>(next))
    return emitOpError() << "is followed by " << next->getName()
                         << ", wanted it at the end of its stage";
  Type f32 = Float32Type::get(getContext());
  return success(
      succeeded(verifyEntry(*this, EntryPoint::Evaluate)) &&
      succeeded(verifyOnDevice(*this)) &&
      succeeded(verifyHolds(*this, "the sum", getSum(), {}, f32)) &&
      succeeded(verifyHolds(*this, "the weight", getWeight(), {}, f32)));
}

LogicalResult OutputOp::verify() {
  if (failed(verifyEntry(*this, EntryPoint::Predict)))
    return failure();
  FailureOr<RankedTensorType> local =
      verifyShard(*this, cast<RankedTensorType>(getType()), getLayout());
  if (failed(local))
    return failure();
  if (local->getRank() == 0 || getLayout().getPartialSum() ||
      getLayout().getPartialMax())
    return emitOpError("is a scalar or partial, wanted whole samples");
  SmallVector<int64_t> shape(local->getShape());
  if (std::optional<ArrayRef<int64_t>> given = getPiece()) {
    ArrayRef<int64_t> piece = *given;
    if (piece.size() != 3 || piece[0] < 0 || piece[0] >= local->getRank() ||
        piece[1] < 0 || piece[2] < 1 || piece[2] > shape[piece[0]] - piece[1])
      return emitOpError() << "has the piece [" << piece
                           << "], wanted [dim, start, extent] within "
                           << *local;
    shape[piece[0]] = piece[2];
  }
  return verifyHolds(*this, "the output", getBuffer(), shape,
                     local->getElementType());
}

} // namespace oslo::exec
