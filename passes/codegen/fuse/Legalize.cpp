//===- Legalize.cpp - Rewriting ops into forms that have a kernel ---------===//

#include "passes/codegen/fuse/Legalize.h"

#include "passes/codegen/kernel/Space.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace oslo;
using namespace oslo::codegen;

Value codegen::transpose(TensorBuilder &b, Value input, StringRef from,
                         StringRef to) {
  return b.map(Indices::join(from, to), input,
               [](ScalarBuilder &s) { return s[0]; });
}

std::string codegen::filterIndices(StringRef term,
                                   function_ref<bool(char)> keep) {
  std::string kept;
  llvm::copy_if(term, std::back_inserter(kept), keep);
  return kept;
}

static Value legalizeOp(Operation *op, Target target) {
  TensorBuilder b(op);
  if (auto collective = dyn_cast<CollectiveOp>(op))
    return legalizeCollective(b, collective, target);
  if (auto contraction = dyn_cast<ContractOp>(op))
    return legalizeContraction(b, contraction);
  if (auto convolution = dyn_cast<ConvolutionOp>(op))
    return legalizeConvolution(b, convolution, target);
  if (auto reduction = dyn_cast<ReduceOp>(op))
    return legalizeReduction(b, reduction, target);
  if (auto scatter = dyn_cast<ScatterOp>(op))
    return legalizeScatter(b, scatter, target);
  return nullptr;
}

static void replaceByCopy(OpOperand &use) {
  Value input = use.get();
  TensorBuilder b(use.getOwner());
  std::string term = Indices::ofRank(getTensorType(input).getRank());
  auto copy = MapOp::create(b, input.getType(),
                            Indices::join(StringRef(term), term), input);
  Block *body = b.createBlock(&copy.getRegion(), {},
                              getScalarType(input.getType()), b.getLoc());
  YieldOp::create(b, body->getArgument(0));
  use.set(copy);
}

static bool isSoleView(Value tensor) {
  auto reshape = tensor.getDefiningOp<ReshapeOp>();
  return tensor.hasOneUse() && (!reshape || isSoleView(reshape.getInput()));
}

/// Of a function's arguments, only the sums of gradients are its to change.
static bool mayOverwrite(OpOperand &into) {
  return isSoleView(into.get()) &&
         !(isa<ScatterMaxOp>(into.getOwner()) &&
           isa<BlockArgument>(skipReshapes(into.get())));
}

void codegen::separateBuffers(Block &body) {
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(body)))
    if (isOpTriviallyDead(&op))
      op.erase();
  for (Operation &op : body)
    if (isProduct(&op) || isa<ScatterOp>(op))
      if (OpOperand *into = getTiedOperand(op.getResult(0));
          into && !mayOverwrite(*into))
        replaceByCopy(*into);

  llvm::SmallDenseSet<Value> returned;
  for (OpOperand &use : body.back().getOpOperands()) {
    Value source = skipReshapes(use.get());
    if (isa<BlockArgument>(source) || !returned.insert(source).second)
      replaceByCopy(use);
  }
}

void codegen::legalize(Block &body, Target target) {
  for (Operation &op : llvm::make_early_inc_range(body)) {
    if (Value replacement = legalizeOp(&op, target)) {
      op.getResult(0).replaceAllUsesWith(replacement);
      op.erase();
    }
  }
}
