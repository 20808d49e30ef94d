//===- Plan.h - What the planner decides ------------------------*- C++ -*-===//

#ifndef OSLO_PASSES_PLAN_PLAN_H
#define OSLO_PASSES_PLAN_PLAN_H

#include "passes/plan/Problem.h"

namespace oslo {

/// All that a plan says of the whole model.
struct Layout {
  MeshAttr mesh;
  llvm::SmallVector<ParameterDimAttr> splits;
  bool sequenceParallel = false;
  Schedule schedule = Schedule::OneFOneB;

  /// The pins that select it, as in "dp=2,tp=4,sp=1,pp=1,microbatch=8".
  std::string getPins() const;
};

struct Plan {
  Layout layout;
  /// One for each call.
  std::vector<PlacementAttr> placements;
};

/// Adds `plan` to `module`, which is the problem's step or a copy of it.
void attachPlan(mlir::ModuleOp module, const Problem &problem,
                const Plan &plan);

struct StageMemory {
  int64_t parameters = 0, gradients = 0, optimizer = 0, activations = 0;
  /// Outside the arena: the CUDA context, workspaces and communicators.
  int64_t reserve = 0;
  int64_t host = 0;

  int64_t getPeak() const {
    return parameters + gradients + optimizer + activations + reserve;
  }
};

/// Compiles a copy of the step under `plan` as far as its allocation, so these
/// figures are the planned binary's, to the byte.
mlir::FailureOr<std::vector<StageMemory>> allocatePlan(const Problem &problem,
                                                       const Plan &plan);

int64_t getPeak(llvm::ArrayRef<StageMemory> stages);

/// For a rank that takes part in `groups` distinct groups of collectives.
int64_t getReserve(const Cluster &cluster, int64_t groups);

} // namespace oslo

#endif // OSLO_PASSES_PLAN_PLAN_H
