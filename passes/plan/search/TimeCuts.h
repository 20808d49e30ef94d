//===- TimeCuts.h - Cuts by the time of calls alone -------------*- C++ -*-===//

#ifndef OSLO_PASSES_PLAN_SEARCH_TIMECUTS_H
#define OSLO_PASSES_PLAN_SEARCH_TIMECUTS_H

#include "passes/plan/cost/Footprint.h"
#include "passes/plan/search/StageCuts.h"

namespace oslo {

/// Cuts a pipeline whose calls take known seconds. Cuts are empty where the
/// pinned ones allow none.
class TimeCutter : public StageCutter {
public:
  TimeCutter(PipelineShape shape, const Footprint &footprint,
             llvm::ArrayRef<double> callSeconds, llvm::ArrayRef<size_t> places,
             llvm::ArrayRef<size_t> pinned);

  double getSeconds(llvm::ArrayRef<Span> chunks) const;
  double getTotalSeconds() const { return secondsBefore.back(); }
  /// A step takes the slowest stage's time, and one micro-batch's way through a
  /// chunk of each other stage.
  double getWeightOfOthers() const {
    return 1 / double(shape.microbatches * shape.chunks);
  }

  /// With parts that are as equal as can be.
  Cuts cutEvenly() const;
  /// One or two that may be the fastest. Only playing them tells which.
  llvm::SmallVector<Cuts, 2> listCuts() const;

private:
  Cuts cutBySlowestPart() const;
  Cuts levelStages(Cuts cuts) const;

  const Footprint &footprint;
  /// By the position of a cut.
  std::vector<double> secondsBefore;
};

} // namespace oslo

#endif // OSLO_PASSES_PLAN_SEARCH_TIMECUTS_H
