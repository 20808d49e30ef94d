//===- Reserve.cpp - Device memory outside the arena ----------------------===//

#include "passes/plan/cost/Reserve.h"

#include "dialects/exec/ExecOps.h"
#include "runtime/program/Program.h"

using namespace mlir;
using namespace oslo;

int64_t DeviceReserve::getBytes() const {
  int64_t bytes = context + workspace + headroom;
  for (const ReservedCommunicator &communicator : communicators)
    bytes += communicator.bytes;
  return bytes;
}

ReserveBuilder::ReserveBuilder(const Cluster &cluster, MeshAttr mesh,
                               AxisOrder order)
    : cluster(cluster), mesh(mesh), topology(cluster, mesh, order) {
  addScalarSum(axisBit(Axis::Pipeline) | kStageAxes);
}

ReservedCommunicator *ReserveBuilder::findOrAdd(AxisSet axes,
                                                ArrayRef<int64_t> stages) {
  // Groups of the same ranks share a communicator, however they are written.
  if (stages.size() == 1)
    axes &= ~axisBit(Axis::Pipeline);
  axes = topology.getActive(axes);
  if (!(axes & axisBit(Axis::Pipeline)) || std::ssize(stages) == mesh.getPp())
    stages = {};
  if (!axes || cluster.target == Target::Cpu)
    return nullptr;
  auto known = llvm::find_if(communicators, [&](const auto &one) {
    return one.axes == axes && llvm::equal(one.stages, stages);
  });
  if (known == communicators.end())
    known =
        communicators.insert(known, {axes, llvm::to_vector<2>(stages),
                                     topology.getSpread(axes, stages).ranks});
  return &*known;
}

void ReserveBuilder::addCollective(Collective kind, AxisSet axes,
                                   ArrayRef<int64_t> stages) {
  ReservedCommunicator *known = findOrAdd(axes, stages);
  if (!known)
    return;
  known->carriesTensors = true;
  constexpr int64_t kNeighbours = 2;
  if (kind == Collective::AllToAll)
    known->peers = known->ranks - 1;
  if (kind == Collective::Permute)
    known->peers =
        std::max(known->peers, std::min(kNeighbours, known->ranks - 1));
}

void ReserveBuilder::addCollective(exec::CollectiveOp op) {
  AxisSet axes = op.getAxes().getValue();
  ArrayRef<int64_t> stages = op.getStages().value_or(ArrayRef<int64_t>());
  if (op.getKind() == Collective::AllReduce &&
      op.getBlocks() * op.getCount() == 1)
    findOrAdd(axes, stages);
  else
    addCollective(op.getKind(), axes, stages);
}

void ReserveBuilder::addStage(exec::StageOp stage,
                              SymbolTableCollection &symbols) {
  DenseSet<int64_t> peers;
  SetVector<Operation *> scopes;
  scopes.insert(stage);
  for (size_t visited = 0; visited < scopes.size();) {
    for (Operation &op : scopes[visited++]->getRegion(0).front()) {
      if (auto call = dyn_cast<exec::CallOp>(op))
        scopes.insert(
            symbols.lookupNearestSymbolFrom(call, call.getCalleeAttr()));
      if (auto collective = dyn_cast<exec::CollectiveOp>(op))
        addCollective(collective);
      if (auto transfer = dyn_cast<exec::TransferOp>(op)) {
        peers.insert_range(transfer.getSendStages());
        peers.insert_range(transfer.getReceiveStages());
      }
    }
  }
  addTransfers(peers.size());
}

/// NCCL's memory is buffers for each channel and connection. `rings` is what
/// its rings and trees take; see docs/memory.md for the shares of that below.
static int64_t getPeerBytes(int64_t rings, Spread spread, int64_t peers) {
  // Within one node, each peer gets all 32 channels.
  int64_t onAllChannels = rings / 3 * 2;
  if (peers == 0 || !spread.crosses())
    return peers * onAllChannels;
  // Otherwise it gets 2, and the peers in other nodes share one pool.
  return std::min(peers, spread.most - 1) * (onAllChannels / 16) + rings / 5;
}

/// The buffers of 2 channels, a twelfth of NVLink's, and room for bookkeeping.
static int64_t getScalarBytes(const Cluster &cluster) {
  return std::min(cluster.communicatorBytes, int64_t{96} << 20);
}

DeviceReserve ReserveBuilder::build() const {
  int64_t workspace =
      std::min<int64_t>(cluster.contextBytes, program::kCudaWorkspaceBytes);
  DeviceReserve reserve{cluster.contextBytes - workspace, workspace,
                        communicators};
  if (!communicators.empty()) {
    reserve.communicators.front().peers += transferPeers;
    reserve.communicators.front().carriesTensors |= mesh.getPp() > 1;
  }
  for (ReservedCommunicator &one : reserve.communicators)
    one.bytes = one.carriesTensors
                    ? cluster.communicatorBytes +
                          getPeerBytes(cluster.communicatorBytes,
                                       topology.getSpread(one.axes, one.stages),
                                       one.peers)
                    : getScalarBytes(cluster);
  return reserve;
}

int64_t oslo::getLeastReserve(const Cluster &cluster) {
  bool connects = cluster.devices > 1 && cluster.target != Target::Cpu;
  return cluster.contextBytes + (connects ? getScalarBytes(cluster) : 0);
}
