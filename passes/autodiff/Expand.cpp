//===- Expand.cpp - Replaces composite ops by their parts -----------------===//

#include "passes/autodiff/Expand.h"

#include "dialects/oslo/Names.h"
#include "dialects/oslo/TensorBuilder.h"
#include "mlir/IR/Dominance.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/Transforms/CSE.h"

using namespace mlir;
using namespace oslo;

/// A gradient builds ops of the forward pass again, but without their names. So
/// names are set aside while CSE compares ops, of which it keeps the earlier.
static void mergeEqualOps(func::FuncOp graph) {
  DenseMap<Operation *, NamedAttrList> names;
  for (Operation &op : graph.front())
    for (StringRef key : {kNameAttr, kPartOfAttr})
      if (Attribute name = op.removeDiscardableAttr(key))
        names[&op].append(key, name);
  IRRewriter rewriter(graph.getContext());
  DominanceInfo dominance;
  eliminateCommonSubExpressions(rewriter, dominance, graph);
  for (Operation &op : graph.front())
    for (NamedAttribute name : names.lookup(&op))
      op.setDiscardableAttr(name.getName(), name.getValue());
}

static void cleanUp(func::FuncOp graph) {
  mergeEqualOps(graph);
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(graph.front())))
    if (isOpTriviallyDead(&op))
      op.erase();
}

/// What is shaped like the result is a part of it. Other floats become
/// activations of their own, unless they have more dimensions than it has. A
/// mean is a statistic itself, and has only parts.
static void handOnName(StringAttr name, Value result, Block &parts,
                       bool isMean) {
  RankedTensorType whole = getTensorType(result);
  for (Operation &op : parts) {
    RankedTensorType type = getTensorType(op.getResult(0));
    StringRef suffix =
        type.getRank() < whole.getRank() ? ".statistics" : ".inside";
    if (&op == result.getDefiningOp())
      op.setAttr(kNameAttr, name);
    else if (isMean || type.getShape() == whole.getShape())
      op.setAttr(kPartOfAttr, name);
    else if (isFloatTensor(op.getResult(0)) &&
             type.getRank() <= whole.getRank())
      op.setAttr(kNameAttr,
                 StringAttr::get(op.getContext(), name.getValue() + suffix));
  }
}

/// Returns the ops that were built.
static SmallVector<Operation *> expand(ExpandableOp op) {
  Block scratch;
  TensorBuilder b(op.getLoc(), op.getContext());
  b.setInsertionPointToEnd(&scratch);
  SmallVector<Value> results = op.expand(b);
  if (auto name = op->getAttrOfType<StringAttr>(kNameAttr))
    handOnName(name, results.front(), scratch, isa<MeanOp>(op));
  op->replaceAllUsesWith(results);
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

static bool isTransform(Operation *op) {
  return isa<FourierOp, TransformOp>(op);
}

void oslo::expandTransforms(func::FuncOp graph) {
  auto transforms =
      llvm::filter_to_vector(graph.getOps<ExpandableOp>(), isTransform);
  for (ExpandableOp op : transforms)
    expand(op);
  if (!transforms.empty())
    cleanUp(graph);
}

void oslo::expandAttention(ModuleOp module) {
  for (SegmentOp segment : module.getOps<SegmentOp>()) {
    func::FuncOp graph = getFunction(segment, Phase::Graph);
    for (ExpandableOp op : llvm::to_vector(graph.getOps<ExpandableOp>())) {
      if (isTransform(op))
        continue;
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
