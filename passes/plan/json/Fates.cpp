//===- Fates.cpp - How tensors reach the backward pass --------------------===//

#include "passes/plan/json/Fates.h"

using namespace mlir;
using namespace oslo;

Fates oslo::findFates(const Problem &problem, const Plan &plan, size_t call,
                      const RematProblem &remat, const OpSet &recomputed) {
  PlacementAttr placement = plan.placements[call];
  auto crossesParts = [&](BlockArgument input) {
    Value edge = CallOp(problem.calls[call]).getOperand(input.getArgNumber());
    size_t producer = llvm::find(problem.calls, edge.getDefiningOp<CallOp>()) -
                      problem.calls.begin();
    return !plan.isSamePart(producer, call);
  };
  auto getFate = [&](Value value, Policy policy) {
    bool swaps = policy == Policy::Swap ||
                 (policy != Policy::Keep && placement.getSwap());
    Fate waiting = swaps ? Fate::Swapped : Fate::Kept;
    bool isKept = remat.isKept(value, recomputed);
    if (auto input = dyn_cast<BlockArgument>(value)) {
      if (!isKept && !plan.isReplayed(call) && placement.getPieces() == 1)
        return Fate::Unneeded;
      // A call in pieces has no forward task to send what arrives to the host.
      if (placement.getPieces() > 1 && crossesParts(input))
        return Fate::Kept;
      return isRemade(problem, plan, call, input) ? Fate::Recomputed : waiting;
    }
    if (placement.getPieces() > 1)
      return Fate::InPieces;
    if (plan.isReplayed(call) || recomputed.contains(value.getDefiningOp()))
      return Fate::Recomputed;
    return isKept ? waiting : Fate::Unneeded;
  };

  Fates fates;
  for (const auto &[value, form] : remat.getActivations())
    fates[value] = getFate(value, form.policy);
  return fates;
}
