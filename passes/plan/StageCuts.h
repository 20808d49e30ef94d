//===- StageCuts.h - Where the pipeline's stages begin ----------*- C++ -*-===//

#ifndef OSLO_PASSES_PLAN_STAGECUTS_H
#define OSLO_PASSES_PLAN_STAGECUTS_H

#include "passes/plan/StageKnapsack.h"

namespace oslo {

/// Balanced stages, each within `budget` with its own number of micro-batches
/// in flight. Empty if there are none.
std::vector<PlacementAttr> cutStages(const Estimator &estimator,
                                     const StageKnapsack &knapsack,
                                     int64_t budget);

/// The least budget for which `cutStages` finds stages.
int64_t findLeastBudget(const Estimator &estimator,
                        const StageKnapsack &knapsack);

/// More than any plan needs.
inline constexpr int64_t kNoBudget = int64_t{1} << 60;

} // namespace oslo

#endif // OSLO_PASSES_PLAN_STAGECUTS_H
