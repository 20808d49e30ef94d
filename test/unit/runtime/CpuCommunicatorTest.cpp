//===- CpuCommunicatorTest.cpp - Collectives on six ranks -----------------===//
//
// Starts its own ranks, unless mpirun has; every rank runs every test.
//
//===----------------------------------------------------------------------===//

#include "runtime/cpu/CpuBackend.h"
#include "runtime/launch/Launcher.h"
#include "runtime/launch/Meeting.h"
#include "runtime/launch/Signals.h"
#include "runtime/program/Mesh.h"
#include "runtime/support/Float16.h"
#include "runtime/support/Pages.h"
#include "test/unit/runtime/Meshes.h"

#include <algorithm>
#include <cmath>
#include <gtest/gtest.h>

namespace oslo::runtime {
namespace {

using namespace program;
using enum CollectiveKind;

constexpr Mesh kMesh = meshOf(3, 1, 1, 2);
enum GroupIndex : uint32_t {
  StagesGroup,
  PairGroup,
  WorldGroup,
  EndsGroup,
  AloneGroup
};
const std::vector<Group> kGroups{
    {bitOf(Axis::Pipeline), {}},
    {bitOf(Axis::Tensor), {}},
    {bitOf(Axis::Pipeline) | bitOf(Axis::Tensor), {}},
    {bitOf(Axis::Pipeline), {0, 2}},
    {bitOf(Axis::Data), {}}};

int self;
std::unique_ptr<Communicator> communicator;

int32_t element(int rank, int64_t index) {
  return int32_t(index * 7 + (rank + 1) * (index % 13 + 1));
}

std::vector<int32_t> elements(int64_t count) {
  std::vector<int32_t> values(count);
  for (int64_t i = 0; i < count; ++i)
    values[i] = element(self, i);
  return values;
}

int32_t total(const std::vector<int> &members, int64_t index) {
  int32_t sum = 0;
  for (int member : members)
    sum += element(member, index);
  return sum;
}

/// Runs `check(op, members)` on sizes below, at and across chunks and blocks.
template <typename Check> void forEachCase(CollectiveKind kind, Check check) {
  for (uint32_t group = 0; group < kGroups.size(); ++group) {
    std::vector<int> members = groupMembers(kMesh, kGroups[group], self);
    for (auto [blocks, count] :
         {std::pair{1, 1}, {1, 65536}, {3, 70001}, {30011, 3}})
      if (!members.empty())
        check(
            Collective{
                kind, Reduction::Sum, group, DType::I32, blocks, count, {}, {}},
            members);
  }
}

template <typename T>
T allReduce(T value, DType type, Reduction reduction, uint32_t group) {
  communicator->collective({AllReduce, reduction, group, type, 1, 1, {}, {}},
                           &value, &value);
  return value;
}

TEST(CpuRanks, AllReduceInPlaceAndApart) {
  forEachCase(AllReduce,
              [](const Collective &op, const std::vector<int> &members) {
                std::vector<int32_t> values = elements(op.blocks * op.count),
                                     apart(values.size()), expected;
                for (int64_t i = 0; i < std::ssize(values); ++i)
                  expected.push_back(total(members, i));
                communicator->collective(op, values.data(), apart.data());
                communicator->collective(op, values.data(), values.data());
                EXPECT_TRUE(apart == expected && values == expected)
                    << op.group << " " << op.count;
              });
}

TEST(CpuRanks, AllGatherInterleavesBlocks) {
  forEachCase(AllGather,
              [](const Collective &op, const std::vector<int> &members) {
                std::vector<int32_t> expected;
                for (int64_t block = 0; block < op.blocks; ++block)
                  for (int member : members)
                    for (int64_t i = 0; i < op.count; ++i)
                      expected.push_back(element(member, block * op.count + i));
                std::vector<int32_t> result(expected.size());
                communicator->collective(
                    op, elements(op.blocks * op.count).data(), result.data());
                EXPECT_TRUE(result == expected) << op.group << " " << op.count;
              });
}

TEST(CpuRanks, ReduceScatterTakesEachBlocksShare) {
  forEachCase(ReduceScatter, [](const Collective &op,
                                const std::vector<int> &members) {
    int64_t ranks = std::ssize(members),
            position = std::ranges::find(members, self) - members.begin();
    std::vector<int32_t> expected;
    for (int64_t block = 0; block < op.blocks; ++block)
      for (int64_t i = 0; i < op.count; ++i)
        expected.push_back(
            total(members, (block * ranks + position) * op.count + i));
    std::vector<int32_t> result(expected.size());
    communicator->collective(op, elements(op.blocks * ranks * op.count).data(),
                             result.data());
    EXPECT_TRUE(result == expected) << op.group << " " << op.count;
  });
}

TEST(CpuRanks, AllToAllGivesEachMemberItsRun) {
  forEachCase(AllToAll, [](Collective op, const std::vector<int> &members) {
    int64_t run = op.blocks * op.count,
            position = std::ranges::find(members, self) - members.begin();
    op.blocks *= std::ssize(members);
    std::vector<int32_t> expected;
    for (int member : members)
      for (int64_t i = 0; i < run; ++i)
        expected.push_back(element(member, position * run + i));
    std::vector<int32_t> result(expected.size());
    communicator->collective(op, elements(op.blocks * op.count).data(),
                             result.data());
    EXPECT_TRUE(result == expected) << op.group << " " << op.count;
  });
}

TEST(CpuRanks, AllToAllLeavesOutSlicesWithNegativeMarks) {
  constexpr int64_t kRanks = 6, kSlices = 5, kWidth = 3;
  auto travels = [](int64_t from, int64_t to, int64_t slice) {
    return (from + 2 * to + 1) >> slice & 1;
  };
  std::vector<int32_t> sent, received, expected;
  for (int peer = 0; peer < kRanks; ++peer)
    for (int64_t slice = 0; slice < kSlices; ++slice) {
      sent.push_back(travels(self, peer, slice) ? 0 : -1);
      received.push_back(travels(peer, self, slice) ? 0 : -1);
      for (int64_t i = 0; i < kWidth; ++i)
        expected.push_back(
            received.back() < 0
                ? 7
                : element(peer, (self * kSlices + slice) * kWidth + i));
    }
  Collective op{AllToAll, Reduction::Sum,   WorldGroup, DType::I32,
                kRanks,   kSlices * kWidth, {},         {}};
  std::vector<int32_t> result(expected.size(), 7);
  communicator->collective(op, elements(std::ssize(result)).data(),
                           result.data(), {sent, received});
  EXPECT_TRUE(result == expected);
}

TEST(CpuRanks, PermuteFollowsCyclesOfAnyLength) {
  Collective op{Permute, Reduction::Sum, WorldGroup, DType::I32,
                3,       70001,          {},         {}};
  op.sources = {2, 4, 5, 3, 1, 0};
  std::vector<int32_t> result(op.blocks * op.count), expected;
  for (int64_t i = 0; i < std::ssize(result); ++i)
    expected.push_back(element(int(op.sources[self]), i));
  communicator->collective(op, elements(std::ssize(result)).data(),
                           result.data());
  EXPECT_TRUE(result == expected);
}

TEST(CpuRanks, HalvesAreRoundedOnce) {
  // Added one at a time in 16 bits, each small term would vanish.
  EXPECT_EQ(float(allReduce(BFloat16(self == 0 ? 256 : 1), DType::BF16,
                            Reduction::Sum, WorldGroup)),
            260);
  EXPECT_EQ(float(allReduce(Float16(self == 0 ? 2048 : 1), DType::F16,
                            Reduction::Sum, WorldGroup)),
            2052);
}

TEST(CpuRanks, EveryRankSumsInRankOrder) {
  EXPECT_EQ(allReduce(std::array{1e8F, 1.F, -1e8F, 1.F, 1.F, 1.F}[self],
                      DType::F32, Reduction::Sum, WorldGroup),
            3);
}

TEST(CpuRanks, MaximumKeepsNan) {
  EXPECT_EQ(allReduce(float(-self), DType::F32, Reduction::Max, StagesGroup),
            -(self % 2));
  EXPECT_TRUE(std::isnan(allReduce(self == 2 ? NAN : 1.F, DType::F32,
                                   Reduction::Max, WorldGroup)));
}

TEST(CpuRanks, AllRanksLearnTheLargestValue) {
  EXPECT_EQ(communicator->maxOverRanks(self == 3 ? 5ULL << 32 : self),
            5ULL << 32);
  std::array<uint64_t, 2> words{self == 0 ? 7u : 1u, self == 2 ? 9u : 0u};
  communicator->replaceByMax(words);
  EXPECT_EQ(words, (std::array<uint64_t, 2>{7, 9}));
}

TEST(CpuRanks, TransfersArePostedTogetherAndMatchInOrder) {
  std::vector<int32_t> sent = elements(100000), received(sent.size());
  int next = (self + 1) % 6, previous = (self + 5) % 6;
  uint64_t rest = (sent.size() - 1) * sizeof(int32_t);
  communicator->transfer(std::array{PeerBuffer{next, &sent[1], rest},
                                    PeerBuffer{next, &sent[0], 4}},
                         std::array{PeerBuffer{previous, &received[1], rest},
                                    PeerBuffer{previous, &received[0], 4}},
                         /*event=*/std::nullopt);
  EXPECT_EQ(received.front(), element(previous, 0));
  EXPECT_EQ(received.back(), element(previous, 99999));
}

// Needs 4 GiB: run it with --gtest_also_run_disabled_tests.
TEST(CpuRanks, DISABLED_CountsExceedAnInt) {
  constexpr int64_t kCount = (int64_t{1} << 31) + 5;
  if (self > 1)
    return;
  Pages pages(kCount, "the test");
  auto *flags = reinterpret_cast<bool *>(pages.data());
  flags[kCount - 1] = self == 0;
  std::vector<PeerBuffer> none, whole{{1 - self, flags, kCount}};
  communicator->transfer(self == 0 ? whole : none, self == 0 ? none : whole,
                         /*event=*/std::nullopt);
  flags[kCount - 2] = self == 1;
  communicator->collective(
      {AllReduce, Reduction::Max, PairGroup, DType::Bool, 1, kCount, {}, {}},
      flags, flags);
  EXPECT_TRUE(!flags[kCount - 3] && flags[kCount - 2] && flags[kCount - 1]);
}

int runRank(Placement placement) {
  holdStopSignals(false);
  Meeting meeting(placement, {}, testing::TempDir(),
                  [](const Verdict &) { std::_Exit(1); });
  placement.channel = &meeting.channel();
  Program program;
  program.mesh = kMesh;
  program.groups = kGroups;
  program.stages.resize(kMesh[indexOf(Axis::Pipeline)]);
  self = placement.rank;
  cpu::CpuBackend backend;
  std::unique_ptr<Device> device = backend.makeDevice(program, placement);
  communicator = backend.makeCommunicator(program, placement, *device);
  int status = RUN_ALL_TESTS();
  meeting.channel().finish(status);
  communicator.reset();
  return status;
}

} // namespace
} // namespace oslo::runtime

int main(int argc, char **argv) try {
  using namespace oslo::runtime;
  std::vector<std::string> command(argv, argv + argc);
  GTEST_FLAG_SET(brief, true);
  testing::InitGoogleTest(&argc, argv);
  if (std::optional<Placement> placement = placementFromEnvironment())
    return runRank(*placement);
  return launchRanks(command, numRanks(kMesh), {});
} catch (const std::exception &error) {
  std::cerr << error.what() << "\n";
  return 1;
}
