//===- Fuse.cpp - Grouping primitives into kernels ------------------------===//

#include "passes/codegen/fuse/Fuse.h"

#include "passes/codegen/fuse/Grouping.h"
#include "passes/codegen/fuse/Legalize.h"
#include "passes/codegen/fuse/Outline.h"
#include "passes/codegen/fuse/SideBySide.h"

#include "llvm/ADT/SetVector.h"

using namespace mlir;
using namespace oslo;
using namespace oslo::codegen;

namespace {

/// Rebuilds a block with a fusion for each group of roots.
class Outliner {
public:
  Outliner(Block &body, ArrayRef<Group> groups) : body(body), groups(groups) {
    for (Operation &op : body) {
      positions[&op] = original.size();
      original.push_back(&op);
    }
    for (const Group &group : groups)
      for (const Root *root : group)
        owners[root->op] = &group;
    for (const Group &group : groups)
      for (const Root *root : group)
        for (Read read : root->reads)
          if (owners.lookup(read.source.getDefiningOp()) != &group)
            stored.insert(read.source);
  }

  /// Gives the new fusions, in order.
  SmallVector<FusionOp> run() {
    SmallVector<FusionOp> kernels;
    for (const Group &group : groups) {
      Operation *op = group.front()->op;
      if (isFusible(op))
        kernels.push_back(outline(group));
      else
        op->moveBefore(&body, body.end());
    }
    for (auto [root, result] : replacements)
      root.replaceAllUsesWith(result);
    for (Operation *&op : llvm::reverse(original))
      if (isFusible(op) && op->use_empty())
        std::exchange(op, nullptr)->erase();
    for (Operation *op : original)
      if (auto view = dyn_cast_if_present<ReshapeOp>(op))
        moveAfterInput(view);
    return kernels;
  }

private:
  void moveAfterInput(ReshapeOp view) {
    if (Operation *input = view.getInput().getDefiningOp())
      view->moveAfter(input);
  }

  /// The ops of `group`'s kernel in their order, and what they take from
  /// memory.
  SmallVector<Operation *> collect(const Group &group,
                                   llvm::SmallSetVector<Value, 8> &inputs) {
    llvm::SmallSetVector<Operation *, 16> members;
    auto isInput = [&](OpOperand &use) {
      Operation *op = use.get().getDefiningOp();
      const Group *owner = owners.lookup(op);
      return !op || (owner && owner != &group) ||
             getTiedOperand(use.getOwner()->getResult(0)) == &use;
    };
    for (const Root *root : group)
      members.insert(root->op);
    for (size_t i = 0; i < members.size(); ++i)
      for (OpOperand &use : members[i]->getOpOperands())
        if (!isInput(use))
          members.insert(use.get().getDefiningOp());

    SmallVector<Operation *> ops(members.begin(), members.end());
    llvm::sort(ops, [&](Operation *a, Operation *b) {
      return positions.at(a) < positions.at(b);
    });
    for (Operation *op : ops)
      for (OpOperand &use : op->getOpOperands())
        if (isInput(use))
          inputs.insert(use.get());
    return ops;
  }

  FusionOp outline(const Group &group) {
    llvm::SmallSetVector<Value, 8> inputs;
    SmallVector<Operation *> ops = collect(group, inputs);
    SmallVector<Value> outputs;
    for (Operation *op : ops)
      if (stored.contains(op->getResult(0)))
        outputs.push_back(op->getResult(0));

    FusionOp fusion = copyIntoFusion(OpBuilder::atBlockEnd(&body), ops,
                                     inputs.getArrayRef(), outputs);
    for (auto [output, result] : llvm::zip_equal(outputs, fusion.getResults()))
      replacements.emplace_back(output, result);
    return fusion;
  }

  Block &body;
  ArrayRef<Group> groups;
  std::vector<Operation *> original;
  DenseMap<Operation *, size_t> positions;
  DenseMap<Operation *, const Group *> owners;
  /// What some group reads of another.
  DenseSet<Value> stored;
  SmallVector<std::pair<Value, Value>> replacements;
};

} // namespace

static void groupIntoKernels(Block &body, Target target) {
  separateBuffers(body);
  std::vector<Root> roots = findRoots(body, target);
  SmallVector<FusionOp> kernels = Outliner(body, groupRoots(roots)).run();
  // A launch on the CPU costs next to nothing.
  if (target == Target::Cuda)
    runSideBySide(kernels);
}

static void fuseBlock(Block &body, Target target) {
  for (LoopOp loop : body.getOps<LoopOp>())
    fuseBlock(*loop.getBody(), target);
  legalize(body, target);
  groupIntoKernels(body, target);
}

void oslo::fuseFunction(func::FuncOp function, Target target) {
  fuseBlock(function.front(), target);
}

void oslo::fuseAgain(func::FuncOp function, Target target) {
  groupIntoKernels(function.front(), target);
}
