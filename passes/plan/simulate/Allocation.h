//===- Allocation.h - A plan compiled, measured and simulated ---*- C++ -*-===//

#ifndef OSLO_PASSES_PLAN_SIMULATE_ALLOCATION_H
#define OSLO_PASSES_PLAN_SIMULATE_ALLOCATION_H

#include "dialects/exec/ExecOps.h"
#include "passes/plan/cost/Reserve.h"
#include "passes/plan/problem/Plan.h"
#include "passes/plan/simulate/Simulation.h"

namespace oslo {

/// What a stage holds at its fullest.
struct StageMemory {
  /// The arena. Gaps that the packing leaves count as activations.
  int64_t parameters = 0, gradients = 0, optimizer = 0, activations = 0;
  DeviceReserve reserve;
  int64_t host = 0;

  int64_t getPeak() const {
    return parameters + gradients + optimizer + activations +
           reserve.getBytes();
  }
  Space getSpace() const { return {getPeak(), host}; }
};

/// Adds `plan` to `module`, which is the problem's step or a copy of it.
void attachPlan(mlir::ModuleOp module, const Problem &problem,
                const Plan &plan);

/// The allocated program of a plan. Copies share it.
class CompiledPlan {
public:
  CompiledPlan() = default;
  explicit CompiledPlan(mlir::OwningOpRef<mlir::ModuleOp> module);

  exec::ProgramOp getProgram() const;

private:
  std::shared_ptr<mlir::OwningOpRef<mlir::ModuleOp>> module;
};

struct Allocation {
  std::vector<StageMemory> memory;
  Simulation simulation;
  CompiledPlan compiled;
};

/// Compiles a copy of the step under `plan` as far as its allocation, so these
/// figures are the planned binary's, its memory to the byte.
mlir::FailureOr<Allocation> allocatePlan(const Problem &problem,
                                         const Plan &plan);

} // namespace oslo

#endif // OSLO_PASSES_PLAN_SIMULATE_ALLOCATION_H
