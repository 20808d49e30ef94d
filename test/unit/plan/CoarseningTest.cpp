//===- CoarseningTest.cpp - Timelines cut down to size --------------------===//

#include "passes/plan/simulate/Coarsening.h"

#include <gtest/gtest.h>

using namespace oslo;

constexpr int64_t kTasks = 100;
constexpr int64_t kParts = 20;

/// One stage, whose tasks each take 1,000 ticks more than the one before.
static Recording recordSlowingTasks() {
  Recording recording;
  unsigned task = recording.add(Activity{Activity::Task, "forward"});
  unsigned kernels = recording.add(Activity{.cause = "compute"});
  Recording::Body stage;
  for (int64_t microbatch = 0; microbatch < kTasks; ++microbatch) {
    int64_t ticks = 1'000'000 + 1000 * microbatch;
    Recording::Body body{.time = {ticks}};
    for (int64_t part = 0; part < kParts; ++part)
      body.parts.push_back({kernels, part * ticks / kParts, ticks / kParts});
    stage.parts.push_back(
        {task, stage.time[0], ticks, recording.add(body), microbatch});
    stage.time[0] += ticks;
  }
  recording.stages.push_back(stage);
  return recording;
}

static void expectSameTotals(const Recording &exact, const Recording &coarse) {
  int64_t length = 0;
  int64_t compute = 0;
  int64_t tasks = 0;
  for (const Slice &part : coarse.stages[0].parts) {
    EXPECT_EQ(part.start, length);
    length += part.ticks;
    compute += coarse.bodies[*part.body]->time[0];
    const Activity &activity = coarse.activities[part.activity];
    tasks += activity.kind == Activity::Fold ? activity.index : 1;
  }
  EXPECT_EQ(length, exact.stages[0].time[0]);
  EXPECT_EQ(compute, length);
  EXPECT_EQ(tasks, kTasks);
}

TEST(Coarsening, KeepsWhatFits) {
  Recording exact = recordSlowingTasks();
  CoarseRecording coarse = coarsen(exact, 10'000);
  EXPECT_EQ(coarse.folded, 0);
  EXPECT_EQ(coarse.tolerance, 0);
  EXPECT_EQ(coarse.recording.stages, exact.stages);
}

TEST(Coarsening, SharesBodiesBeforeItLeavesOutTasks) {
  Recording exact = recordSlowingTasks();
  auto [coarse, folded, tolerance] = coarsen(exact, 500);
  EXPECT_EQ(folded, 0);
  EXPECT_DOUBLE_EQ(tolerance, 0.01);
  EXPECT_EQ(coarse.bodies.size(), 10U);
  for (const Slice &task : coarse.stages[0].parts)
    EXPECT_LE(std::abs(coarse.bodies[*task.body]->time[0] - task.ticks),
              task.ticks / 100);
  expectSameTotals(exact, coarse);
}

TEST(Coarsening, FoldsTheMiddleOfALongStep) {
  Recording exact = recordSlowingTasks();
  auto [coarse, folded, tolerance] = coarsen(exact, 100);
  EXPECT_GT(folded, 0.4);
  const std::vector<Slice> &parts = coarse.stages[0].parts;
  EXPECT_LT(parts.size(), 75U);
  EXPECT_EQ(parts.front().microbatch, 0);
  EXPECT_EQ(parts.back().microbatch, kTasks - 1);
  expectSameTotals(exact, coarse);
}
