//===- Estimate.h - The time and memory of a whole plan ---------*- C++ -*-===//

#ifndef OSLO_PASSES_PLAN_COST_ESTIMATE_H
#define OSLO_PASSES_PLAN_COST_ESTIMATE_H

#include "passes/plan/cost/Measurements.h"
#include "passes/plan/cost/PartLoads.h"

namespace oslo {

struct Estimate {
  /// As the slowest stage spends it.
  StepTime time;
  std::vector<Space> stages;
  /// By stage: of the time of the model's kernels, what they run again.
  std::vector<double> recomputedShares;
  /// By stage, what its bytes have for another trainer.
  std::vector<Headroom> headroom = {};
};

/// For the plans of one layout.
class Estimator {
public:
  /// `measurements` must have a model for `layout`.
  Estimator(Measurements &measurements, const Layout &layout);

  Estimate estimate(llvm::ArrayRef<PlacementAttr> placements);

  /// What a stage holds whatever its calls choose: inputs, the edges at the
  /// ends of its chunks, and the reserve.
  int64_t getFixedBytes(llvm::ArrayRef<Span> chunks) const;
  llvm::ArrayRef<Holding> getPeaks(int64_t stage) {
    return measurements.getPipeline(shape).getPeaks(stage);
  }

  const Problem &problem;
  const Layout &layout;
  const PipelineShape shape;
  const Measurements::Model &model;
  CallCosts costs;

private:
  struct StageSum {
    StepTime perMicrobatch, update;
    Space bytes;
    Headroom headroom;
  };

  StageSum sumStage(int64_t stage, const Cuts &cuts,
                    llvm::ArrayRef<PlacementAttr> placements,
                    llvm::MutableArrayRef<PartLoad> parts);
  void addTransfers(const Cuts &cuts,
                    llvm::MutableArrayRef<PartLoad> parts) const;
  double sumScalars(AxisSet axes) const;

  Measurements &measurements;
  Hardware hardware;
  /// Of a stage, and of one that shares a weight with another.
  int64_t reserve, tiedReserve;
  /// Of both.
  int64_t fixedHeadroom = 0;
};

} // namespace oslo

#endif // OSLO_PASSES_PLAN_COST_ESTIMATE_H
