//===- StageCuts.h - Where the pipeline's parts begin -----------*- C++ -*-===//

#ifndef OSLO_PASSES_PLAN_SEARCH_STAGECUTS_H
#define OSLO_PASSES_PLAN_SEARCH_STAGECUTS_H

#include "passes/plan/problem/Spans.h"

namespace oslo {

/// Divides calls among the parts of a pipeline, at least one to each.
class StageCutter {
public:
  /// Grows with the span. Any result will do for a cost of `limit` or more.
  using PartCost =
      llvm::function_ref<double(int64_t part, Span span, double limit)>;
  using StageCost =
      llvm::function_ref<double(int64_t stage, llvm::ArrayRef<Span> chunks)>;

  /// Parts begin only at `places`, which end with the number of calls, and at
  /// all of `pinned`. Both ascend.
  StageCutter(PipelineShape shape, llvm::ArrayRef<size_t> places,
              llvm::ArrayRef<size_t> pinned)
      : shape(shape), calls(places.back()), places(places), pinned(pinned) {}

  /// Makes the dearest part as cheap as can be, knowing that it costs at least
  /// `low`. Empty if it cannot cost less than `high`.
  Cuts balance(PartCost cost, double low, double high) const;

  /// Moves all of `cuts` at once to where the parts cost the least in sum. The
  /// cost must be convex in a part's length.
  void minimizeSum(Cuts &cuts, llvm::function_ref<double(Span)> cost) const;

  /// Whether each part has a call and begins at a place, and one begins at each
  /// pinned call.
  bool allows(const Cuts &cuts) const;

  /// Moves cuts by single places while that lowers the dearest stage's cost
  /// plus `weightOfOthers` times the others', or else evens out the stages.
  void refine(Cuts &cuts, StageCost cost, double weightOfOthers) const;

protected:
  PipelineShape shape;
  size_t calls;

private:
  Cuts fill(PartCost cost, double limit) const;
  Cuts findCheapestNear(const Cuts &cuts,
                        llvm::function_ref<double(Span)> cost) const;

  /// The place that lies `steps` after `place`; beyond the last call if none.
  size_t move(size_t place, int64_t steps) const;

  llvm::ArrayRef<size_t> places, pinned;
};

} // namespace oslo

#endif // OSLO_PASSES_PLAN_SEARCH_STAGECUTS_H
