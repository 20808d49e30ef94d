//===- Roofline.cpp - How long work takes ---------------------------------===//

#include "passes/plan/Roofline.h"

using namespace oslo;

/// The share of a nominal peak that tuned libraries reach on large problems.
constexpr double kAttainable = 0.75;

Roofline::Roofline(const Problem &problem, MeshAttr mesh)
    : peakFlops(problem.computeType.isF32()
                    ? problem.request.cluster.productFlopsF32
                    : problem.request.cluster.productFlops16),
      cluster(problem.request.cluster), mesh(mesh) {}

double Roofline::getKernelTime(OpCost cost) const {
  double arithmetic =
      cost.productFlops / peakFlops + cost.scalarFlops / cluster.scalarFlops;
  return cluster.launchLatency +
         std::max(arithmetic, cost.bytes / cluster.memoryBandwidth) /
             kAttainable;
}

double Roofline::getOpTime(CostedOp op) const {
  OpCost cost = op.getCost();
  if (isProduct(op) &&
      getTensorType(op->getOperand(0)).getElementType().isF32())
    cost.productFlops *= peakFlops / cluster.productFlopsF32;
  return getKernelTime(cost);
}

/// A group stays in one node if the block of ranks that it spans tiles the
/// node.
const Link &Roofline::getLink(AxisSet axes) const {
  AxisSet major = axes & -axes;
  int64_t span = mesh.getSize(~(major - 1) & ~axisBit(Axis::Microbatch));
  bool isLocal = cluster.devices <= cluster.devicesPerNode ||
                 cluster.devicesPerNode % span == 0;
  return isLocal ? cluster.intraNode : cluster.interNode;
}

double Roofline::getCollectiveTime(Collective kind, AxisSet axes,
                                   double bytes) const {
  auto ranks = double(mesh.getSize(axes));
  if (ranks == 1)
    return 0;
  const Link &link = getLink(axes);
  if (kind == Collective::Permute)
    return link.latency + bytes / (link.bandwidth * kAttainable);
  double rounds = kind == Collective::AllReduce ? 2 : 1;
  return rounds *
         (link.latency * std::log2(ranks) +
          bytes * (ranks - 1) / ranks / (link.bandwidth * kAttainable));
}

double Roofline::getTransferTime(double bytes) const {
  const Link &link = getLink(axisBit(Axis::Pipeline));
  return link.latency + bytes / (link.bandwidth * kAttainable);
}

double Roofline::getHostCopyTime(double bytes) const {
  return cluster.hostLink.latency +
         bytes / (cluster.hostLink.bandwidth * kAttainable);
}

ExchangeRates Roofline::getExchangeRates() const {
  AxisSet withinCalls =
      mesh.getActive(kStageAxes & ~axisBit(Axis::Data)) | axisBit(Axis::Tensor);
  return {peakFlops / cluster.memoryBandwidth,
          cluster.memoryBandwidth / getLink(withinCalls).bandwidth};
}
