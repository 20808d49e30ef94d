//===- CleanUp.cpp - What follows each rewrite of a model -----------------===//

#include "passes/simplify/CleanUp.h"

#include "passes/simplify/Origins.h"

#include "mlir/IR/Dominance.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/Transforms/CSE.h"

using namespace mlir;
using namespace oslo;

void oslo::eraseUnused(ModelOp model) {
  Block &body = *model.getBody();
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(body)))
    if (op.getNumResults() > 0 && op.use_empty() && !isa<InputOp>(op))
      op.erase();
}

/// Random ops stay, since each belongs to one layer.
static void hoistShared(ModelOp model) {
  Origins origins(model);
  Block &body = *model.getBody();
  DenseSet<Operation *> hoisted;
  Operation *last = nullptr;
  for (Operation &op : llvm::make_early_inc_range(body)) {
    auto isHoisted = [&](Value operand) {
      return hoisted.contains(operand.getDefiningOp());
    };
    if (op.getNumResults() == 0 || origins.hasParameter(op.getResult(0)) ||
        op.hasAttr("site") || !llvm::all_of(op.getOperands(), isHoisted))
      continue;
    if (last)
      op.moveAfter(last);
    else
      op.moveBefore(&body.front());
    hoisted.insert(last = &op);
  }
}

void oslo::cleanUp(ModelOp model) {
  eraseUnused(model);
  IRRewriter rewriter(model.getContext());
  // Maps are equal only once their bodies are merged, which CSE does last.
  for (bool changed = true; changed;) {
    DominanceInfo dominance;
    eliminateCommonSubExpressions(rewriter, dominance, model, &changed);
  }
  hoistShared(model);
}
