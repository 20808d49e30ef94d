//===- Problem.h - What the planner is given --------------------*- C++ -*-===//

#ifndef OSLO_PASSES_PLAN_PROBLEM_PROBLEM_H
#define OSLO_PASSES_PLAN_PROBLEM_PROBLEM_H

#include "passes/partition/Sharding.h"
#include "passes/plan/cluster/Cluster.h"
#include "passes/plan/problem/Pins.h"
#include "passes/plan/problem/Space.h"

namespace oslo {

class Trainer;

struct Request {
  Cluster cluster;
  /// The bytes that each device may use.
  int64_t budget = 0;
  Pins pins;
  Optimizer optimizer = {};
  /// The host memory that each rank may use, if not all its share.
  std::optional<int64_t> hostBudget = std::nullopt;
  /// Whether micro-batches may cut across an op that couples samples.
  bool allowsGhostBatches = false;
  /// Null if the plan is for Oslo's own runtime.
  std::shared_ptr<const Trainer> trainer = nullptr;

  Space getLimits() const {
    return {budget, hostBudget.value_or(cluster.hostMemoryBytes)};
  }
};

/// A request, and a private copy of the model's step to try plans on.
class Problem {
public:
  Problem(mlir::ModuleOp step, Request request);

  /// The module as it was given.
  mlir::ModuleOp getStep() const { return step; }
  ModelOp getModel() const { return model; }
  mlir::MLIRContext *getContext() const { return step->getContext(); }

  const Request request;

private:
  mlir::ModuleOp step;
  mlir::OwningOpRef<mlir::ModuleOp> copy;
  ModelOp model;

public:
  const DimClasses classes;
  const llvm::SmallVector<CallOp> calls;
  /// The first call of each segment, and for each call its index in those.
  const llvm::SmallVector<CallOp> segments;
  llvm::SmallVector<size_t> segmentOfCall;
  /// The calls at which a part may begin, and then the number of calls.
  std::vector<size_t> cutPlaces;

  int64_t batch = 0;
  int64_t parameters = 0;
  /// The narrowest type that a parameter is computed in.
  mlir::Type computeType;
  /// Of the products of one step, with nothing recomputed.
  double flops = 0;
  /// Whether the model has fused attention.
  bool attends = false;
};

} // namespace oslo

#endif // OSLO_PASSES_PLAN_PROBLEM_PROBLEM_H
