//===- Table.cpp - Pipeline schedules as data -----------------------------===//

#include "passes/pipeline/Table.h"

using namespace oslo;

int64_t oslo::getInFlight(Schedule schedule, int64_t stage, int64_t stages,
                          int64_t microbatches) {
  if (schedule == Schedule::GPipe)
    return microbatches;
  return std::min(stages - stage, microbatches);
}

// GPipe and 1F1B differ only in how far the forward pass may run ahead.
Table oslo::makeTable(Schedule schedule, int64_t stages, int64_t microbatches) {
  Table table(stages);
  for (int64_t stage = 0; stage < stages; ++stage) {
    int64_t lead = getInFlight(schedule, stage, stages, microbatches);
    int64_t started = 0;
    for (int64_t finished = 0; finished < microbatches; ++finished) {
      while (started < std::min(finished + lead, microbatches))
        table[stage].push_back({Direction::Forward, started++});
      table[stage].push_back({Direction::Backward, finished});
    }
  }
  return table;
}
