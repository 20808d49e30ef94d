//===- Estimate.h - The time and memory of a whole plan ---------*- C++ -*-===//

#ifndef OSLO_PASSES_PLAN_ESTIMATE_H
#define OSLO_PASSES_PLAN_ESTIMATE_H

#include "passes/plan/Profile.h"

namespace oslo {

/// The calls [begin, end), as stage `stage`.
struct StageSpan {
  int64_t stage = 0;
  size_t begin = 0, end = 0;
};

/// The seconds of one step, as the slowest stage spends them.
struct StepTime {
  double compute = 0, recompute = 0, tensorParallel = 0, dataParallel = 0,
         pipeline = 0, swap = 0, update = 0;

  double getTotal() const {
    return compute + recompute + tensorParallel + dataParallel + pipeline +
           swap + update;
  }
};

struct Estimate {
  StepTime time;
  int64_t peakBytes = 0;
};

class Estimator {
public:
  Estimator(const Problem &problem, const Layout &layout, Profile &profile);

  Estimate estimate(llvm::ArrayRef<PlacementAttr> placements) const;

  /// What a stage holds whatever its calls keep: parameters and their state,
  /// inputs, the edges at its ends, and the reserve.
  int64_t getFixedBytes(StageSpan span) const;
  int64_t getInFlight(int64_t stage) const;

  const Problem &problem;
  const Layout &layout;

private:
  struct State {
    int64_t elements = 0, bytes = 0;
  };
  /// A parameter with several calls, which a stage holds only once.
  struct SharedParameter {
    State state;
    llvm::SmallVector<size_t> calls;
  };

  void addParameter(ParameterOp parameter,
                    const llvm::DenseMap<mlir::Operation *, size_t> &positions);
  State getState(StageSpan span) const;
  void addUpdateTime(StageSpan span, StepTime &time) const;

  Profile &profile;
  Roofline roofline;
  /// By the position of a cut: the state of the calls before it, and the bytes
  /// that cross it.
  std::vector<State> statesBefore;
  std::vector<int64_t> crossingBytes;
  llvm::SmallVector<SharedParameter> shared;
  int64_t commonBytes = 0;
};

} // namespace oslo

#endif // OSLO_PASSES_PLAN_ESTIMATE_H
