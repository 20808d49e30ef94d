//===- PlanPass.h - Adds a plan to a step -----------------------*- C++ -*-===//

#ifndef OSLO_PASSES_PLAN_PLANPASS_H
#define OSLO_PASSES_PLAN_PLANPASS_H

#include "passes/Passes.h"

namespace oslo {

/// A plan that no one will draw is written sooner without its `detail`.
std::unique_ptr<mlir::Pass> createPlanPass(PlanPassOptions options,
                                           bool withDetail);

} // namespace oslo

#endif // OSLO_PASSES_PLAN_PLANPASS_H
