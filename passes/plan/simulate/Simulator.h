//===- Simulator.h - A program's step, played in time -----------*- C++ -*-===//
//
// One rank stands for each stage, since the others do the same at the same
// time. The ranks advance in one order of events, and meet in transfers and in
// collectives over `pp`.
//
//===----------------------------------------------------------------------===//

#ifndef OSLO_PASSES_PLAN_SIMULATE_SIMULATOR_H
#define OSLO_PASSES_PLAN_SIMULATE_SIMULATOR_H

#include "dialects/exec/ExecOps.h"
#include "passes/plan/cluster/Cluster.h"
#include "passes/plan/simulate/Simulation.h"

namespace oslo {

/// Fails with a diagnostic if a stage never ends. A timeline changes no figure.
mlir::FailureOr<Simulation> simulate(exec::ProgramOp program,
                                     const Cluster &cluster,
                                     bool withTimeline = false);

} // namespace oslo

#endif // OSLO_PASSES_PLAN_SIMULATE_SIMULATOR_H
