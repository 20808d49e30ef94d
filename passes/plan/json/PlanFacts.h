//===- PlanFacts.h - What a plan's JSON implies -----------------*- C++ -*-===//

#ifndef OSLO_PASSES_PLAN_JSON_PLANFACTS_H
#define OSLO_PASSES_PLAN_JSON_PLANFACTS_H

#include "passes/plan/text/JsonReader.h"

#include <algorithm>

namespace oslo {

/// Whether the plan was read from a file, so that no other was tried.
inline bool isStoredPlan(const JsonReader &plan) {
  return plan["candidates"].integer(1) == 0;
}

/// The first of the stages with the highest peak.
inline JsonReader findFullestStage(const JsonReader &plan) {
  std::vector<JsonReader> stages = plan["stages"].items();
  auto fullest = std::ranges::max_element(stages, {}, [](const auto &stage) {
    return stage["peak_bytes"].integer();
  });
  return fullest == stages.end() ? plan["stages"]["0"] : *fullest;
}

} // namespace oslo

#endif // OSLO_PASSES_PLAN_JSON_PLANFACTS_H
