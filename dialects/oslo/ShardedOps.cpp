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

/// The share of the elements of each value in `body` that is read or written.
/// Slices and gathers leave the rest alone, and so do scatters.
static DenseMap<Value, double> getUsedShares(Block &body) {
  DenseMap<Value, double> shares;
  auto getSize = [](Value tensor) -> double {
    return getTensorType(tensor).getNumElements();
  };
  for (Operation &op : llvm::reverse(body)) {
    for (Value operand : op.getOperands()) {
      double share =
          isa<YieldOp, ScatterAddOp>(op) ? 1 : shares[op.getResult(0)];
      if (isa<SliceOp, GatherOp>(op))
        share *= getSize(op.getResult(0)) / getSize(operand);
      shares[operand] = std::min(shares[operand] + share, 1.0);
    }
    if (auto scatter = dyn_cast<ScatterAddOp>(op); scatter && scatter.getInto())
      for (Value sums : {Value(scatter.getInto()), Value(scatter)})
        shares[sums] =
            std::min(getSize(scatter.getUpdates()) / getSize(sums), 1.0);
  }
  return shares;
}

OpCost FusionOp::getCost() {
  DenseMap<Value, double> shares = getUsedShares(*getBody());
  OpCost cost;
  SmallVector<Value> buffers(getBody()->back().getOperands());
  llvm::append_range(buffers, getBody()->getArguments());
  for (Value buffer : buffers)
    cost.bytes += shares[buffer] * double(getByteSize(buffer.getType()));
  for (CostedOp op : getOps<CostedOp>())
    cost.scalarFlops += shares[op->getResult(0)] * op.getCost().scalarFlops;
  return cost;
}
