//===- Mesh.h - The mesh on the cluster, for reports ------------*- C++ -*-===//

#ifndef OSLO_PASSES_PLAN_JSON_MESH_H
#define OSLO_PASSES_PLAN_JSON_MESH_H

#include "passes/plan/cluster/Cluster.h"

#include "dialects/oslo/AxisOrder.h"

namespace oslo {

/// Where each axis lies on the devices, and which link it crosses.
llvm::json::Object describeMesh(const Cluster &cluster, MeshAttr mesh,
                                AxisOrder order);

/// The names of `axes`, major to minor.
llvm::json::Array describeAxes(AxisSet axes);

} // namespace oslo

#endif // OSLO_PASSES_PLAN_JSON_MESH_H
