//===- NcclTest.cpp - Ranks that share one GPU ----------------------------===//
//
// A process cannot use CUDA after its parent has, so only children do here.
//
//===----------------------------------------------------------------------===//

#include "runtime/Error.h"
#include "runtime/launch/Meeting.h"
#include "runtime/program/Mesh.h"
#include "runtime/support/Pulse.h"
#include "runtime/support/TemporaryFolder.h"
#include "test/unit/cuda/GpuTest.h"

#include <gmock/gmock.h>

#include <sys/wait.h>
#include <thread>
#include <unistd.h>

namespace oslo::runtime::cuda {
namespace {

using program::Axis;
using program::CollectiveKind;
using testing::ElementsAre;

/// The ranks of a test meet there.
std::filesystem::path folder;

constexpr int kRanks = 2, kSkipped = 77;
constexpr uint32_t kBothRanks = 0, kAlone = 1;

program::Program twoStages() {
  program::Program result = programOf(4096);
  result.mesh[indexOf(Axis::Pipeline)] = kRanks;
  result.groups = {{bitOf(Axis::Pipeline), {}}, {bitOf(Axis::Data), {}}};
  result.numEvents = 2;
  result.stages.resize(kRanks, result.stages[0]);
  for (int stage = 0; stage < kRanks; ++stage) {
    program::Message message{.stage = 1 - stage, .buffer = {}};
    result.stages[stage].step.body = {program::Transfer{{message}, {message}}};
    for (uint32_t group : {kBothRanks, kAlone})
      result.stages[stage].step.body.emplace_back(
          program::Collective{.group = group, .source = {}, .destination = {}});
  }
  return result;
}

struct Rank {
  explicit Rank(const Placement &placement)
      : index(placement.rank), channel(*placement.channel),
        device(backend.makeDevice(program, placement)),
        communicator(backend.makeCommunicator(program, placement, *device)) {}
  ~Rank() {
    try {
      channel.check();
      communicator->barrier();
      channel.finish(/*status=*/0);
    } catch (const Verdict &verdict) {
      EXPECT_TRUE(exists(folder / "gave-up")) << verdict.what();
    }
  }

  /// `source()` holds 1, 2, 3 ... on rank 0 and 10, 20, 30 ... on rank 1.
  void fillSource() {
    std::vector<float> values;
    for (int i = 1; i <= 8; ++i)
      values.push_back(index == 0 ? i : 10 * i);
    device->upload(source(), values.data(), values.size() * sizeof(float));
  }

  /// Adds up the first four of `source()`, in place.
  void startSum(uint32_t event) {
    communicator->collective({.group = kBothRanks,
                              .count = 4,
                              .source = {},
                              .destination = {},
                              .event = event},
                             source(), source());
  }

  std::vector<float> read(size_t count) {
    std::vector<float> values(count);
    device->download(values.data(), destination(), count * sizeof(float));
    return values;
  }

  /// On two blocks of two.
  std::vector<float> run(CollectiveKind kind, uint32_t group = kBothRanks,
                         program::Reduction reduction = {}) {
    fillSource();
    communicator->collective(
        {kind, reduction, group, program::DType::F32, 2, 2, {}, {}}, source(),
        destination());
    return read(kind == CollectiveKind::AllGather && group == kBothRanks ? 8
                                                                         : 4);
  }

  std::byte *source() { return device->arena(); }
  std::byte *destination() { return source() + program::kAlignment; }

  int index;
  SideChannel &channel;
  program::Program program = twoStages();
  CudaBackend backend;
  std::unique_ptr<Device> device;
  std::unique_ptr<Communicator> communicator;
};

bool waitForFile(const std::filesystem::path &path) {
  for (int tries = 0; tries < 3000 && !exists(path); ++tries)
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  return exists(path);
}

using Body = void (*)(const Placement &);

int runRank(Placement placement, Body body, double timeout) {
  setenv("OSLO_SHARE_GPU", "1", /*overwrite=*/1);
  if (!whyNoGpu().empty())
    return kSkipped;
  LaunchOptions options;
  options.timeoutSeconds = timeout;
  Meeting meeting(placement, options, folder, [](const Verdict &) {});
  placement.channel = &meeting.channel();
  EXPECT_NO_THROW(body(placement));
  std::fflush(nullptr);
  return testing::Test::HasFailure();
}

void runRanks(Body body, double timeout = 120) {
  TemporaryFolder scratch;
  folder = scratch.path();
  std::fflush(nullptr);
  for (int rank = 0; rank < kRanks; ++rank)
    if (fork() == 0)
      _exit(runRank({rank, kRanks, rank, kRanks}, body, timeout));
  std::vector<int> statuses;
  for (int status = 0; wait(&status) > 0;)
    statuses.push_back(WIFEXITED(status) ? WEXITSTATUS(status) : -1);
  if (statuses == std::vector(kRanks, kSkipped))
    GTEST_SKIP() << "this machine has no usable NVIDIA GPU";
  EXPECT_THAT(statuses, ElementsAre(0, 0));
}

TEST(Nccl, ExchangesTensors) {
  runRanks([](const Placement &placement) {
    Rank rank(placement);
    using Floats = std::vector<float>;
    bool first = rank.index == 0;
    Floats ones{1, 2, 3, 4}, tens{10, 20, 30, 40};
    EXPECT_THAT(rank.run(CollectiveKind::AllReduce),
                ElementsAre(11, 22, 33, 44));
    EXPECT_EQ(rank.run(CollectiveKind::AllReduce, kBothRanks,
                       program::Reduction::Max),
              tens);
    EXPECT_THAT(rank.run(CollectiveKind::AllGather),
                ElementsAre(1, 2, 10, 20, 3, 4, 30, 40));
    EXPECT_EQ(rank.run(CollectiveKind::ReduceScatter),
              (first ? Floats{11, 22, 55, 66} : Floats{33, 44, 77, 88}));
    EXPECT_EQ(rank.run(CollectiveKind::AllGather, kAlone), first ? ones : tens);

    PeerBuffer send{1 - rank.index, rank.source(), 16};
    PeerBuffer receive{1 - rank.index, rank.destination(), 16};
    rank.communicator->transfer({&send, 1}, {&receive, 1},
                                /*event=*/std::nullopt);
    EXPECT_EQ(rank.read(4), first ? tens : ones);
    EXPECT_EQ(rank.communicator->maxOverRanks(first ? 7 : 5ULL << 32),
              5ULL << 32);
  });
}

TEST(Nccl, DealsAndPermutes) {
  runRanks([](const Placement &placement) {
    Rank rank(placement);
    using Floats = std::vector<float>;
    bool first = rank.index == 0;
    Floats ones{1, 2, 3, 4}, tens{10, 20, 30, 40};
    EXPECT_EQ(rank.run(CollectiveKind::AllToAll),
              (first ? Floats{1, 2, 10, 20} : Floats{3, 4, 30, 40}));
    auto permute = [&](std::vector<int64_t> sources) {
      rank.communicator->collective({.kind = CollectiveKind::Permute,
                                     .count = 4,
                                     .source = {},
                                     .destination = {},
                                     .sources = std::move(sources)},
                                    rank.source(), rank.destination());
      return rank.read(4);
    };
    EXPECT_EQ(permute({1, 0}), first ? tens : ones);
    EXPECT_EQ(permute({0, 1}), first ? ones : tens);
  });
}

TEST(Nccl, ComputesWhileACollectiveWaitsForItsPeer) {
  runRanks([](const Placement &placement) {
    Rank rank(placement);
    std::filesystem::path computed = folder / "computed";
    rank.fillSource();
    EXPECT_TRUE(rank.index == 0 || waitForFile(computed));
    rank.startSum(/*event=*/0);
    rank.device->fill(rank.destination(), 16, /*value=*/0);
    EXPECT_THAT(rank.read(4), testing::Each(0));
    std::filesystem::create_directory(computed);
    rank.device->await(0);
    std::vector<float> sums(4);
    rank.device->download(sums.data(), rank.source(), 16);
    EXPECT_THAT(sums, ElementsAre(11, 22, 33, 44));
  });
}

TEST(Nccl, KeepsOneOrderWithAndWithoutEvents) {
  runRanks([](const Placement &placement) {
    Rank rank(placement);
    PeerBuffer send{1 - rank.index, rank.source(), 16};
    PeerBuffer receive{1 - rank.index, rank.destination(), 16};
    rank.fillSource();
    rank.startSum(/*event=*/0);
    rank.startSum(/*event=*/1);
    rank.communicator->transfer({&send, 1}, {&receive, 1},
                                /*event=*/std::nullopt);
    EXPECT_THAT(rank.read(4), ElementsAre(22, 44, 66, 88));
    rank.startSum(/*event=*/0);
    rank.communicator->transfer({&send, 1}, {&receive, 1}, /*event=*/1);
    rank.communicator->barrier();
    EXPECT_THAT(rank.read(4), ElementsAre(44, 88, 132, 176));
  });
}

TEST(Nccl, AsksForOneOrderOfLaunchesUnlessToldNotTo) {
  static constexpr const char *kVariable = "NCCL_LAUNCH_ORDER_IMPLICIT";
  runRanks([](const Placement &placement) {
    if (placement.rank == 0)
      unsetenv(kVariable);
    else
      setenv(kVariable, "0", /*overwrite=*/1);
    Rank rank(placement);
    EXPECT_STREQ(std::getenv(kVariable), rank.index == 0 ? "1" : "0");
    PeerBuffer send{1 - rank.index, rank.source(), 4};
    PeerBuffer receive{1 - rank.index, rank.destination(), 4};
    rank.fillSource();
    rank.communicator->transfer({&send, 1}, {&receive, 1}, /*event=*/0);
    rank.device->await(0);
    EXPECT_THAT(rank.read(1), ElementsAre(rank.index == 0 ? 10 : 1));
  });
}

constexpr double kShortTimeout = 4;

auto blamesRankOne() {
  return testing::ThrowsMessage<Verdict>(testing::ContainsRegex(
      "^rank 1 .* has made no progress .*; rank 0 waits in all_reduce pp"));
}

TEST(Nccl, WaitsForASlowRank) {
  runRanks(
      [](const Placement &placement) {
        Rank rank(placement);
        for (int piece = 0; rank.index == 1 && piece < 12 * kShortTimeout;
             ++piece) {
          std::this_thread::sleep_for(std::chrono::milliseconds(100));
          noteProgress();
        }
        EXPECT_THAT(rank.run(CollectiveKind::AllReduce),
                    ElementsAre(11, 22, 33, 44));
      },
      kShortTimeout);
}

TEST(Nccl, GivesUpFarAheadOfAStalledRank) {
  runRanks(
      [](const Placement &placement) {
        Rank rank(placement);
        std::filesystem::path gaveUp = folder / "gave-up";
        if (rank.index == 0) {
          // No kernel waits for these, so only the throttle can notice.
          auto runAhead = [&] {
            for (int i = 0; i < 500; ++i)
              rank.startSum(/*event=*/0);
          };
          EXPECT_THAT(runAhead, blamesRankOne());
          std::filesystem::create_directory(gaveUp);
        }
        EXPECT_TRUE(waitForFile(gaveUp));
      },
      kShortTimeout);
}

TEST(Nccl, GivesUpOnAStalledRank) {
  runRanks(
      [](const Placement &placement) {
        Rank rank(placement);
        std::filesystem::path gaveUp = folder / "gave-up";
        if (rank.index == 0) {
          EXPECT_THAT([&] { rank.run(CollectiveKind::AllReduce); },
                      blamesRankOne());
          // The abort has freed the stream.
          rank.read(1);
          std::filesystem::create_directory(gaveUp);
        }
        EXPECT_TRUE(waitForFile(gaveUp));
      },
      kShortTimeout);
}

} // namespace
} // namespace oslo::runtime::cuda
