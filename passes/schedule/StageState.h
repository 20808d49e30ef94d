//===- StageState.h - The buffers that outlive a task -----------*- C++ -*-===//

#ifndef OSLO_PASSES_SCHEDULE_STAGESTATE_H
#define OSLO_PASSES_SCHEDULE_STAGESTATE_H

#include "passes/schedule/Parts.h"
#include "passes/schedule/StateRules.h"

#include <list>

namespace oslo {

/// A part of one of a stage's buffers.
struct Extent {
  mlir::Value buffer;
  int64_t offset = 0, bytes = 0;
};

/// The state of all parameters that are stored alike, end to end in flat
/// buffers, so that one kernel updates them.
struct Pool {
  StateRules rules;
  AxisSet replicaAxes = 0;
  mlir::Type computeType;
  /// As stored on one rank.
  int64_t elements = 0;
  /// Of the call that has the most of these parameters.
  int64_t callElements = 0;
  /// `master` is `weights` if there is no copy. Frozen ones have no `sums`.
  mlir::Value weights, master, sums;
  llvm::SmallVector<mlir::Value> moments;
  /// The working copies that last for a step, if there are any. `sums` then
  /// overlaps the end of `wholeGrads`, so buckets must be reduced last first.
  mlir::Value wholeWeights, wholeGrads;
};

/// A range of a pool's stored elements.
struct PoolRange {
  /// Its part of any of the pool's buffers, whatever their element type.
  Extent in(mlir::Value flat) const {
    int64_t width = exec::getBufferBytes(flat) / pool->elements;
    return {flat, offset * width, elements * width};
  }

  const Pool *pool = nullptr;
  int64_t offset = 0, elements = 0;
};

/// Parameters whose gradients are summed over the same ranks.
struct Cohort : PoolRange {
  /// The stages that share a cohort must slice it alike. Sums on the device are
  /// sliced too, so that a norm has the same bits if they move to the host.
  int64_t getSliceElements() const {
    return pool->rules.getSliceElements(stages.size() > 1 ? callElements
                                                          : pool->callElements);
  }

  /// The stages that hold a copy; several for a tied weight.
  std::vector<int64_t> stages;
  /// The axes along which the sums are still partial once reduced over
  /// replicas, and those along which ranks store equal elements.
  AxisSet partialAxes = 0, replicatedAxes = 0;
  int64_t callElements = 0;
};

/// Parameters of one cohort that are gathered and reduced together. Under ZeRO
/// each rank stores an equal share of the bucket, not of each parameter.
struct Bucket : PoolRange {
  int64_t getWholeElements() const {
    return elements * pool->rules.getNumShares();
  }

  llvm::SmallVector<ParameterOp> parameters;
};

/// Where a parameter's shard lies in its whole bucket.
struct BucketMember {
  const Bucket *bucket = nullptr;
  int64_t first = 0, elements = 0;
};

/// The buffers of an `exec.table`, for whole buckets of trained parameters.
struct ParameterTable : PoolRange {
  /// Null if it covers a whole pool.
  const Cohort *cohort = nullptr;
  int64_t rowElements = 0, sliceElements = 0, entries = 0;
  /// With the entries of each.
  llvm::SmallVector<std::pair<const Bucket *, int64_t>> buckets = {};
  mlir::Value ends = {}, rates = {}, decays = {};
  llvm::SmallVector<mlir::Value> scalarState = {};
};

/// Allocates the parameters, inputs and metrics of one stage, and tells the
/// trainer where they are.
class StageState {
public:
  /// Allocates all that one step leaves to the next. The programs of `model`'s
  /// followers do so too, and thus find it at the same offsets.
  StageState(ExecBuilder &b, ModelOp model, PlanOp plan, const Parts &parts,
             int64_t stage);

  /// Adds the rest, for the model that runs: that one, or a follower.
  void bindBatch(ExecBuilder &b, ModelOp running, const Parts &parts,
                 int64_t stage);

  const BucketMember &getMember(ParameterOp parameter) const {
    return members.at(parameter);
  }
  Extent getInput(InputOp input, int64_t microbatch) const;

  MeshAttr mesh;
  /// In the same order on every stage, so that tied weights cannot deadlock.
  std::list<Pool> pools;
  std::list<Cohort> cohorts;
  std::list<Bucket> buckets;
  std::vector<ParameterTable> tables;
  /// Null in a forward-only program.
  mlir::Value loss, squaredGradNorm;
  /// By the index of each `loss` port.
  llvm::SmallVector<mlir::Value> totals;
  /// By the index of each `count` port of the loss.
  llvm::DenseMap<unsigned, mlir::Value> counts;

private:
  void layOut(ModelOp model, PlanOp plan, const Parts &parts, int64_t stage);
  void bind(ExecBuilder &b, ParameterOp parameter);
  void bind(ExecBuilder &b, InputOp input);

  llvm::DenseMap<mlir::Operation *, BucketMember> members;
  llvm::DenseMap<mlir::Operation *, Extent> inputs;
};

} // namespace oslo

#endif // OSLO_PASSES_SCHEDULE_STAGESTATE_H
