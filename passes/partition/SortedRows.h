//===- SortedRows.h - One rank's tokens, sorted by expert -------*- C++ -*-===//

#ifndef OSLO_PASSES_PARTITION_SORTEDROWS_H
#define OSLO_PASSES_PARTITION_SORTEDROWS_H

#include "dialects/oslo/TensorBuilder.h"

namespace oslo {

/// For each of its samples, a rank sets `rows` aside for each of the `blocks`
/// ranks along `ep`, which hold `experts` each.
struct Reserve {
  int64_t blocks, experts, rows;
};

/// The results of an `oslo.route`, on the side of the tokens. `sources` and
/// `groups` are [batch, blocks, rows], and `places` count across the blocks.
/// `groups` count from each block's first expert.
struct SortedRows {
  mlir::Value places, sources, groups;
};

/// Within a block, the filled rows come first, by expert and then by token.
/// `choices` are in range, or -1.
SortedRows sortRows(TensorBuilder &b, mlir::Value choices, Reserve reserve);

/// From [batch, tokens, ...], or with `isEach` from [batch, tokens, k, ...], to
/// [batch, blocks, rows, ...].
mlir::Value fillRows(TensorBuilder &b, mlir::Value tokens, bool isEach,
                     const SortedRows &sorted);

/// The way back, which without `isEach` sums over the choices.
mlir::Value collectRows(TensorBuilder &b, mlir::Value rows, bool isEach,
                        const SortedRows &sorted);

/// Blocks of sorted rows, merged into one. All three are [batch, blocks *
/// rows].
struct MergedRows {
  /// The new row of each old one, the old row of each new one, and its expert.
  mlir::Value places, sources, groups;
};

/// `groups` are [batch, blocks, rows], of the same `experts` in each block.
MergedRows mergeRows(TensorBuilder &b, mlir::Value groups, int64_t experts);

} // namespace oslo

#endif // OSLO_PASSES_PARTITION_SORTEDROWS_H
