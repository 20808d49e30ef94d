//===- Playback.cpp - The tasks of a table in one order -------------------===//

#include "passes/pipeline/Playback.h"

using namespace oslo;

double PartSeconds::get(Work work) const {
  switch (work) {
  case Work::Forward:
    return forward;
  case Work::Backward:
    return inputGrads + weightGrads;
  case Work::InputGrads:
    return inputGrads;
  case Work::WeightGrads:
    return weightGrads;
  }
  llvm_unreachable("unknown work");
}

Playback::Playback(PipelineShape shape, const Table &table) {
  // The steps so far of each part, by micro-batch.
  std::vector<std::vector<size_t>> forwards(shape.getNumParts());
  std::vector<std::vector<size_t>> backwards(shape.getNumParts());
  auto tryToAdd = [&](int64_t stage, Task task) {
    Step step{task, stage, shape.getPart(stage, task.chunk)};
    if (task.work != Work::WeightGrads) {
      bool isForward = task.work == Work::Forward;
      auto &done = isForward ? forwards : backwards;
      int64_t source = step.part + (isForward ? -1 : 1);
      if (source >= 0 && source < shape.getNumParts() &&
          shape.getStage(source) != stage) {
        if (std::ssize(done[source]) <= task.microbatch)
          return false;
        step.after = done[source][task.microbatch];
      }
      done[step.part].push_back(steps.size());
    }
    steps.push_back(step);
    return true;
  };

  std::vector<llvm::ArrayRef<Task>> rest(table.begin(), table.end());
  for (size_t before = kNone; before != steps.size();) {
    before = steps.size();
    for (auto [stage, tasks] : llvm::enumerate(rest))
      while (!tasks.empty() && tryToAdd(int64_t(stage), tasks.front()))
        tasks = tasks.drop_front();
  }
}
