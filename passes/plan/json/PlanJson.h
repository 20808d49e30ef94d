//===- PlanJson.h - A plan as a file ----------------------------*- C++ -*-===//

#ifndef OSLO_PASSES_PLAN_JSON_PLANJSON_H
#define OSLO_PASSES_PLAN_JSON_PLANJSON_H

#include "passes/memory/Policies.h"
#include "passes/plan/search/Search.h"

namespace oslo {

/// The winner's choices, and all the figures that reports show.
std::string writePlanJson(const Problem &problem, const Outcome &outcome,
                          llvm::ArrayRef<std::string> advice, bool withDetail);

struct StoredPlan {
  Request request;
  Plan plan;
  Policies policies;
  /// Whether `tp` was edited and the splits were not.
  bool hasStaleSplits = false;
};

/// Reads back the choices, which must be for `model`, and ignores the figures.
llvm::Expected<StoredPlan> readPlanJson(llvm::StringRef text, ModelOp model);

} // namespace oslo

#endif // OSLO_PASSES_PLAN_JSON_PLANJSON_H
