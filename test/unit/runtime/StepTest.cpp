//===- StepTest.cpp - Flags, batches and settings -------------------------===//

#include "runtime/feed/BatchOrder.h"
#include "runtime/optim/StepSettings.h"
#include "test/unit/runtime/Testing.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

namespace oslo::runtime {
namespace {

using program::Optimizer;
using program::Setting;
using testing::ElementsAre;

FitOptions parse(std::vector<std::string> words) {
  return parseFitOptions(words);
}

TEST(FitOptions, TakesBothSpellings) {
  FitOptions options = parse({"--data", "a", "--lr=1e-3", "--no-shuffle",
                              "--steps", "3", "--lr-schedule", "cosine"});
  EXPECT_EQ(options.rate.peak, 1e-3);
  EXPECT_EQ(options.run.steps, 3);
  EXPECT_EQ(options.rate.schedule, RateSchedule::Cosine);
  EXPECT_FALSE(options.data.shuffle);
  EXPECT_EQ(options.words.front(), "--data=a");
}

TEST(FitOptions, NamesWhatIsWrong) {
  EXPECT_ERROR(parse({}), "add --data");
  EXPECT_ERROR(parse({"--steps", "0"}), "1 or more, but got '0'");
  EXPECT_ERROR(parse({"--steps", "2x"}), "whole number");
  EXPECT_ERROR(parse({"--lr", "nan"}), "finite");
  EXPECT_ERROR(parse({"--loss-scale", "0.5"}), "1 or more");
  EXPECT_ERROR(parse({"--out", "--resume"}), "--out needs a value");
  EXPECT_ERROR(parse({"--resume=0"}), "no value");
  EXPECT_ERROR(parse({"--lr-schedule", "step"}), "cosine, wsd or plateau");
  EXPECT_THROW(parse({"--batch", "2"}), UsageError);
}

std::vector<int64_t> epoch(const BatchOrder &order, int64_t index) {
  std::vector<int64_t> rows;
  for (int64_t i = 0; i < order.stepsPerEpoch(); ++i) {
    int64_t step = index * order.stepsPerEpoch() + i;
    for (int64_t position = 0; position < order.samples(step); ++position)
      rows.push_back(order.sample(step, position).row);
  }
  return rows;
}

TEST(BatchOrder, AnEpochVisitsEveryRowOnce) {
  for (int64_t rows : {1, 2, 18, 256, 257, 5000}) {
    std::vector<int64_t> all(rows), shuffled = epoch({rows, 7, 1}, 2);
    std::iota(all.begin(), all.end(), 0);
    EXPECT_EQ(epoch({rows, 7, std::nullopt}, 2), all);
    std::ranges::sort(shuffled);
    EXPECT_EQ(shuffled, all);
  }
}

TEST(BatchOrder, ShufflesEvenlyBySeedAndEpoch) {
  EXPECT_NE(epoch({50, 7, 1}, 0), epoch({50, 7, 2}, 0));
  std::map<std::vector<int64_t>, int> orders;
  for (int64_t index = 0; index < 2400; ++index)
    ++orders[epoch({4, 4, 1}, index)];
  EXPECT_EQ(orders.size(), 24U);
  for (const auto &[order, count] : orders)
    EXPECT_NEAR(count, 100, 40); // four deviations
}

TEST(BatchOrder, AShortBatchRepeatsItsOwnRows) {
  BatchOrder order{10, 4, std::nullopt};
  EXPECT_EQ(order.samples(2), 2);
  EXPECT_THAT((std::array{order.sample(2, 1).row, order.sample(2, 2).row,
                          order.sample(2, 5).row}),
              ElementsAre(9, 8, 9));
}

TEST(StepSettings, FollowTorch) {
  FitOptions options = parse({"--data=a", "--clip=0"});
  auto word = [&](Setting setting, int64_t step,
                  Optimizer optimizer = Optimizer::AdamW) {
    return stepSettings(options, optimizer, step, /*rate=*/1e-4,
                        3)[int(setting)];
  };
  auto real = [&](auto... arguments) {
    return std::bit_cast<float>(word(arguments...));
  };
  EXPECT_FLOAT_EQ(real(Setting::BiasCorrection1, 1), 0.19F);
  EXPECT_EQ(real(Setting::ClipNorm, 0), INFINITY);
  EXPECT_EQ(real(Setting::WeightDecay, 0), 1);
  EXPECT_EQ(real(Setting::WeightDecay, 0, Optimizer::Sgd), 0);
  EXPECT_EQ(real(Setting::L2Penalty, 0, Optimizer::Sgd), 1);
  uint32_t key = word(Setting::RandomKey, 1);
  EXPECT_NE(word(Setting::RandomKey, 0), key);
  options.run.seed = 1;
  EXPECT_NE(word(Setting::RandomKey, 0), key);
  EXPECT_NE(word(Setting::RandomKey, 1), key);
}

TEST(StepSettings, AdamDoesNotCountSkippedSteps) {
  program::Settings settings =
      stepSettings(parse({"--data=a"}), Optimizer::AdamW, /*step=*/4,
                   /*rate=*/1e-4, 3, {.scale = 8, .skippedSteps = 3});
  auto real = [&](Setting setting) {
    return std::bit_cast<float>(settings[int(setting)]);
  };
  EXPECT_FLOAT_EQ(real(Setting::BiasCorrection1), 0.19F);
  EXPECT_EQ(real(Setting::LossScale), 8);
}

TEST(LossScaling, HalvesOnOverflowAndDoublesAfterTheInterval) {
  LossScaling scaling{.scale = 4};
  std::vector<std::optional<float>> scales;
  for (bool overflowed : {false, true, false, false, false, true, true}) {
    EXPECT_TRUE(scaling.canBackOff());
    scaling.update(overflowed, /*growthInterval=*/2);
    scales.push_back(scaling.scale);
  }
  EXPECT_THAT(scales, ElementsAre(4, 2, 2, 4, 4, 2, 1));
  EXPECT_EQ(scaling.skippedSteps, 3);
  EXPECT_FALSE(scaling.canBackOff());
  scaling.scale = 0x1p127F;
  scaling.update(/*overflowed=*/false, /*growthInterval=*/1);
  EXPECT_EQ(scaling.scale, 0x1p127F);
}

} // namespace
} // namespace oslo::runtime
