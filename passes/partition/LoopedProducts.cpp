//===- LoopedProducts.cpp - Products on a grid of ranks -------------------===//

#include "passes/partition/Strategies.h"

using namespace mlir;
using namespace oslo;

Attempt oslo::loopProduct(ShardBuilder &builder, const OpSharding &choice) {
  return std::nullopt;
}
