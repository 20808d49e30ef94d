//===- MergeMaps.cpp - One map for a formula that spans several -----------===//

#include "dialects/oslo/Segment.h"
#include "dialects/oslo/Source.h"
#include "passes/simplify/CleanUp.h"
#include "passes/simplify/Dataflow.h"
#include "passes/simplify/Expression.h"
#include "passes/simplify/Origins.h"

#include "mlir/Pass/Pass.h"

namespace oslo {
#define GEN_PASS_DEF_MERGEMAPSPASS
#include "passes/simplify/Passes.h.inc"
} // namespace oslo

using namespace mlir;
using namespace oslo;

/// Each operand's gradient repeats the body, so a long one costs its square.
constexpr size_t kMaxScalarOps = 48;

/// Such a map is a product's bias: a library may add it, and the sum is what a
/// person means by the product's result.
static bool adjustsProduct(MapOp map, const Origins &origins) {
  auto isWeight = [&](Value input) {
    return origins.hasParameter(input) && !origins.hasInput(input);
  };
  auto isProduct = [](Value input) {
    auto costed = input.getDefiningOp<CostedOp>();
    return costed && costed.getCost().productFlops > 0;
  };
  return llvm::any_of(map.getInputs(), isWeight) &&
         llvm::any_of(map.getInputs(), isProduct);
}

/// For each map, the one that it becomes a part of, which may be itself.
static DenseMap<Operation *, MapOp> findRoots(ModelOp model) {
  Origins origins(model);
  DenseSet<Operation *> training = findTrainingOps(model);
  DenseMap<Operation *, MapOp> roots;
  DenseMap<Operation *, size_t> sizes;
  auto maps = llvm::to_vector(model.getOps<MapOp>());
  for (MapOp map : llvm::reverse(maps)) {
    size_t size = map.getBody()->getOperations().size() - 1;
    // For its other users, a map that training merges also stays.
    SmallVector<MapOp> users;
    for (Operation *user : map->getUsers())
      if (training.contains(user) || !training.contains(map))
        users.push_back(roots.lookup(user));
    MapOp root = !users.empty() && llvm::all_equal(users) ? users[0] : nullptr;
    if (!root || sizes[root] + size > kMaxScalarOps ||
        root.getType().getNumElements() != map.getType().getNumElements() ||
        origins.hasParameter(root) != origins.hasParameter(map) ||
        adjustsProduct(map, origins) || !Source(map).givenName.empty())
      root = map;
    roots[map] = root;
    sizes[root] += size;
  }
  return roots;
}

static void mergeMaps(ModelOp model) {
  DenseMap<Operation *, MapOp> roots = findRoots(model);
  for (MapOp root : llvm::to_vector(model.getOps<MapOp>())) {
    auto isPart = [&](MapOp map) { return roots.lookup(map) == root; };
    auto isMadeByPart = [&](Value input) {
      return isPart(input.getDefiningOp<MapOp>());
    };
    if (!isPart(root) || llvm::none_of(root.getInputs(), isMadeByPart))
      continue;
    Expression expression(root.getLoc());
    std::string term = root.getParsedIndices().result.str();
    TensorBuilder b(root);
    root.replaceAllUsesWith(expression.build(
        b, expression.read({root, term}, isPart), term, root.getType()));
  }
  cleanUp(model);
}

namespace {
struct MergeMapsPass : oslo::impl::MergeMapsPassBase<MergeMapsPass> {
  void runOnOperation() override {
    FailureOr<ModelOp> model = getModel(getOperation(), Form::Model);
    if (failed(model))
      return signalPassFailure();
    mergeMaps(*model);
  }
};
} // namespace
