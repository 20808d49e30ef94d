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
