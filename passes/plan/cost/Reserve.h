//===- Reserve.h - Device memory outside the arena --------------*- C++ -*-===//

#ifndef OSLO_PASSES_PLAN_COST_RESERVE_H
#define OSLO_PASSES_PLAN_COST_RESERVE_H

#include "passes/plan/cost/Topology.h"

namespace mlir {
class SymbolTableCollection;
} // namespace mlir

namespace oslo {

namespace exec {
class CollectiveOp;
class StageOp;
} // namespace exec

/// The ranks along `axes`; with `stages`, only at those coordinates of `pp`.
struct ReservedCommunicator {
  AxisSet axes = 0;
  llvm::SmallVector<int64_t, 2> stages;
  int64_t ranks = 0;
  /// The members that a rank sends to directly, which takes further buffers.
  int64_t peers = 0;
  /// If it only sums single numbers, the runtime gives it few channels.
  bool carriesTensors = false;
  int64_t bytes = 0;
};

struct DeviceReserve {
  int64_t context = 0;
  /// The one that cuBLASLt and cuDNN share.
  int64_t workspace = 0;
  /// That of all ranks comes first. CPU ranks have none.
  std::vector<ReservedCommunicator> communicators;
  /// Under `--for`, what that trainer holds beyond all else.
  int64_t headroom = 0;

  int64_t getBytes() const;
};

/// Gathers what the runtime makes for a rank: a communicator of all ranks, for
/// transfers and barriers, and one for each other set of ranks that the rank's
/// collectives run among.
class ReserveBuilder {
public:
  ReserveBuilder(const Cluster &cluster, MeshAttr mesh, AxisOrder order);

  void addCollective(Collective kind, AxisSet axes,
                     llvm::ArrayRef<int64_t> stages = {});
  /// An all-reduce of one number, such as the loss.
  void addScalarSum(AxisSet axes) { findOrAdd(axes, /*stages=*/{}); }
  /// Call it once, with the number of stages that the rank transfers to or
  /// from.
  void addTransfers(int64_t peers) { transferPeers = peers; }
  /// Adds all that `stage` and its routines do.
  void addStage(exec::StageOp stage, mlir::SymbolTableCollection &symbols);

  DeviceReserve build() const;

private:
  void addCollective(exec::CollectiveOp op);
  /// Null where none is needed.
  ReservedCommunicator *findOrAdd(AxisSet axes, llvm::ArrayRef<int64_t> stages);

  const Cluster &cluster;
  MeshAttr mesh;
  Topology topology;
  std::vector<ReservedCommunicator> communicators;
  int64_t transferPeers = 0;
};

/// No plan on `cluster` has a smaller reserve.
int64_t getLeastReserve(const Cluster &cluster);

} // namespace oslo

#endif // OSLO_PASSES_PLAN_COST_RESERVE_H
