//===- LaunchTest.cpp - Placing, starting and ending ranks ----------------===//

#include "runtime/launch/Hostfile.h"
#include "runtime/launch/Launcher.h"
#include "runtime/launch/Placement.h"
#include "test/unit/runtime/Testing.h"

#include <csignal>
#include <sched.h>
#include <thread>

namespace oslo::runtime {
namespace {

using testing::ElementsAre;

/// Its ranks are scripts, which never reach the hub.
class Launcher : public FolderTest {
protected:
  /// Rank 0 starts a process that never ends; then rank 1 runs `ending`.
  void launchAndEnd(const std::string &ending) {
    LaunchOptions options;
    options.timeoutSeconds = 5;
    launchRanks({"sh", "-c",
                 concat("cd ", folder.path(), R"(
      case $OSLO_RANK/$OSLO_SIZE/$OSLO_LOCAL_RANK/$OSLO_LOCAL_SIZE in
      0/2/0/2) sleep 1000 & echo $! >draft; mv draft pid; wait;;
      1/2/1/2) until [ -e pid ]; do sleep 0.01; done; )",
                        ending, ";; esac")},
                2, options);
  }

  void TearDown() override { EXPECT_NE(::kill(std::stoi(read("pid")), 0), 0); }
};

TEST_F(Launcher, StopsEverythingWhenARankFails) {
  EXPECT_ERROR(launchAndEnd("exit 5"), ") ended with status 5");
}

TEST_F(Launcher, NamesTheSignalThatKilledARank) {
  EXPECT_ERROR(launchAndEnd("kill -9 $$"), ") was killed by signal 9");
}

class Hostfile : public FolderTest {
protected:
  std::vector<Host> place(const std::string &text, int ranks,
                          std::optional<int64_t> each = {}) {
    return readHostfile(write("hosts", text), ranks, each);
  }
};

TEST_F(Hostfile, PlacesRanksInTheOrderOfItsLines) {
  EXPECT_THAT(
      place("# rack 1\r\nb slots=3 # old\r\n\r\nme@a\r\nc", 7),
      ElementsAre(Host{"b", 0, 3}, Host{"me@a", 3, 2}, Host{"c", 5, 2}));
  EXPECT_THAT(place("a\nb\na\n", 6, 2),
              ElementsAre(Host{"a", 0, 4}, Host{"b", 4, 2}));
}

TEST_F(Hostfile, MustPlaceEveryRankAndNoMore) {
  EXPECT_ERROR(place("a\nb\n", 3), "cannot take equal shares of 3 ranks");
  EXPECT_ERROR(place("a slots=4\nb\n", 4), "cannot take equal shares of 0");
  EXPECT_ERROR(place("a\nb\n", 4, 3), "places 6 ranks, but this program was "
                                      "planned for 4");
  EXPECT_ERROR(place("# none\n", 4), "names no host");
  EXPECT_ERROR(readHostfile(at("missing"), 4, {}), "no such file");
  EXPECT_ERROR(readHostfile(folder.path(), 4, {}), "is a directory");
}

TEST_F(Hostfile, TakesOnlyNamesAndSlots) {
  for (const char *line :
       {"-v", "a;b", "$(a)", "a 2", "a slots=0", "a slots=x", "a slots=1 b"})
    EXPECT_ERROR(place(concat("first\n", line), 2), "line 2 of") << line;
}

class Environment : public testing::Test {
protected:
  void set(const std::map<std::string, std::string> &variables) {
    for (const auto &[name, value] : variables) {
      ::setenv(name.c_str(), value.c_str(), /*overwrite=*/1);
      names.push_back(name);
    }
  }
  void TearDown() override {
    for (const std::string &name : names)
      ::unsetenv(name.c_str());
  }
  static std::array<int, 4> place() {
    Placement found = placementFromEnvironment().value();
    return {found.rank, found.size, found.localRank, found.localSize};
  }

  std::vector<std::string> names;
};

TEST_F(Environment, TheInnermostLauncherWins) {
  set({{"SLURM_PROCID", "9"}, {"SLURM_LOCALID", "1"}});
  EXPECT_FALSE(placementFromEnvironment()) << "a batch script is no rank";
  set({{"SLURM_STEP_NUM_TASKS", "16"}, {"SLURM_STEP_TASKS_PER_NODE", "8(x2)"}});
  EXPECT_EQ(place(), (std::array{9, 16, 1, 8}));
  set({{"OMPI_COMM_WORLD_RANK", "0"},
       {"OMPI_COMM_WORLD_SIZE", "2"},
       {"OMPI_COMM_WORLD_LOCAL_RANK", "0"},
       {"OMPI_COMM_WORLD_LOCAL_SIZE", "1"}});
  EXPECT_EQ(place(), (std::array{0, 2, 0, 1}));
  set({{"RANK", "3"},
       {"WORLD_SIZE", "4"},
       {"LOCAL_RANK", "1"},
       {"LOCAL_WORLD_SIZE", "2"}});
  EXPECT_EQ(place(), (std::array{3, 4, 1, 2}));
  set({{"RANK", "4"}});
  EXPECT_ERROR(place(), "rank 4 of 4");
  set({{"RANK", "x"}});
  EXPECT_ERROR(place(), "RANK must be a whole number");
}

TEST_F(Environment, NodesOfSlurmMayHaveUnequalShares) {
  set({{"SLURM_PROCID", "11"},
       {"SLURM_LOCALID", "5"},
       {"SLURM_STEP_NUM_TASKS", "14"},
       {"SLURM_STEP_TASKS_PER_NODE", "3(x2),6,2"},
       {"SLURM_NODEID", "2"}});
  EXPECT_EQ(place(), (std::array{11, 14, 5, 6}));
  set({{"SLURM_NODEID", "4"}});
  EXPECT_ERROR(place(), "no entry for node 4");
}

TEST_F(Environment, MpichsLauncherIsKnownAndOthersOfItsKindAreRefused) {
  set({{"PMI_RANK", "5"}, {"PMI_SIZE", "8"}});
  EXPECT_ERROR(place(), "PMI_SIZE are set, but not MPI_LOCALRANKID");
  set({{"SLURM_PROCID", "1"},
       {"SLURM_LOCALID", "0"},
       {"SLURM_STEP_NUM_TASKS", "2"}});
  EXPECT_EQ(place(), (std::array{1, 2, 0, 1})) << "srun sets them too";
  set({{"MPI_LOCALRANKID", "1"}, {"MPI_LOCALNRANKS", "4"}});
  EXPECT_EQ(place(), (std::array{5, 8, 1, 4}));
}

TEST_F(Environment, AShellOfSlurmLeavesTheRanksToTheBinary) {
  set({{"SLURM_PROCID", "0"},
       {"SLURM_LOCALID", "0"},
       {"SLURM_STEP_NUM_TASKS", "1"},
       {"SLURM_STEP_TASKS_PER_NODE", "1"}});
  EXPECT_FALSE(placementFromEnvironment());
}

TEST(Cores, AreSharedOutAmongTheRanks) {
  cpu_set_t allowed, taken{};
  ::sched_getaffinity(0, sizeof(allowed), &allowed);
  int ranks = std::min(2, CPU_COUNT(&allowed)), total = 0;
  for (int rank = 0; rank < ranks; ++rank)
    std::jthread([&] {
      bindToCores({rank, ranks, rank, ranks});
      cpu_set_t own;
      ::sched_getaffinity(0, sizeof(own), &own);
      total += CPU_COUNT(&own);
      CPU_OR(&taken, &taken, &own);
    }).join();
  EXPECT_TRUE(CPU_EQUAL(&taken, &allowed));
  EXPECT_EQ(total, CPU_COUNT(&allowed));
}

} // namespace
} // namespace oslo::runtime
