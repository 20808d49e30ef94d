//===- LaunchTest.cpp - Starting, finding and stopping ranks --------------===//

#include "runtime/launch/Launcher.h"
#include "test/unit/runtime/Testing.h"

#include <csignal>

namespace oslo::runtime {
namespace {

class Launcher : public FolderTest {
protected:
  void launch(const std::string &script, std::vector<std::string> prefix = {}) {
    launchLocalRanks({"sh", "-c", concat("cd ", folder.path(), "; ", script)},
                     3, [&](const std::filesystem::path &) { return prefix; });
  }

  /// Rank 0 starts a process that never ends; then rank 1 runs `ending`.
  void launchAndEnd(const std::string &ending) {
    launch(R"(case $OSLO_RANK in
      0) echo -n $OSLO_RENDEZVOUS >folder; sleep 1000 & echo $! >draft; mv draft pid; wait;;
      1) until [ -e pid ]; do sleep 0.01; done; )" +
           ending + ";; esac");
  }

  void expectNothingLeft() {
    EXPECT_NE(::kill(std::stoi(read("pid")), 0), 0);
    EXPECT_FALSE(std::filesystem::exists(read("folder")));
  }
};

TEST_F(Launcher, TellsEachRankItsPlace) {
  launch("echo $OSLO_SIZE $(stat -c %a $OSLO_RENDEZVOUS) >$OSLO_RANK");
  for (const char *rank : {"0", "1", "2"})
    EXPECT_EQ(read(rank), "3 700\n");
}

TEST_F(Launcher, LeavesTheRanksToAPrefix) {
  launch("echo $WORD $OSLO_RANK >>runs", {"env", "WORD=once"});
  EXPECT_EQ(read("runs"), "once\n");
  EXPECT_ERROR(launch("", {at("missing")}), "no such file");
}

TEST_F(Launcher, StopsEverythingWhenARankFails) {
  EXPECT_ERROR(launchAndEnd("echo why >&2; exit 5"),
               "a rank ended with status 5:\nwhy");
  expectNothingLeft();
}

TEST_F(Launcher, NamesTheSignalThatKilledARank) {
  EXPECT_ERROR(launchAndEnd("kill -9 $$"), "killed by signal 9");
  expectNothingLeft();
}

TEST_F(Launcher, StopsEverythingBeforeDyingOfASignal) {
  EXPECT_EXIT(launchAndEnd("kill -TERM $PPID"),
              testing::KilledBySignal(SIGTERM), "");
  expectNothingLeft();
}

TEST_F(Launcher, KeepsTheFirstReport) {
  reportToLauncher({2, 3, 2, 3, folder.path(), true}, "first");
  reportToLauncher({0, 3, 0, 3, folder.path(), true}, "second");
  EXPECT_EQ(read("report"), "first");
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

} // namespace
} // namespace oslo::runtime
