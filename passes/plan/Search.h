//===- Search.h - The fastest plan that fits --------------------*- C++ -*-===//

#ifndef OSLO_PASSES_PLAN_SEARCH_H
#define OSLO_PASSES_PLAN_SEARCH_H

#include "passes/plan/Estimate.h"

namespace oslo {

struct Candidate {
  Plan plan;
  Estimate estimate;
  bool fits = false;
  /// Exact, and only there once the plan has been allocated.
  std::vector<StageMemory> memory;
};

struct Outcome {
  /// If none fits, the one that needs the least memory. It is allocated.
  Candidate winner;
  /// The best of each other mesh, best first.
  std::vector<Candidate> runnersUp;
  /// The layouts that the pins allow.
  int64_t layouts = 1;
  /// Of one call of each segment on one micro-batch.
  std::vector<llvm::SmallVector<CollectiveUse>> collectives;
};

/// Both report their failures as diagnostics. That nothing fits is no failure.
mlir::FailureOr<Outcome> searchPlans(const Problem &problem);
mlir::FailureOr<Outcome> assessPlan(const Problem &problem, const Plan &plan);

} // namespace oslo

#endif // OSLO_PASSES_PLAN_SEARCH_H
