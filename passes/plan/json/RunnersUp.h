//===- RunnersUp.h - The winner and its rivals as JSON ----------*- C++ -*-===//

#ifndef OSLO_PASSES_PLAN_JSON_RUNNERSUP_H
#define OSLO_PASSES_PLAN_JSON_RUNNERSUP_H

#include "passes/plan/search/Search.h"

#include "llvm/Support/JSON.h"

namespace oslo {

/// The seconds of each cause, by its key.
llvm::json::Object describeTime(const StepTime &time);

/// The fields that a plan shares with its runners-up: `layout`, `fits`,
/// `step_seconds`, `time`, `peak_bytes` and `host_bytes`.
llvm::json::Object describeCandidate(const Problem &problem,
                                     const Candidate &candidate);

/// Each with why it lost. `plan` has the model and the cluster.
llvm::json::Array describeRunnersUp(const Problem &problem,
                                    const Outcome &outcome,
                                    const llvm::json::Object &plan);

} // namespace oslo

#endif // OSLO_PASSES_PLAN_JSON_RUNNERSUP_H
