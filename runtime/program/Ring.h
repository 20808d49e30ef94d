//===- Ring.h - Where a block of attention lies in the whole ----*- C++ -*-===//
//
// Under context parallelism, a rank's queries meet the keys of one rank at a
// time. Within such a block, positions advance by the same stride on both
// sides, so a causal mask or a window is still a band, only moved.
//
// The CUDA kernels include this too.
//
//===----------------------------------------------------------------------===//

#ifndef OSLO_RUNTIME_PROGRAM_RING_H
#define OSLO_RUNTIME_PROGRAM_RING_H

#include <cstdint>

namespace oslo::program {

/// Shards are contiguous, unless `stripedShard` is above 0. Then contiguous
/// shards of that many tokens were each padded to a multiple of `ranks`, and
/// dealt out in turn. Padding keeps the order of the tokens, but not their
/// distances, so it does not go with a window.
///
/// The key mask, the documents and the bias cover the keys of all ranks, one
/// rank after another, and the bias's gradient covers the block's. A query that
/// sees no key of the block has a log-sum-exp of minus infinity.
struct RingBlock {
  int32_t ranks = 1, stripedShard = 0;
  /// Of one rank.
  int32_t queries = 0, keys = 0;
  /// The keys are those of the rank `distance` after this one.
  int32_t rank = 0, distance = 0;

  constexpr int32_t keyRank() const { return (rank + distance) % ranks; }

  /// Key j is at most `reach` positions after query i if j - i is at most this.
  constexpr int32_t ahead(int32_t reach) const { return steps(reach + lead()); }
  /// Key j is at most `reach` positions before query i if i - j is at most
  /// this.
  constexpr int32_t behind(int32_t reach) const {
    return steps(reach - lead());
  }

  /// In the whole sequence, without padding.
  constexpr uint32_t keyPosition(uint32_t key) const {
    if (stripedShard == 0)
      return keyRank() * keys + key;
    uint32_t padding = key / (keys / ranks) * (keys - stripedShard);
    return key * ranks + keyRank() - padding;
  }

private:
  /// How far the first query lies after the first key.
  constexpr int32_t lead() const {
    return stripedShard != 0 ? rank - keyRank()
                             : rank * queries - keyRank() * keys;
  }

  /// Rounds down. Under stripes, `positions` is above `-ranks`.
  constexpr int32_t steps(int32_t positions) const {
    return stripedShard != 0 ? (positions + ranks) / ranks - 1 : positions;
  }
};

} // namespace oslo::program

#endif // OSLO_RUNTIME_PROGRAM_RING_H
