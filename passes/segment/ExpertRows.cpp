//===- ExpertRows.cpp - The ops between dispatch and combine --------------===//

#include "passes/segment/ExpertRows.h"

#include "dialects/oslo/Experts.h"
#include "dialects/oslo/Source.h"

using namespace mlir;
using namespace oslo;

/// Whether each row of the result follows from the same row of the operands
/// that are `rows`, and from all of the others.
static bool keepsRowsApart(Operation *op, const DenseSet<Value> &rows,
                           ArrayRef<int64_t> leading) {
  if (op->getNumResults() != 1 ||
      getTensorType(op->getResult(0)).getShape().take_front(kRowDims) !=
          leading)
    return false;
  if (isa<ReshapeOp, StopGradientOp>(op))
    return true;
  if (isa<NormOp, SoftmaxOp>(op))
    return getTensorType(op->getResult(0)).getRank() > kRowDims;
  auto shardable = dyn_cast<ShardableOp>(op);
  if (!shardable)
    return false;
  ShardingRule rule = shardable.getShardingRule();
  ArrayRef<int> own = ArrayRef(rule.results.front()).take_front(kRowDims);
  auto isOwn = [&](int factor) { return llvm::is_contained(own, factor); };
  for (auto [operand, factors] : llvm::zip(op->getOperands(), rule.operands)) {
    bool isWeight = isa<GroupedContractOp>(op) && operand == op->getOperand(1);
    if (rows.contains(operand) ? ArrayRef(factors).take_front(kRowDims) != own
                               : !isWeight && llvm::any_of(factors, isOwn))
      return false;
  }
  return !isOwn(ShardingRule::kWhole);
}

static LogicalResult refuse(Operation *op, const Twine &why) {
  return emitError(op->getLoc()) << describeSource(op) << " " << why;
}

static LogicalResult checkUse(Operation *op, RouteOp route,
                              const DenseSet<Value> &rows) {
  if (auto combine = dyn_cast<CombineOp>(op))
    return combine.getSources() == route.getSources() &&
                   rows.contains(combine.getInput())
               ? success()
               : refuse(op, "takes what its oslo.route did not dispatch");
  if (auto grouped = dyn_cast<GroupedContractOp>(op)) {
    if (grouped.getGroups() != route.getGroups())
      return refuse(op, "takes other groups than those of its rows' route");
    if (grouped.getRhs().getType().getDimSize(0) != route.getExperts())
      return refuse(op, "wanted weights for the " + Twine(route.getExperts()) +
                            " experts of its route");
  }
  if (!keepsRowsApart(op, rows, route.getGroups().getType().getShape()))
    return refuse(op, "depends on the number or order of the experts' rows, "
                      "which the mesh decides; do it before oslo.dispatch or "
                      "after oslo.combine");
  return success();
}

FailureOr<DenseSet<Operation *>> oslo::findRowOps(RouteOp route) {
  DenseSet<Operation *> ops{route};
  DenseSet<Value> rows;
  rows.insert(route.getGroups());
  for (Value order : {route.getPlaces(), route.getSources()}) {
    for (Operation *user : order.getUsers()) {
      if (!isa<DispatchOp, CombineOp>(user))
        return refuse(user, "reads the order of the experts' rows, which is "
                            "only for oslo.dispatch and oslo.combine");
      ops.insert(user);
      if (isa<DispatchOp>(user))
        rows.insert(user->getResult(0));
    }
  }
  for (Operation &op : *route->getBlock()) {
    if (llvm::none_of(op.getOperands(),
                      [&](Value operand) { return rows.contains(operand); }) &&
        !(isa<CombineOp>(op) && ops.contains(&op)))
      continue;
    if (failed(checkUse(&op, route, rows)))
      return failure();
    ops.insert(&op);
    if (!isa<CombineOp>(op))
      rows.insert(op.getResult(0));
  }
  return ops;
}
