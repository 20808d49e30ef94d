//===- Expand.cpp - Replaces composite ops by their parts -----------------===//

#include "passes/autodiff/Expand.h"

#include "dialects/oslo/TensorBuilder.h"
#include "mlir/IR/Dominance.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/Transforms/CSE.h"

using namespace mlir;
using namespace oslo;

static void cleanUp(func::FuncOp graph) {
  IRRewriter rewriter(graph.getContext());
  DominanceInfo dominance;
  eliminateCommonSubExpressions(rewriter, dominance, graph);
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(graph.front())))
    if (isOpTriviallyDead(&op))
      op.erase();
}

/// Returns the ops that were built.
static SmallVector<Operation *> expand(ExpandableOp op) {
  Block scratch;
  TensorBuilder b(op.getLoc(), op.getContext());
  b.setInsertionPointToEnd(&scratch);
  op->replaceAllUsesWith(op.expand(b));
  auto built = llvm::to_vector(llvm::make_pointer_range(scratch));
  op->getBlock()->getOperations().splice(op->getIterator(),
                                         scratch.getOperations());
  op.erase();
  return built;
}

void oslo::expandComposites(func::FuncOp graph) {
  auto pending = llvm::to_vector(llvm::make_pointer_range(graph.front()));
  while (!pending.empty())
    if (Operation *op = pending.pop_back_val();
        isa<ExpandableOp>(op) && !isa<ShardableOp>(op))
      llvm::append_range(pending, expand(cast<ExpandableOp>(op)));
  cleanUp(graph);
}

void oslo::expandAttention(ModuleOp module) {
  for (SegmentOp segment : module.getOps<SegmentOp>()) {
    func::FuncOp graph = getFunction(segment, Phase::Graph);
    for (ExpandableOp op : llvm::to_vector(graph.getOps<ExpandableOp>())) {
      int64_t queryRank = getTensorType(op->getOperand(0)).getRank();
      SmallVector<Operation *> built = expand(op);
      // The last op gives the output, and the statistics of a row are small.
      for (Operation *part : llvm::drop_end(built))
        if (getTensorType(part->getResult(0)).getRank() == queryRank)
          part->setAttr(kAttentionInsideAttr,
                        UnitAttr::get(module.getContext()));
    }
    cleanUp(graph);
  }
}
