//===- StageCuts.cpp - Where the pipeline's stages begin ------------------===//
//
// A stage's time and memory only grow with its calls. So the least time of the
// slowest stage can be bisected, filling the stages greedily for each guess,
// which costs the logarithm of the layers where a table would cost their
// square.
//
//===----------------------------------------------------------------------===//

#include "passes/plan/StageCuts.h"

using namespace mlir;
using namespace oslo;

namespace {
class StageCutter {
public:
  StageCutter(const Estimator &estimator, const StageKnapsack &knapsack,
              int64_t budget)
      : knapsack(knapsack), budget(budget),
        stages(estimator.layout.mesh.getPp()),
        microbatches(estimator.layout.mesh.getMb()),
        calls(estimator.problem.calls.size()) {}

  /// Empty if the calls do not fit into stages of at most `limit` seconds.
  SmallVector<StageSpan> fill(double limit) const;
  SmallVector<StageSpan> run() const;

private:
  double getSeconds(StageSpan span) const {
    if (span.begin >= span.end)
      return INFINITY;
    return knapsack.getSeconds(span, budget).value_or(INFINITY);
  }
  double getSlowest(ArrayRef<StageSpan> spans) const;
  bool evenOut(StageSpan &left, StageSpan &right, double slowest) const;

  const StageKnapsack &knapsack;
  int64_t budget, stages, microbatches;
  size_t calls;
};
} // namespace

SmallVector<StageSpan> StageCutter::fill(double limit) const {
  SmallVector<StageSpan> spans;
  size_t begin = 0;
  for (int64_t stage = 0; stage < stages; ++stage) {
    // Each later stage needs a call of its own.
    auto ends =
        llvm::seq_inclusive<size_t>(begin + 1, calls - (stages - 1 - stage));
    size_t taken =
        llvm::partition_point(ends,
                              [&](size_t end) {
                                return getSeconds({stage, begin, end}) < limit;
                              }) -
        ends.begin();
    if (taken == 0)
      return {};
    spans.push_back({stage, begin, begin + taken});
    begin += taken;
  }
  return begin == calls ? spans : SmallVector<StageSpan>();
}

double StageCutter::getSlowest(ArrayRef<StageSpan> spans) const {
  double slowest = 0;
  for (StageSpan span : spans)
    slowest = std::max(slowest, getSeconds(span));
  return slowest;
}

/// Greedy filling loads the early stages, which have the least memory to spare.
/// Hands a call to the next stage if that saves recomputation, or costs nothing
/// and brings the two closer.
bool StageCutter::evenOut(StageSpan &left, StageSpan &right,
                          double slowest) const {
  constexpr double kRounding = 1e-9;
  StageSpan shorter{left.stage, left.begin, left.end - 1};
  StageSpan longer{right.stage, right.begin - 1, right.end};
  double oldLeft = getSeconds(left);
  double oldRight = getSeconds(right);
  double newRight = getSeconds(longer);
  double loss = getSeconds(shorter) + newRight - oldLeft - oldRight +
                double(microbatches - 1) * std::max(newRight - slowest, 0.0);
  double noise = kRounding * slowest;
  if (!(loss < (newRight < oldLeft - noise ? noise : -noise)))
    return false;
  left = shorter;
  right = longer;
  return true;
}

SmallVector<StageSpan> StageCutter::run() const {
  constexpr double kPrecision = 1e-4;
  SmallVector<StageSpan> best = fill(INFINITY);
  if (best.size() < 2)
    return best;
  double low = 0;
  double high = getSlowest(best);
  while (high - low > kPrecision * high) {
    double middle = (low + high) / 2;
    SmallVector<StageSpan> spans = fill(middle);
    if (spans.empty()) {
      low = middle;
    } else {
      best = spans;
      high = getSlowest(best);
    }
  }

  for (bool moved = true; moved;) {
    moved = false;
    for (size_t stage = best.size() - 1; stage > 0; --stage)
      moved |= evenOut(best[stage - 1], best[stage], high);
  }
  return best;
}

std::vector<PlacementAttr> oslo::cutStages(const Estimator &estimator,
                                           const StageKnapsack &knapsack,
                                           int64_t budget) {
  std::vector<PlacementAttr> placements;
  for (StageSpan span : StageCutter(estimator, knapsack, budget).run())
    knapsack.place(span, budget, placements);
  return placements;
}

int64_t oslo::findLeastBudget(const Estimator &estimator,
                              const StageKnapsack &knapsack) {
  return *llvm::partition_point(
      llvm::seq_inclusive<int64_t>(0, kNoBudget), [&](int64_t budget) {
        return StageCutter(estimator, knapsack, budget).fill(INFINITY).empty();
      });
}
