//===- GpuTimes.h - How long a GPU takes for a shape ------------*- C++ -*-===//
//
// All results are seconds, launches included, with the device otherwise idle.
//
//===----------------------------------------------------------------------===//

#ifndef OSLO_PASSES_PLAN_COST_GPUTIMES_H
#define OSLO_PASSES_PLAN_COST_GPUTIMES_H

#include "dialects/oslo/OsloOps.h"
#include "passes/plan/cluster/Cluster.h"
#include "passes/plan/cost/KernelShapes.h"

namespace oslo::gpu {

/// The FLOP/s that no product and no attention on such operands beats.
double getProductRate(const Cluster &cluster, int64_t operandBytes);

double timeProduct(const Cluster &cluster, const ProductShape &shape);
double timeConvolution(const Cluster &cluster, const ProductShape &shape,
                       bool channelsLast);
double timeAttention(const Cluster &cluster, const AttentionWork &work);
double timeGenerated(const Cluster &cluster, OpCost cost);

} // namespace oslo::gpu

#endif // OSLO_PASSES_PLAN_COST_GPUTIMES_H
