//===- Plan.h - What the planner decides ------------------------*- C++ -*-===//

#ifndef OSLO_PASSES_PLAN_PROBLEM_PLAN_H
#define OSLO_PASSES_PLAN_PROBLEM_PLAN_H

#include "passes/partition/Partitioning.h"
#include "passes/plan/problem/Problem.h"
#include "passes/plan/problem/Spans.h"

namespace oslo {

/// The `price` of a placement at which it gathers again, whatever the link.
inline constexpr int64_t kAboveAnyLinkCost = 1 << 12;

/// All that a plan says of the whole model.
struct Layout : Partitioning {
  Schedule schedule = Schedule::OneFOneB;
  int64_t chunks = 1, zero = 0;
  AxisOrder order = {};

  PipelineShape getShape() const {
    return {schedule, mesh.getPp(), chunks, mesh.getMb()};
  }
  /// Whether weight gradients are tasks of their own, which fill idle time.
  bool defersWeightGrads() const {
    return mesh.getPp() > 1 &&
           (schedule == Schedule::ZeroBubble || schedule == Schedule::V);
  }
  /// Whether the two give each rank the same role and place.
  bool hasSameRanks(const Layout &other) const;
  /// The pins that select it, as in "dp=2,tp=4,sp=1,pp=1,microbatch=8,zero=1".
  std::string getPins() const;
};

struct Plan {
  Layout layout;
  /// One for each call.
  std::vector<PlacementAttr> placements;

  bool isSamePart(size_t call, size_t other) const;
  /// The last call of a part is never replayed.
  bool isReplayed(size_t call) const;
};

/// Whether a replay leads from the producer of an input of `call` up to `call`.
bool isRemade(const Problem &problem, const Plan &plan, size_t call,
              mlir::BlockArgument input);

/// `placements` must fill the parts of `shape` in order.
Cuts findCuts(PipelineShape shape, llvm::ArrayRef<PlacementAttr> placements);

} // namespace oslo

#endif // OSLO_PASSES_PLAN_PROBLEM_PLAN_H
