//===- SplitAttention.cpp - Attention over a split sequence ---------------===//

#include "passes/partition/Strategies.h"

using namespace mlir;
using namespace oslo;

Attempt oslo::splitAttention(ShardBuilder &builder, const OpSharding &choice) {
  return std::nullopt;
}
