//===- Roofline.h - How long work takes -------------------------*- C++ -*-===//

#ifndef OSLO_PASSES_PLAN_ROOFLINE_H
#define OSLO_PASSES_PLAN_ROOFLINE_H

#include "passes/memory/Remat.h"
#include "passes/plan/Problem.h"

namespace oslo {

/// A kernel takes as long as its arithmetic or its memory traffic, whichever is
/// slower, and a collective as long as a ring does. All results are seconds.
class Roofline {
public:
  Roofline(const Problem &problem, MeshAttr mesh);

  double getKernelTime(OpCost cost) const;
  /// A product in f32, such as a transform's, is slower than the model's
  /// others.
  double getOpTime(CostedOp op) const;
  /// `bytes` is the size of the large side.
  double getCollectiveTime(Collective kind, AxisSet axes, double bytes) const;
  double getTransferTime(double bytes) const;
  double getHostCopyTime(double bytes) const;

  /// Whether traffic runs beside kernels. On CPU ranks, the cores that compute
  /// also copy.
  bool overlaps() const { return cluster.target != Target::Cpu; }

  ExchangeRates getExchangeRates() const;

  /// The device's peak for the model's compute type.
  double peakFlops;

private:
  const Link &getLink(AxisSet axes) const;

  const Cluster &cluster;
  MeshAttr mesh;
};

} // namespace oslo

#endif // OSLO_PASSES_PLAN_ROOFLINE_H
