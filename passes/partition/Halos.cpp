//===- Halos.cpp - Windows along split dimensions -------------------------===//

#include "passes/partition/Strategies.h"

using namespace mlir;
using namespace oslo;

Attempt oslo::exchangeHalos(ShardBuilder &builder, const OpSharding &choice) {
  return std::nullopt;
}
