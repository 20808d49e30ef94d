//===- MemoryWriter.h - What a plan holds, and when, as JSON ----*- C++ -*-===//

#ifndef OSLO_PASSES_PLAN_JSON_MEMORYWRITER_H
#define OSLO_PASSES_PLAN_JSON_MEMORYWRITER_H

#include "passes/plan/simulate/Candidate.h"

namespace oslo {

/// The "peak_tensors" of the plan JSON. `winner` must have been allocated.
llvm::json::Array describePeakTensors(const Candidate &winner);

/// Its "detail.memory". `played` is the winner's simulation with a timeline.
llvm::json::Object describeMemory(const Problem &problem,
                                  const Candidate &winner,
                                  const Simulation &played);

} // namespace oslo

#endif // OSLO_PASSES_PLAN_JSON_MEMORYWRITER_H
