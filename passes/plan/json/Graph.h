//===- Graph.h - The model's graph, for reports -----------------*- C++ -*-===//

#ifndef OSLO_PASSES_PLAN_JSON_GRAPH_H
#define OSLO_PASSES_PLAN_JSON_GRAPH_H

#include "passes/plan/problem/Plan.h"

namespace oslo {

/// Adds `graph`, the model as `plan` cuts and shards it, and `ir`, the text
/// that its nodes refer to.
void describeGraph(const Problem &problem, const Plan &plan,
                   llvm::json::Object &detail);

} // namespace oslo

#endif // OSLO_PASSES_PLAN_JSON_GRAPH_H
