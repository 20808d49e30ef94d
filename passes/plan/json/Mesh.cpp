//===- Mesh.cpp - The mesh on the cluster, for reports --------------------===//

#include "passes/plan/json/Mesh.h"

#include "passes/plan/cost/Topology.h"

#include "llvm/ADT/SmallVectorExtras.h"

using namespace oslo;
using llvm::json::Array;
using llvm::json::Object;

Array oslo::describeAxes(AxisSet axes) {
  return Array(llvm::map_to_vector(listAxes(axes), stringifyAxis));
}

Object oslo::describeMesh(const Cluster &cluster, MeshAttr mesh,
                          AxisOrder order) {
  Topology topology(cluster, mesh, order);
  int64_t ranks = mesh.getSize(axisBit(Axis::Pipeline) | kStageAxes);
  int64_t stride = ranks;
  Array axes;
  for (Axis axis : order.getActive(mesh)) {
    Spread spread = topology.getSpread(axisBit(axis));
    stride /= spread.ranks;
    axes.push_back(
        Object{{"name", stringifyAxis(axis)},
               {"size", spread.ranks},
               {"stride", stride},
               {"link", spread.crosses() ? "inter_node" : "intra_node"},
               {"together", spread.fewest}});
  }
  return Object{{"ranks", ranks},
                {"node_size", topology.getNodeSize()},
                {"axes", std::move(axes)}};
}
