//===- TrainerRecord.h - Another trainer's part of a plan -------*- C++ -*-===//

#ifndef OSLO_PASSES_PLAN_JSON_TRAINERRECORD_H
#define OSLO_PASSES_PLAN_JSON_TRAINERRECORD_H

#include "passes/plan/simulate/Candidate.h"

namespace oslo {

/// Adds the key `trainer` to `plan`, if the request has one.
void recordTrainer(llvm::json::Object &plan, const Problem &problem,
                   const Candidate &winner);

} // namespace oslo

#endif // OSLO_PASSES_PLAN_JSON_TRAINERRECORD_H
