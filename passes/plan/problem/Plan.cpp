//===- Plan.cpp - What the planner decides --------------------------------===//

#include "passes/plan/problem/Plan.h"

#include "dialects/oslo/Segment.h"
#include "passes/plan/problem/LayoutPins.h"

using namespace mlir;
using namespace oslo;

bool Layout::hasSameRanks(const Layout &other) const {
  auto getRoles = [](const Layout &layout) {
    AxisSizes sizes = layout.mesh.getSizes();
    sizes[Axis::Microbatch] = 0;
    return std::tuple(sizes, layout.sequenceParallel, layout.contextMode,
                      layout.order);
  };
  return getRoles(*this) == getRoles(other);
}

std::string Layout::getPins() const {
  return spellLayoutPins(recordLayout(*this), /*plan=*/{});
}

bool Plan::isSamePart(size_t call, size_t other) const {
  return placements[call].getStage() == placements[other].getStage() &&
         placements[call].getChunk() == placements[other].getChunk();
}

bool Plan::isReplayed(size_t call) const {
  return placements[call].getReplay() && call + 1 < placements.size() &&
         isSamePart(call, call + 1);
}

bool oslo::isRemade(const Problem &problem, const Plan &plan, size_t call,
                    BlockArgument input) {
  Value edge = CallOp(problem.calls[call]).getOperand(input.getArgNumber());
  while (call-- > 0 && plan.isReplayed(call))
    if (problem.calls[call] == edge.getDefiningOp())
      return true;
  return false;
}

Cuts oslo::findCuts(PipelineShape shape, ArrayRef<PlacementAttr> placements) {
  Cuts cuts(shape.getNumParts() + 1);
  for (auto [call, placement] : llvm::enumerate(placements))
    cuts[shape.getPart(placement.getStage(), placement.getChunk()) + 1] =
        call + 1;
  return cuts;
}
