//===- Pipeline.h - The passes, in order ------------------------*- C++ -*-===//
//
// A compilation is `addStepPasses`, `createPlanPass`, `addProgramPasses` and
// `createEmitPass`.
//
//===----------------------------------------------------------------------===//

#ifndef OSLO_PASSES_DRIVER_PIPELINE_H
#define OSLO_PASSES_DRIVER_PIPELINE_H

#include "dialects/exec/ExecOps.h"
#include "passes/Passes.h"
#include "passes/experts/Passes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Pass/PassManager.h"

namespace oslo {

/// All the dialects that any form holds.
inline void registerDialects(mlir::DialectRegistry &registry) {
  registry.insert<OsloDialect, exec::ExecDialect, mlir::func::FuncDialect>();
}

/// From a model to its step, and `withForwardOnly`, to its followers too.
inline void addStepPasses(mlir::OpPassManager &passes,
                          bool withForwardOnly = false, bool forGpus = false) {
  if (forGpus)
    passes.addPass(createChannelsLastPass());
  passes.addPass(createLogRoutingPass());
  passes.addPass(createStackWeightsPass());
  passes.addPass(createSegmentPass({withForwardOnly}));
  passes.addPass(createAutodiffPass());
}

/// From a planned step to an allocated program.
inline void addAllocationPasses(mlir::OpPassManager &passes) {
  passes.addPass(createPartitionPass());
  passes.addPass(createEpiloguesPass());
  passes.addPass(createSplitPass());
  passes.addPass(createFusePass());
  passes.addPass(createSchedulePass());
  passes.addPass(createJoinKernelsPass());
  passes.addPass(createAllocatePass());
}

/// From a planned step to a checked program.
inline void addProgramPasses(mlir::OpPassManager &passes) {
  addAllocationPasses(passes);
  passes.addPass(createCheckPass());
}

} // namespace oslo

#endif // OSLO_PASSES_DRIVER_PIPELINE_H
