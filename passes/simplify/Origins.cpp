//===- Origins.cpp - What the values of a model depend on -----------------===//

#include "passes/simplify/Origins.h"

using namespace mlir;
using namespace oslo;

Origins::Origins(ModelOp model) {
  for (Operation &op : *model.getBody()) {
    if (isa<InputOp>(op))
      fromInputs.insert(&op);
    if (isa<ParameterOp>(op))
      fromParameters.insert(&op);
    for (Value operand : op.getOperands()) {
      if (hasInput(operand))
        fromInputs.insert(&op);
      if (hasParameter(operand))
        fromParameters.insert(&op);
    }
  }
}
