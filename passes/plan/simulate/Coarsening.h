//===- Coarsening.h - A timeline cut down to size ---------------*- C++ -*-===//

#ifndef OSLO_PASSES_PLAN_SIMULATE_COARSENING_H
#define OSLO_PASSES_PLAN_SIMULATE_COARSENING_H

#include "passes/plan/simulate/Recording.h"

namespace oslo {

struct CoarseRecording {
  Recording recording;
  /// The share of the step, in its middle, that each stage has as one `Fold`.
  double folded = 0;
  /// Tasks of one routine have the same body if, for each cause, their times
  /// differ by at most this share of their length. Its `time` is their mean.
  double tolerance = 0;
};

/// Leaves out as little as it can to come to about `slices` slices. The times
/// by cause of a stage's parts still add up to the stage's.
CoarseRecording coarsen(const Recording &exact, size_t slices);

} // namespace oslo

#endif // OSLO_PASSES_PLAN_SIMULATE_COARSENING_H
