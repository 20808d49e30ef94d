//===- FindComposites.cpp - Composite ops from their primitives -----------===//

#include "dialects/oslo/Segment.h"
#include "dialects/oslo/Source.h"
#include "passes/simplify/CleanUp.h"
#include "passes/simplify/Composites.h"

#include "mlir/Pass/Pass.h"

namespace oslo {
#define GEN_PASS_DEF_FINDCOMPOSITESPASS
#include "passes/simplify/Passes.h.inc"
} // namespace oslo

using namespace mlir;
using namespace oslo;

using Matcher = std::optional<Replacement> (*)(const Formula &);

bool oslo::isSum(const Formula &formula) {
  auto reduce = formula.as<ReduceOp>();
  return reduce && reduce.getKind() == Reduction::Sum;
}

std::optional<Rows> Rows::of(const Formula &reduction, char index) {
  std::optional<Formula> element = reduction.getReduced(index);
  if (!element)
    return std::nullopt;
  RankedTensorType whole = getTensorType(reduction.getOp()->getOperand(0));
  RankedTensorType reduced = getTensorType(reduction.getTensor());
  Rows rows{*element, reduction.getIndices().str() + index,
            llvm::to_vector(reduced.getShape())};
  rows.shape.push_back(whole.getNumElements() / reduced.getNumElements());
  return rows;
}

std::vector<Rows> Rows::within(const Formula &root, const Formula &reduction) {
  std::vector<Rows> all;
  for (auto [index, extent] : llvm::zip_equal(
           root.getIndices(), getTensorType(root.getTensor()).getShape()))
    if (std::optional<Rows> rows = of(reduction, index);
        rows && rows->shape.back() == extent)
      all.push_back(*rows);
  return all;
}

/// The one scalar op that reads `value`, in this map or another, or null. A
/// named tensor must stay, so it has none.
static Operation *getOnlyReader(Value value) {
  while (value.hasOneUse()) {
    OpOperand &use = *value.use_begin();
    Operation *user = use.getOwner();
    if (auto map = dyn_cast<MapOp>(user))
      value = map.getBody()->getArgument(use.getOperandNumber());
    else if (!isa<MapOp>(user->getParentOp()))
      return nullptr;
    else if (!isa<YieldOp>(user))
      return user;
    else if (!Source(user->getParentOp()).givenName.empty())
      return nullptr;
    else
      value = user->getParentOp()->getResult(0);
  }
  return nullptr;
}

static void replace(Operation *root, const Replacement &replacement) {
  auto map = dyn_cast<MapOp>(root->getParentOp());
  Operation *holder = map ? map : root;
  TensorBuilder b(holder);
  Value tensor = replacement.build(b);
  if (!map)
    tensor =
        b.convert(tensor, getTensorType(root->getResult(0)).getElementType());

  if (!map || (map.getYielded() == root->getResult(0) &&
               map.getParsedIndices().result == replacement.indices &&
               map.getType() == tensor.getType())) {
    holder->getResult(0).replaceAllUsesWith(tensor);
    return;
  }
  Indices indices = map.getParsedIndices();
  indices.operands.push_back(replacement.indices);
  map.setIndices(Indices::join(indices.operands, indices.result));
  map.getInputsMutable().append(tensor);
  root->getResult(0).replaceAllUsesWith(
      map.getBody()->addArgument(b.getF32Type(), b.getLoc()));
}

static void dropUnusedParts(MapOp map) {
  Block &body = *map.getBody();
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(body)))
    if (op.use_empty() && !isa<YieldOp>(op))
      op.erase();
  Indices indices = map.getParsedIndices();
  for (unsigned at : llvm::reverse(llvm::seq(body.getNumArguments()))) {
    if (!body.getArgument(at).use_empty())
      continue;
    body.eraseArgument(at);
    map->eraseOperand(at);
    indices.operands.erase(indices.operands.begin() + at);
  }
  map.setIndices(Indices::join(indices.operands, indices.result));
}

static void replaceAll(ModelOp model, Matcher match) {
  SmallVector<Operation *> roots;
  model.walk([&](Operation *op) {
    if (op->getNumResults() == 1 && !isa<MapOp>(op))
      roots.push_back(op);
  });
  DenseSet<Operation *> replaced;
  for (Operation *root : roots) {
    std::optional<Replacement> replacement =
        replaced.contains(root) ? std::nullopt : match(Formula(root));
    if (!replacement)
      continue;
    // A norm goes on to take in its scale and its bias.
    while (Operation *reader = getOnlyReader(root->getResult(0))) {
      std::optional<Replacement> larger = match(Formula(reader));
      if (!larger)
        break;
      root = reader;
      replaced.insert(root);
      replacement = std::move(larger);
    }
    replaced.insert(root);
    replace(root, *replacement);
  }
  if (replaced.empty())
    return;
  for (MapOp map : model.getOps<MapOp>())
    dropUnusedParts(map);
  cleanUp(model);
}

namespace {
struct FindCompositesPass
    : oslo::impl::FindCompositesPassBase<FindCompositesPass> {
  void runOnOperation() override {
    FailureOr<ModelOp> model = getModel(getOperation(), Form::Model);
    if (failed(model))
      return signalPassFailure();
    for (Matcher match :
         {matchMean, matchNorm, matchCrossEntropy, matchSoftmax})
      replaceAll(*model, match);
  }
};
} // namespace
