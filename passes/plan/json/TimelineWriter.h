//===- TimelineWriter.h - Where a step's time goes, as JSON -----*- C++ -*-===//

#ifndef OSLO_PASSES_PLAN_JSON_TIMELINEWRITER_H
#define OSLO_PASSES_PLAN_JSON_TIMELINEWRITER_H

#include "passes/plan/problem/Plan.h"
#include "passes/plan/simulate/Simulation.h"

#include "llvm/Support/JSON.h"

namespace oslo {

/// By axes, and within those by kind.
llvm::json::Array describeTraffic(const StageSimulation &stage);

/// See docs/schema/timeline.schema.json.
llvm::json::Object describeTimeline(const Problem &problem, const Plan &plan,
                                    const Recording &timeline);

} // namespace oslo

#endif // OSLO_PASSES_PLAN_JSON_TIMELINEWRITER_H
