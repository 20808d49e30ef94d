//===- Detail.h - What only a plan's pictures need --------------*- C++ -*-===//

#ifndef OSLO_PASSES_PLAN_JSON_DETAIL_H
#define OSLO_PASSES_PLAN_JSON_DETAIL_H

#include "passes/plan/simulate/Candidate.h"

namespace oslo {

/// The "detail" of the plan JSON. `winner` must have been allocated.
llvm::json::Object describeDetail(const Problem &problem,
                                  const Candidate &winner);

} // namespace oslo

#endif // OSLO_PASSES_PLAN_JSON_DETAIL_H
