//===- SharedClock.cpp - One clock for all ranks --------------------------===//

#include "runtime/profile/SharedClock.h"

#include <algorithm>
#include <chrono>

namespace oslo::runtime {

uint64_t SharedClock::now() const {
  return offset + std::chrono::nanoseconds(
                      std::chrono::steady_clock::now().time_since_epoch())
                      .count();
}

// The leader reads its clock between two meetings. A rank reads its own before
// the first and after the second, which bounds their difference.
SharedClock::SharedClock(Communicator &ranks, bool isLeader) {
  constexpr int kRounds = 8;
  offset = -int64_t(ranks.maxOverRanks(isLeader ? now() : 0));
  int64_t least = INT64_MIN, most = INT64_MAX;
  for (int round = 0; round < kRounds; ++round) {
    uint64_t before = now();
    ranks.barrier();
    uint64_t leaders = ranks.maxOverRanks(isLeader ? now() : 0);
    least = std::max(least, int64_t(leaders - now()));
    most = std::min(most, int64_t(leaders - before));
  }
  // Such a clock counts from boot, so one that may be the same is the same.
  bool isOwn = least <= 0 && 0 <= most;
  offset += isOwn ? 0 : least + (most - least) / 2;
  largestError = ranks.maxOverRanks(isOwn ? 0 : std::abs(most - least) / 2);
}

} // namespace oslo::runtime
