//===- Claims.h - What the checker cannot see in a program ------*- C++ -*-===//

#ifndef OSLO_PASSES_CHECK_CLAIMS_H
#define OSLO_PASSES_CHECK_CLAIMS_H

#include "llvm/ADT/StringRef.h"

namespace oslo {

/// On the module: the axes along which a reshape or a reduce-scatter leaves a
/// shard one element thick. Neither shows in flat buffers, and afterwards a sum
/// within each shard looks just like a sum across the shards. Without this
/// claim the checker refuses more, never less.
inline constexpr llvm::StringLiteral kThinSplitsAttr = "oslo.thin_splits";

/// On an all-to-all: that it leaves a shard one element thick.
inline constexpr llvm::StringLiteral kThinResultAttr = "exec.thin";

/// On a map: the axes along which it broadcasts to tiles one element thick.
/// Without it those are replicas, and the checker refuses more.
inline constexpr llvm::StringLiteral kThinBroadcastAttr = "oslo.thin_broadcast";

/// On a permute: that it brings elements which the rank's own tile takes in,
/// and no block that only visits. Without it the checker refuses more.
inline constexpr llvm::StringLiteral kHaloAttr = "oslo.halo";

/// On an all-to-all: that it takes tokens away from their ranks, to stripes or
/// to experts, or brings them back. Without it the checker refuses a striped
/// ring, and cannot tell rows that have reached their experts from others.
inline constexpr llvm::StringLiteral kTripAttr = "oslo.trip";

/// On a slice: that it cuts one panel of a looped product. Without it the
/// checker does not compare the panels.
inline constexpr llvm::StringLiteral kPanelAttr = "oslo.panel";

/// On a map: that it gives each row of a flat buffer a value of the parameter
/// that the row belongs to. So the result is equal wherever the parameters are,
/// and split wherever they are. Without it the checker refuses more.
inline constexpr llvm::StringLiteral kByParameterAttr = "oslo.by_parameter";

/// On a transfer: a number for each operand that tells its tensor from all the
/// others. On a collective among stages: numbers that do so for its one tensor.
/// Without this claim, messages of one size could pass each other.
inline constexpr llvm::StringLiteral kMessagesAttr = "exec.messages";

} // namespace oslo

#endif // OSLO_PASSES_CHECK_CLAIMS_H
