//===- Table.h - Pipeline schedules as data ---------------------*- C++ -*-===//

#ifndef OSLO_PASSES_PIPELINE_TABLE_H
#define OSLO_PASSES_PIPELINE_TABLE_H

#include "dialects/oslo/OsloAttrs.h"

#include <vector>

namespace oslo {

enum class Direction : uint8_t { Forward, Backward };

struct Task {
  Direction direction = Direction::Forward;
  int64_t microbatch = 0;
};

/// The tasks of each stage, in order.
using Table = std::vector<std::vector<Task>>;

Table makeTable(Schedule schedule, int64_t stages, int64_t microbatches);

/// The most micro-batches whose activations `stage` holds at once.
int64_t getInFlight(Schedule schedule, int64_t stage, int64_t stages,
                    int64_t microbatches);

} // namespace oslo

#endif // OSLO_PASSES_PIPELINE_TABLE_H
