//===- Epilogues.cpp - Sums that a product adds itself --------------------===//

#include "passes/codegen/fuse/Epilogues.h"

#include "dialects/oslo/Segment.h"
#include "passes/Passes.h"
#include "passes/codegen/fuse/Fuse.h"
#include "passes/codegen/fuse/Outline.h"
#include "passes/codegen/fuse/Roots.h"
#include "passes/codegen/kernel/Space.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/TypeUtilities.h"

namespace oslo {
#define GEN_PASS_DEF_EPILOGUESPASS
#include "passes/Passes.h.inc"
} // namespace oslo

using namespace mlir;
using namespace oslo;
using namespace oslo::codegen;

static bool addsItsOperands(MapOp op) {
  auto sum = op.getYielded().getDefiningOp<arith::AddFOp>();
  return op.getNumOperands() == 2 && sum && sum.getLhs() != sum.getRhs() &&
         llvm::all_of(sum.getOperands(), llvm::IsaPred<BlockArgument>);
}

/// Any other value would be stored for the epilogue's sake alone.
static bool isInMemory(Value tensor) {
  Operation *source = skipReshapes(tensor).getDefiningOp();
  return !source || !isFusible(source);
}

/// Takes in the one user of `value`, if the library could add what that adds.
static bool extend(Epilogue &epilogue, Value value, int64_t columns) {
  auto sum = value.hasOneUse() ? dyn_cast<MapOp>(*value.user_begin()) : nullptr;
  if (!sum || !addsItsOperands(sum) || sum.getType() != value.getType())
    return false;
  unsigned own = value.use_begin()->getOperandNumber();
  Value other = sum.getOperand(1 - own);
  Indices indices = sum.getParsedIndices();
  if (indices.operands[own] != indices.result ||
      !indices.result.ends_with(indices.operands[1 - own]) ||
      getElementTypeOrSelf(other) != getElementTypeOrSelf(value) ||
      !isInMemory(other))
    return false;

  if (!epilogue.bias && getNumElements(other) == columns)
    epilogue.bias = other;
  else if (!epilogue.addend && getNumElements(other) == getNumElements(value))
    epilogue.addend = other;
  else
    return false;
  epilogue.sums.push_back(sum);
  return true;
}

static std::optional<Epilogue> findEpilogue(ContractOp product) {
  if (product.getInto() || !isPlainProduct(product))
    return std::nullopt;
  GemmShape shape = getGemmShape(product);
  Epilogue epilogue{product, {}, {}, {}};
  Value last = product;
  while (shape.batch == 1 && extend(epilogue, last, shape.n))
    last = epilogue.sums.back()->getResult(0);
  return epilogue.sums.empty() ? std::nullopt : std::optional(epilogue);
}

std::optional<Epilogue> Epilogue::of(FusionOp fusion) {
  Block &body = *fusion.getBody();
  auto product = dyn_cast<ContractOp>(body.front());
  std::optional<Epilogue> found =
      product ? findEpilogue(product) : std::nullopt;
  if (!found || body.getOperations().size() != found->sums.size() + 2 ||
      !llvm::equal(body.back().getOperands(), found->sums.back()->getResults()))
    return std::nullopt;
  return found;
}

OwningOpRef<FusionOp> Epilogue::buildFallback() const {
  SmallVector<Value> inputs{product->getResult(0), bias, addend};
  llvm::erase(inputs, Value());
  return copyIntoFusion(OpBuilder(product->getContext()), sums, inputs,
                        sums.back()->getResults());
}

void oslo::addEpilogues(func::FuncOp graph, Target target) {
  if (target != Target::Cuda)
    return;
  // Of two products that are added, the later one takes the earlier.
  auto products = llvm::to_vector(graph.getOps<ContractOp>());
  for (ContractOp product : llvm::reverse(products)) {
    std::optional<Epilogue> epilogue = findEpilogue(product);
    if (!epilogue)
      continue;
    SmallVector<Operation *> ops{product};
    ops.append(epilogue->sums);
    DictionaryAttr marks = ops.back()->getDiscardableAttrDictionary();
    Value result = ops.back()->getResult(0);
    replaceByFusion(ops, result)->setDiscardableAttrs(marks);
  }
}

namespace {
struct EpiloguesPass : oslo::impl::EpiloguesPassBase<EpiloguesPass> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (failed(getModel(module, Form::Partitioned)))
      return signalPassFailure();
    Target target = getPlan(module).getTarget();
    module.walk<WalkOrder::PreOrder>([&](SegmentOp segment) {
      if (func::FuncOp graph = getFunction(segment, Phase::Graph))
        addEpilogues(graph, target);
      return WalkResult::skip();
    });
  }
};
} // namespace
