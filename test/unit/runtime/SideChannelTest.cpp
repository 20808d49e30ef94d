//===- SideChannelTest.cpp - Meeting, watching and naming -----------------===//

#include "runtime/launch/SideChannel.h"
#include "runtime/launch/Hub.h"
#include "runtime/launch/Signals.h"
#include "runtime/program/Mesh.h"
#include "runtime/support/Pulse.h"
#include "test/unit/runtime/Testing.h"

#include <ctime>

namespace oslo::runtime {
namespace {

using Kind = Operation::Kind;

constexpr Operation kSum{Kind::Collective, program::CollectiveKind::AllReduce,
                         program::bitOf(program::Axis::Data)};
constexpr Heartbeat kWorks{kSum, false, true}, kHangs{kSum, false, false},
    kWaits{kSum, true, false}, kReceives{{Kind::Transfer}, true, false};
constexpr std::nullopt_t kSilent = std::nullopt;
constexpr double kTimeout = 100;

/// Four ranks on two hosts, in made-up time.
class Judging : public testing::Test {
protected:
  void arrive(int ranks = 4) {
    for (int rank = 0; rank < ranks; ++rank)
      roster.noteArrival(rank, rank < 2 ? "a" : "b", now);
  }

  /// The verdict, if these beats bring one within `seconds`.
  std::string beat(const std::vector<std::optional<Heartbeat>> &beats,
                   double seconds = kTimeout) {
    for (double end = now + seconds; now < end; now += pace.beat) {
      for (size_t rank = 0; rank < beats.size(); ++rank)
        if (beats[rank])
          roster.noteBeat(int(rank), *beats[rank], now);
      if (std::optional<Verdict> verdict = roster.judge(now)) {
        status = verdict->status;
        return verdict->what();
      }
    }
    return "";
  }

  double now = 0;
  int status = 0;
  Pace pace{kTimeout, 4};
  Roster roster{Fields(4), pace, /*isLocal=*/false};
};

TEST_F(Judging, WaitsForASlowRankForEver) {
  arrive();
  EXPECT_EQ(beat({kWaits, kWaits, kWorks, kWaits}, 20 * kTimeout), "");
  EXPECT_EQ(beat({kWaits, kWaits, kHangs, kSilent}, 0.9 * kTimeout), "");
}

TEST_F(Judging, NamesASilentRank) {
  arrive();
  EXPECT_EQ(beat({kWaits, kWaits, kSilent, kReceives}),
            "rank 2 (on b) has not answered for 99 s: suspended, or cut off "
            "from the network; rank 3 waits in a transfer between stages; "
            "ranks 0-1 wait in all_reduce dp");
}

TEST_F(Judging, NamesAHungRankThoughOthersWork) {
  arrive();
  EXPECT_THAT(beat({kWaits, kHangs, kWorks, kWaits}),
              testing::StartsWith("rank 1 (on a) has made no progress for 99 "
                                  "s; ranks 0, 3 wait in all_reduce dp"));
}

TEST_F(Judging, SeesABrokenLinkBetweenLivingRanks) {
  arrive();
  EXPECT_THAT(beat({kWaits, kWaits, kWaits, kWaits}),
              testing::EndsWith("a link between them is down; ranks 0-3 (on a, "
                                "b) wait in all_reduce dp"));
}

TEST_F(Judging, BlamesADeathAndNotTheErrorsThatFollow) {
  arrive();
  roster.noteDeath(3, "", now);
  roster.noteFailure(1, Verdict("a connection broke"), now);
  EXPECT_EQ(beat({kWaits, kWaits, kWaits, kSilent}, 1),
            "rank 3 (on b) died; ranks 0-2 wait in all_reduce dp");
}

TEST_F(Judging, PassesOnTheFirstErrorWithItsStatus) {
  arrive();
  roster.noteFailure(2, Verdict("first", 2), now);
  roster.noteFailure(0, Verdict("second"), now);
  EXPECT_EQ(beat({kWaits, kWaits, kWaits, kWaits}, 2), "rank 2 (on b): first");
  EXPECT_EQ(status, 2);
}

TEST_F(Judging, NamesThoseThatNeverArrive) {
  arrive(2);
  EXPECT_THAT(beat({kWaits, kWaits}),
              testing::StartsWith("ranks 2-3 did not arrive within --timeout"));
}

TEST_F(Judging, DoesNotWaitLongForThemAfterASignal) {
  arrive(3);
  roster.noteStopRequest(now);
  EXPECT_EQ(beat({kWaits, kWaits, kWaits}, 5), "stopped before rank 3 arrived");
  EXPECT_EQ(status, kStoppedStatus);
}

TEST_F(Judging, RefusesASecondRankOfOneNumber) {
  arrive(2);
  EXPECT_FALSE(roster.noteArrival(1, "c", now));
  EXPECT_THAT(beat({}), testing::StartsWith("a process on c calls itself rank "
                                            "1, but so does one on a"));
}

TEST_F(Judging, SaysWhoHasWhat) {
  arrive();
  for (int rank : {3, 1, 2})
    EXPECT_FALSE(roster.noteFacts(rank, {{"--lr", "1"}, {"--seed", "0"}}));
  EXPECT_FALSE(
      roster.noteFacts(0, {{"--lr", "2"}, {"--resume", ""}, {"--seed", "0"}}));
  EXPECT_THAT(
      beat({}),
      testing::HasSubstr(
          ": rank 0 (on a) has --lr 2, but ranks 1-3 (on a, b) have --lr 1; "
          "rank 0 (on a) has --resume, but ranks 1-3 (on a, b) have no "
          "--resume; give"));
}

TEST(Pulse, CountsProcessorTimeOnlyInAComputation) {
  auto spin = [] {
    for (auto end = std::clock() + CLOCKS_PER_SEC / 20; std::clock() < end;)
      for (volatile int i = 0; i < 100000;)
        i = i + 1;
  };
  Pulse pulse;
  pulse.take(/*countsPaging=*/false);
  spin();
  EXPECT_FALSE(pulse.take(/*countsPaging=*/false));
  Computing computing;
  spin();
  EXPECT_TRUE(pulse.take(/*countsPaging=*/false));
  EXPECT_FALSE(pulse.take(/*countsPaging=*/false));
}

/// A hub, and a thread for each rank.
class Meeting : public testing::Test {
protected:
  void open(int ranks) {
    pace = Pace(/*timeout=*/600, ranks);
    hub.emplace(Hub::Settings{"the test", {kLoopback}, Fields(ranks), pace});
    server = std::jthread([this](const std::stop_token &stop) {
      while (!stop.stop_requested() && !hub->isOver())
        hub->serve();
    });
  }

  std::unique_ptr<SideChannel> call(const Invitation &invitation, int rank) {
    return SideChannel::call(invitation, rank, /*seconds=*/60, pace,
                             [](const Verdict &) {});
  }

  /// Each rank reads what its neighbour publishes.
  void runRanks(int ranks) {
    std::vector<std::jthread> threads;
    for (int rank = 0; rank < ranks; ++rank)
      threads.emplace_back([=, this] {
        std::unique_ptr<SideChannel> channel = call(hub->invitation(), rank);
        channel->agree({{"--lr", "1"}});
        channel->publish(concat(rank), concat('\0', -rank));
        int next = (rank + 1) % ranks;
        EXPECT_EQ(channel->lookUp(concat(next)), concat('\0', -next));
        channel->finish(/*status=*/0);
      });
    server.join();
    EXPECT_EQ(hub->finalStatus(), 0);
  }

  Pace pace{1, 1};
  std::optional<Hub> hub;
  std::jthread server;
};

TEST_F(Meeting, TakesAThousandRanks) {
  open(1000);
  runRanks(1000);
}

TEST_F(Meeting, IgnoresStrangers) {
  open(2);
  Invitation forged = hub->invitation();
  ++forged.key[3];
  EXPECT_FALSE(call(forged, /*rank=*/0));
  std::vector<Socket> strangers;
  for (int i = 0; i < 200; ++i) {
    strangers.push_back(Socket::dial(kLoopback, forged.port));
    std::string noise(i % 4 * 9, 'x');
    strangers.back().write(as_bytes(std::span(noise)));
  }
  runRanks(2);
}

} // namespace
} // namespace oslo::runtime
