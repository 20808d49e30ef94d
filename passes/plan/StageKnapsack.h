//===- StageKnapsack.h - The fastest options that fit a stage ---*- C++ -*-===//

#ifndef OSLO_PASSES_PLAN_STAGEKNAPSACK_H
#define OSLO_PASSES_PLAN_STAGEKNAPSACK_H

#include "passes/plan/Estimate.h"

namespace oslo {

/// A stage's memory is the sum of what its calls keep plus the largest
/// transient. For each cap on the transient, the sum is a knapsack, which is
/// filled greedily: the cheapest seconds for each byte saved come first.
class StageKnapsack {
public:
  StageKnapsack(const Estimator &estimator, Menu menu);

  /// The seconds of one micro-batch, or nothing if no options fit.
  std::optional<double> getSeconds(StageSpan span, int64_t budget) const;

  /// Appends the placements that give those seconds.
  void place(StageSpan span, int64_t budget,
             std::vector<PlacementAttr> &placements) const;

private:
  /// Moves calls of a segment to the next leaner option.
  struct Step {
    size_t segment;
    const Option *to;
    double seconds;
    int64_t bytes;
  };

  struct Ladder {
    int64_t cap = 0;
    /// Each segment's fastest option under the cap, if it has any.
    llvm::SmallVector<const Option *> start;
    std::vector<Step> steps;
  };

  /// All of the first `steps`, and the one after them for `calls` calls.
  struct Solution {
    const Ladder *ladder = nullptr;
    size_t steps = 0;
    int64_t calls = 0;
    double seconds = 0;
  };

  Ladder buildLadder(int64_t cap) const;
  std::optional<Solution> climb(const Ladder &ladder, StageSpan span,
                                int64_t allowed) const;
  std::optional<Solution> solve(StageSpan span, int64_t budget) const;
  int64_t countCalls(size_t segment, StageSpan span) const {
    return callsBefore[segment][span.end] - callsBefore[segment][span.begin];
  }

  const Estimator &estimator;
  Menu menu;
  std::vector<Ladder> ladders;
  std::vector<std::vector<int64_t>> callsBefore;
};

} // namespace oslo

#endif // OSLO_PASSES_PLAN_STAGEKNAPSACK_H
