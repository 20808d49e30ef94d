//===- Transfers.h - When stages send and receive ---------------*- C++ -*-===//

#ifndef OSLO_PASSES_PIPELINE_TRANSFERS_H
#define OSLO_PASSES_PIPELINE_TRANSFERS_H

#include "passes/pipeline/Table.h"

namespace oslo {

/// A tensor that goes from one stage to a later one.
struct StageEdge {
  int64_t from = 0, to = 0;
  bool hasGradient = true;
};

/// The value of an edge, or in the backward direction its gradient.
struct Message {
  size_t edge = 0;
  Task task;
  int64_t peer = 0;
};

/// Messages that a stage posts together, and waits for.
struct Exchange {
  std::vector<Message> sends, receives;
};

/// For each stage, the exchange before each of its tasks, and one after the
/// last. A value is sent as soon as it exists, and received as late as can be
/// without a deadlock, given that a send waits for its receive.
std::vector<std::vector<Exchange>>
placeTransfers(const Table &table, llvm::ArrayRef<StageEdge> edges);

} // namespace oslo

#endif // OSLO_PASSES_PIPELINE_TRANSFERS_H
