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

char oslo::getFreeIndex(StringRef indices) {
  constexpr StringLiteral kLetters = "abcdefghijklmnopqrstuvwxyz";
  return kLetters[kLetters.find_first_not_of(indices)];
}
