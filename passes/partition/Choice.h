//===- Choice.h - Which factors of an op are split --------------*- C++ -*-===//

#ifndef OSLO_PASSES_PARTITION_CHOICE_H
#define OSLO_PASSES_PARTITION_CHOICE_H

#include "passes/partition/ShardBuilder.h"

namespace oslo {

/// Applies the assignments to `op`, given how its operands lie. An axis that
/// splits a dimension which the op needs whole is left unused.
OpSharding chooseSharding(ShardableOp op, const ShardBuilder &builder);
/// The same under the rule of `start`, which has no axes yet.
OpSharding chooseSharding(const OpSharding &start, const ShardBuilder &builder);

/// Gives each unused axis of tiles that splits an operand to a factor that is
/// not summed over, and at best to one that divides evenly. The tiles are then
/// exchanged by an all-to-all, where a gather would make every rank do all the
/// work.
void moveTileAxes(OpSharding &choice, const ShardBuilder &builder);

} // namespace oslo

#endif // OSLO_PASSES_PARTITION_CHOICE_H
