//===- Draws.h - Seeded pipelines for the tests -----------------*- C++ -*-===//

#ifndef OSLO_TEST_UNIT_PIPELINE_DRAWS_H
#define OSLO_TEST_UNIT_PIPELINE_DRAWS_H

#include "passes/pipeline/Playback.h"

#include "llvm/Support/FormatVariadic.h"

#include <random>

namespace oslo {

class Draws {
public:
  int64_t below(int64_t limit) { return int64_t(random() % limit); }

  PipelineShape shape(int64_t maxMicrobatches) {
    auto schedule = Schedule(below(getMaxEnumValForSchedule() + 1));
    int64_t chunks = schedule == Schedule::V ? 2 : 1;
    if (schedule == Schedule::Interleaved)
      chunks += below(4);
    return {schedule, 1 + below(9), chunks, 1 + below(maxMicrobatches)};
  }

private:
  std::mt19937 random{1};
};

inline std::string describe(PipelineShape shape) {
  return llvm::formatv("{0} with {1} stages, {2} chunks and {3} micro-batches",
                       stringifySchedule(shape.schedule), shape.stages,
                       shape.chunks, shape.microbatches);
}

/// The time of the whole table, if each step starts as soon as it can.
inline double playAll(PipelineShape shape, llvm::ArrayRef<PartSeconds> parts) {
  Playback playback(shape, makeTable(shape));
  std::vector<double> clocks(shape.stages), ends;
  for (auto [task, stage, part, after] : playback.getSteps()) {
    double &clock = clocks[stage];
    if (after != Playback::kNone) {
      int64_t cut = task.work == Work::Forward ? part - 1 : part;
      clock = std::max(clock, ends[after] + parts[cut].transfer);
    }
    clock += parts[part].get(task.work);
    ends.push_back(clock);
  }
  return *llvm::max_element(clocks);
}

/// The most that a stage holds, given the bytes of a micro-batch in each chunk.
inline int64_t getMostHeld(llvm::ArrayRef<Task> tasks,
                           llvm::ArrayRef<int64_t> inFlight,
                           llvm::ArrayRef<int64_t> deferred) {
  int64_t held = 0;
  int64_t most = 0;
  for (Task task : tasks) {
    if (task.work == Work::WeightGrads)
      held -= deferred[task.chunk];
    else
      held += (task.work == Work::Forward ? 1 : -1) * inFlight[task.chunk];
    if (task.work == Work::InputGrads)
      held += deferred[task.chunk];
    most = std::max(most, held);
  }
  return most;
}

} // namespace oslo

#endif // OSLO_TEST_UNIT_PIPELINE_DRAWS_H
