//===- Dataflow.cpp - What the ops of a model lead to ---------------------===//

#include "passes/simplify/Dataflow.h"

using namespace mlir;
using namespace oslo;

bool oslo::multipliesMatrices(Operation *op) {
  return isProduct(op) || isa<AttentionOp>(op);
}

DenseSet<Operation *> oslo::findAncestors(ModelOp model, OpTest isGoal,
                                          OpTest isBarrier) {
  DenseSet<Operation *> found;
  for (Operation &op : llvm::reverse(*model.getBody())) {
    if (isGoal(&op))
      found.insert(&op);
    if (found.contains(&op) && !(isBarrier && isBarrier(&op)))
      for (Value operand : op.getOperands())
        found.insert(operand.getDefiningOp());
  }
  return found;
}

DenseSet<Operation *> oslo::findOpsOfMode(ModelOp model, bool isTraining,
                                          OpTest isGoal) {
  DenseSet<Operation *> found;
  DenseSet<Value> read;
  auto markOperands = [&](Operation &op) {
    read.insert_range(isa<ModeOp>(op)
                          ? op.getOperands().slice(isTraining ? 0 : 1, 1)
                          : op.getOperands());
  };
  auto isRead = [&](Operation &op) {
    return llvm::any_of(op.getResults(),
                        [&](Value result) { return read.contains(result); });
  };
  for (Operation &op : llvm::reverse(*model.getBody())) {
    if (!isGoal(&op) && !isRead(op))
      continue;
    found.insert(&op);
    auto map = dyn_cast<MapOp>(op);
    if (!map || map.getOps<ModeOp>().empty()) {
      markOperands(op);
      continue;
    }
    for (Operation &scalar : llvm::reverse(*map.getBody()))
      if (isa<YieldOp>(scalar) || isRead(scalar))
        markOperands(scalar);
    for (BlockArgument element : map.getBody()->getArguments())
      if (read.contains(element))
        read.insert(map.getOperand(element.getArgNumber()));
  }
  return found;
}

DenseSet<Operation *> oslo::findTrainingOps(ModelOp model) {
  return findOpsOfMode(model, /*isTraining=*/true,
                       llvm::IsaPred<LossOp, UpdateOp>);
}

OpOperand *oslo::getOnlyUse(Value value, const DenseSet<Operation *> &ops) {
  auto uses = llvm::make_filter_range(value.getUses(), [&](OpOperand &use) {
    return ops.contains(use.getOwner());
  });
  return llvm::hasSingleElement(uses) ? &*uses.begin() : nullptr;
}

DenseSet<Operation *> oslo::findDescendants(ModelOp model, OpTest isSource) {
  DenseSet<Operation *> found;
  auto isFound = [&](Value value) {
    return found.contains(value.getDefiningOp());
  };
  for (Operation &op : *model.getBody())
    if (isSource(&op) || llvm::any_of(op.getOperands(), isFound))
      found.insert(&op);
  return found;
}

DenseSet<Operation *> oslo::findWeighted(ModelOp model) {
  return findDescendants(model, [](Operation *op) {
    auto parameter = dyn_cast<ParameterOp>(op);
    return parameter && !parameter.isBuffer() && !parameter.getInteger();
  });
}

char oslo::getFreeIndex(StringRef indices) {
  constexpr StringLiteral kLetters = "abcdefghijklmnopqrstuvwxyz";
  return kLetters[kLetters.find_first_not_of(indices)];
}
