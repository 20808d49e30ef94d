//===- Rings.h - Attention, one block of keys at a time ---------*- C++ -*-===//

#ifndef OSLO_PASSES_CHECK_RINGS_H
#define OSLO_PASSES_CHECK_RINGS_H

#include "passes/check/Contents.h"

namespace oslo {

/// One hop of a ring. Between its two steps, the rule of attention on split
/// queries and whole keys applies.
class Hop {
public:
  /// `op` has a ring.
  Hop(exec::AttentionOp op, const Ranks &ranks);

  /// Checks that the rank's own queries meet the keys and values that the hop
  /// names, and makes those replicated along the ring.
  mlir::LogicalResult takeKeys(llvm::MutableArrayRef<Contents> inputs);
  /// Makes each result one term of its sum over the ring.
  mlir::LogicalResult giveTerms(llvm::MutableArrayRef<Contents> results);

private:
  bool isOutOfSight(int64_t distance);
  void giveToQueries(Contents &result);
  void giveToKeys(Contents &result, Readings split);

  exec::AttentionOp op;
  const Ranks &ranks;
  RingAttr ring;
  /// Of the queries, and of the keys.
  Deal own, visiting;
  Readings keys;
  /// Whether the bias has a row for each query.
  bool biasIsSplit = false;
};

} // namespace oslo

#endif // OSLO_PASSES_CHECK_RINGS_H
