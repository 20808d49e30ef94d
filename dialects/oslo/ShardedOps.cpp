//===- ShardedOps.cpp - Collectives and fusions ---------------------------===//

#include "dialects/oslo/TensorBuilder.h"

using namespace mlir;
using namespace oslo;

LogicalResult CollectiveOp::verify() {
  RankedTensorType small = getInput().getType();
  RankedTensorType large = getType();
  if (getKind() == Collective::ReduceScatter)
    std::swap(small, large);
  if (getKind() == Collective::AllReduce) {
    if (small != large)
      return emitOpError() << "takes " << small << " and yields " << large
                           << ", wanted one type";
  } else if (getDim() >= small.getRank() ||
             small.getRank() != large.getRank() ||
             withExtent(small, getDim(), large.getDimSize(getDim())) != large ||
             large.getDimSize(getDim()) % small.getDimSize(getDim()) != 0) {
    return emitOpError() << "has " << large << ", which is no multiple of "
                         << small << " along dimension " << getDim();
  }
  AxisSet allowed = axisBit(Axis::Data) | axisBit(Axis::Tensor);
  if (getAxes().getValue() == 0 || (getAxes().getValue() & ~allowed))
    return emitOpError() << "runs over " << getAxes()
                         << ", wanted dp, tp or both";
  return success();
}

OpCost CollectiveOp::getCost() { return {.bytes = getTouchedBytes(*this)}; }

LogicalResult FusionOp::verifyRegions() {
  if (!llvm::equal(getBody()->getArgumentTypes(), getOperandTypes()))
    return emitOpError() << "wanted body arguments of types "
                         << getOperandTypes();
  auto yield = dyn_cast<YieldOp>(getBody()->back());
  if (!yield || !llvm::equal(yield.getOperandTypes(), getResultTypes()))
    return emitOpError() << "must end in an oslo.yield of " << getResultTypes();
  for (Operation &op : getBody()->without_terminator())
    if (!isa<ShardableOp>(op) || !isa<CostedOp>(op))
      return op.emitOpError("is in a fusion, which holds only primitives");
  return success();
}

OpCost FusionOp::getCost() {
  OpCost cost{.bytes = getTouchedBytes(*this)};
  for (CostedOp op : getOps<CostedOp>())
    cost.scalarFlops += op.getCost().scalarFlops;
  return cost;
}
