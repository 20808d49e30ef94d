//===- Packing.h - Offsets for blocks whose lifetimes are known -*- C++ -*-===//

#ifndef OSLO_PASSES_MEMORY_PACKING_H
#define OSLO_PASSES_MEMORY_PACKING_H

#include "llvm/ADT/ArrayRef.h"

#include <vector>

namespace oslo {

/// Memory that is live from step `first` to step `last`, both included.
struct LiveBlock {
  int64_t bytes = 0;
  int64_t first = 0, last = 0;
};

struct Packing {
  std::vector<int64_t> offsets;
  /// The end of the highest block.
  int64_t bytes = 0;
};

/// The largest sum of live bytes, which no packing can beat.
int64_t findLivePeak(llvm::ArrayRef<LiveBlock> blocks);

/// Keeps blocks that are live together apart. Each offset is a sum of sizes, so
/// it is as aligned as they are. The result depends on `blocks` alone.
Packing packBlocks(llvm::ArrayRef<LiveBlock> blocks);

} // namespace oslo

#endif // OSLO_PASSES_MEMORY_PACKING_H
