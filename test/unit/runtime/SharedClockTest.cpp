//===- SharedClockTest.cpp - One clock across machines --------------------===//

#include "runtime/profile/SharedClock.h"

#include <gtest/gtest.h>

#include <chrono>

namespace oslo::runtime {
namespace {

int64_t readOwnClock() {
  return std::chrono::nanoseconds(
             std::chrono::steady_clock::now().time_since_epoch())
      .count();
}

/// Answers as a leader whose machine booted `lead` nanoseconds earlier.
struct DistantLeader : Communicator {
  explicit DistantLeader(int64_t lead) : lead(lead) {}

  void collective(const program::Collective &, const void *, void *,
                  MarksOnHost) override {
    FAIL();
  }
  void transfer(std::span<const PeerBuffer>, std::span<const PeerBuffer>,
                std::optional<uint32_t>) override {
    FAIL();
  }
  void replaceByMax(std::span<uint64_t> words) override {
    lastValue = words[0];
    words[0] = answer();
  }
  uint64_t answer() {
    if (origin)
      return readOwnClock() - *origin;
    origin = readOwnClock();
    return *origin + lead;
  }

  int64_t lead;
  /// When the leader's clock was at 0, by this one.
  std::optional<int64_t> origin;
  uint64_t lastValue = 0;
};

TEST(SharedClockTest, FindsTheLeadersTimeWithinItsStatedError) {
  constexpr int64_t kDay = 86'400'000'000'000;
  for (int64_t lead : {int64_t{0}, kDay, -readOwnClock() / 2}) {
    DistantLeader leader(lead);
    SharedClock clock(leader, /*isLeader=*/false);
    auto error = int64_t(leader.lastValue);
    EXPECT_EQ(error == 0, lead == 0);
    int64_t before = readOwnClock() - *leader.origin;
    auto now = int64_t(clock.now());
    EXPECT_GE(now, before - error - 1) << lead;
    EXPECT_LE(now, readOwnClock() - *leader.origin + error + 1) << lead;
  }
}

} // namespace
} // namespace oslo::runtime
