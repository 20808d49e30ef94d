//===- Strategies.h - Ops for which resharding is not enough ----*- C++ -*-===//
//
// A strategy expands an op into local ops and collectives. Those have costs and
// rules of their own, so the planner and the checker need not know of it.
//
//===----------------------------------------------------------------------===//

#ifndef OSLO_PASSES_PARTITION_STRATEGIES_H
#define OSLO_PASSES_PARTITION_STRATEGIES_H

#include "passes/partition/ShardBuilder.h"

namespace oslo {

/// The op's results, or nothing if the strategy does not apply.
using Attempt = std::optional<mlir::FailureOr<Shards>>;

/// A route, and all that takes or gives the rows of its experts.
Attempt routeTokens(ShardBuilder &builder, const OpSharding &choice);

/// Attention over a split sequence.
Attempt splitAttention(ShardBuilder &builder, const OpSharding &choice);

/// Windows, slices, pads and concatenations along split dimensions.
Attempt exchangeHalos(ShardBuilder &builder, const OpSharding &choice);

/// A Fourier transform, or one by a table, along a split dimension.
Attempt transformTiles(ShardBuilder &builder, const OpSharding &choice);

/// A product on a grid of ranks, one panel of its operands at a time.
Attempt loopProduct(ShardBuilder &builder, const OpSharding &choice);

/// A lookup in a table that lies on such a grid, or its gradient.
Attempt lookUpInPlace(ShardBuilder &builder, const OpSharding &choice);

} // namespace oslo

#endif // OSLO_PASSES_PARTITION_STRATEGIES_H
