//===- Transforms.cpp - Constant tables along split dimensions ------------===//

#include "passes/partition/Strategies.h"

using namespace mlir;
using namespace oslo;

Attempt oslo::transformTiles(ShardBuilder &builder, const OpSharding &choice) {
  return std::nullopt;
}
