//===- TransfersTest.cpp - Schedules and their messages -------------------===//

#include "passes/pipeline/Transfers.h"

#include <gtest/gtest.h>

#include <random>
#include <set>

using namespace oslo;

namespace {
using Key = std::tuple<size_t, Direction, int64_t>;

Key getKey(const Message &message) {
  return {message.edge, message.task.direction, message.task.microbatch};
}

/// Runs the stages with sends that wait for their receives.
class Rendezvous {
public:
  Rendezvous(const Table &table, const std::vector<StageEdge> &edges)
      : table(table), edges(edges), exchanges(placeTransfers(table, edges)),
        gaps(table.size()), received(table.size()) {}

  bool finishes() {
    for (bool moved = true; moved;) {
      moved = false;
      for (size_t stage = 0; stage < table.size(); ++stage)
        moved |= send(stage) || runTask(stage);
    }
    return llvm::all_of(llvm::seq(table.size()), [&](size_t stage) {
      return gaps[stage] == table[stage].size() && isIdle(stage);
    });
  }

private:
  Exchange &getOpen(size_t stage) { return exchanges[stage][gaps[stage]]; }
  bool isIdle(size_t stage) {
    return getOpen(stage).sends.empty() && getOpen(stage).receives.empty();
  }

  bool send(size_t from) {
    std::vector<Message> &sends = getOpen(from).sends;
    for (auto sent = sends.begin(); sent != sends.end(); ++sent) {
      std::vector<Message> &posted = getOpen(sent->peer).receives;
      auto match = llvm::find_if(posted, [&](const Message &message) {
        return message.peer == int64_t(from);
      });
      if (match == posted.end())
        continue;
      EXPECT_EQ(getKey(*sent), getKey(*match));
      received[sent->peer].insert(getKey(*match));
      posted.erase(match);
      sends.erase(sent);
      return true;
    }
    return false;
  }

  bool runTask(size_t stage) {
    if (!isIdle(stage) || gaps[stage] == table[stage].size())
      return false;
    auto [direction, microbatch] = table[stage][gaps[stage]++];
    for (size_t index = 0; index < edges.size(); ++index) {
      StageEdge edge = edges[index];
      bool isNeeded = direction == Direction::Forward
                          ? edge.to == int64_t(stage)
                          : edge.from == int64_t(stage) && edge.hasGradient;
      EXPECT_EQ(received[stage].contains({index, direction, microbatch}),
                isNeeded);
    }
    return true;
  }

  const Table &table;
  const std::vector<StageEdge> &edges;
  std::vector<std::vector<Exchange>> exchanges;
  std::vector<size_t> gaps;
  std::vector<std::set<Key>> received;
};
} // namespace

TEST(Table, HoldsAsManyMicrobatchesAsItSays) {
  for (Schedule schedule : {Schedule::GPipe, Schedule::OneFOneB}) {
    for (int64_t microbatches : {1, 2, 3, 5, 9}) {
      Table table = makeTable(schedule, 4, microbatches);
      for (int64_t stage = 0; stage < 4; ++stage) {
        int64_t held = 0;
        int64_t most = 0;
        for (Task task : table[stage]) {
          held += task.direction == Direction::Forward ? 1 : -1;
          most = std::max(most, held);
        }
        EXPECT_EQ(std::ssize(table[stage]), 2 * microbatches);
        EXPECT_EQ(most, getInFlight(schedule, stage, 4, microbatches));
      }
    }
  }
}

TEST(Transfers, NeverDeadlockWhateverEdgesSkip) {
  std::mt19937 random(1);
  auto below = [&](int64_t limit) { return int64_t(random() % limit); };
  for (int round = 0; round < 500; ++round) {
    int64_t stages = 2 + below(5);
    std::vector<StageEdge> edges;
    for (int64_t count = below(9); count > 0; --count) {
      int64_t from = below(stages - 1);
      edges.push_back(
          {from, from + 1 + below(stages - 1 - from), below(4) > 0});
    }
    Table table = makeTable(Schedule(below(2)), stages, 1 + below(8));
    EXPECT_TRUE(Rendezvous(table, edges).finishes()) << "round " << round;
  }
}

TEST(Transfers, ReceiveNothingEarlyInAChain) {
  Table table = makeTable(Schedule::OneFOneB, 4, 7);
  auto exchanges = placeTransfers(table, {{0, 1}, {1, 2}, {2, 3}});
  for (size_t stage = 0; stage < table.size(); ++stage) {
    for (size_t gap = 0; gap < table[stage].size(); ++gap) {
      for (const Message &message : exchanges[stage][gap].receives) {
        EXPECT_EQ(message.task.direction, table[stage][gap].direction);
        EXPECT_EQ(message.task.microbatch, table[stage][gap].microbatch);
      }
    }
  }
}
