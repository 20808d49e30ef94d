//===- Playback.h - The tasks of a table in one order -----------*- C++ -*-===//

#ifndef OSLO_PASSES_PIPELINE_PLAYBACK_H
#define OSLO_PASSES_PIPELINE_PLAYBACK_H

#include "passes/pipeline/Table.h"

namespace oslo {

/// What one part takes for one micro-batch.
struct PartSeconds {
  double forward = 0, inputGrads = 0, weightGrads = 0;
  /// One way across the cut after the part. It delays the reader and occupies
  /// neither stage, and is ignored where the next part is on the same stage.
  double transfer = 0;

  double get(Work work) const;
};

/// The tasks of all stages in one order in which they can run. A forward pass
/// waits for the part before it, and input gradients for the part after.
class Playback {
public:
  static constexpr size_t kNone = ~size_t(0);

  struct Step {
    Task task;
    int64_t stage = 0, part = 0;
    /// The step on another stage that this one waits for.
    size_t after = kNone;
  };

  Playback(PipelineShape shape, const Table &table);

  llvm::ArrayRef<Step> getSteps() const { return steps; }

private:
  std::vector<Step> steps;
};

} // namespace oslo

#endif // OSLO_PASSES_PIPELINE_PLAYBACK_H
