//===- ControlTest.cpp - Rates, metrics and callbacks' answers ------------===//

#include "runtime/control/Callback.h"
#include "runtime/control/Schedule.h"
#include "runtime/control/Steering.h"
#include "runtime/options/FitOptions.h"
#include "test/unit/runtime/Testing.h"

#include <random>

namespace oslo::runtime {
namespace {

using Check = Steering::Check;
using testing::ElementsAre;

FitOptions parse(const std::string &flags) {
  std::istringstream text("--data=a " + flags);
  return parseFitOptions(
      std::vector<std::string>{std::istream_iterator<std::string>(text), {}});
}

Steering steer(const std::string &flags, const Entries &entries = {}) {
  FitOptions options = parse(flags);
  return {options.monitor, options.rate, /*totalSteps=*/1000, entries};
}

Entries entriesOf(const Steering &steering) {
  Entries entries;
  steering.save(entries);
  return entries;
}

bool observe(Steering &steering, int64_t step, double value,
             Check check = Check::Regular) {
  std::array<Statistic, 2> metrics{
      {{"val_loss", value}, {"val_accuracy", value}}};
  return steering.observe(
      {.step = step, .loss = value, .samples = step, .validation = metrics},
      check);
}

TEST(Schedule, WarmsUpAndDecays) {
  auto rate = [](const std::string &flags, int64_t step) {
    return scheduledRate(parse("--lr=8 --warmup=2 " + flags).rate, step,
                         /*totalSteps=*/6);
  };
  EXPECT_EQ(rate("", 1), 4);
  EXPECT_EQ(rate("", 5), 8);
  EXPECT_EQ(rate("--lr-schedule=linear", 5), 2);
  EXPECT_DOUBLE_EQ(rate("--lr-schedule=cosine", 3), 4 + std::sqrt(8));
  EXPECT_EQ(rate("--lr-schedule=wsd", 5), 8) << "a tenth of 6 steps is none";
}

TEST(Schedule, RefusesWhatCannotBeObeyed) {
  EXPECT_ERROR(parse("--min-lr=1 --lr-schedule=linear"), "above the --lr");
  EXPECT_ERROR(parse("--min-lr=1e-5"), "--min-lr needs an --lr-schedule");
  EXPECT_ERROR(parse("--decay-steps=3"), "needs --lr-schedule wsd");
  EXPECT_ERROR(parse("--plateau-patience=3"), "needs --lr-schedule plateau");
  EXPECT_ERROR(parse("--plateau-factor=1"), "below 1");
  EXPECT_ERROR(parse("--steps=1 --epochs=1"), "drop one");
  EXPECT_ERROR(checkSchedule(parse("--lr-schedule=cosine").rate, std::nullopt),
               "give --steps");
  EXPECT_ERROR(
      checkSchedule(parse("--lr-schedule=wsd --warmup=3 --decay-steps=3").rate,
                    5),
      "do not fit the run's 5 steps");
}

TEST(Steering, NeedsItsMetric) {
  auto check = [](const std::string &flags, std::vector<std::string> keys) {
    FitOptions options = parse(flags);
    checkMetric(options.monitor, options.rate, keys);
  };
  EXPECT_ERROR(check("--keep-best", {}), "add --val-data");
  EXPECT_ERROR(check("--early-stop=1 --monitor=f1", {"val_loss"}),
               "needs val_loss, or loss");
  EXPECT_ERROR(check("--monitor=loss", {}), "needs --keep-best");
  EXPECT_NO_THROW(check("--lr-schedule=plateau --monitor=loss", {}));
}

TEST(Steering, ASmallGainIsTheBestButCostsPatience) {
  Steering steering =
      steer("--keep-best --early-stop=3 --early-stop-delta=0.5");
  std::vector<bool> kept;
  for (double value : {double(NAN), 3.0, 2.75, 2.75, 2.6}) {
    EXPECT_FALSE(steering.hasLostPatience());
    kept.push_back(observe(steering, std::ssize(kept) + 1, value));
  }
  EXPECT_THAT(kept, ElementsAre(false, true, true, false, true));
  EXPECT_TRUE(steering.hasLostPatience());
  EXPECT_FALSE(steer("--early-stop=4", entriesOf(steering)).hasLostPatience());
  Steering other =
      steer("--early-stop=3 --monitor=val_accuracy", entriesOf(steering));
  EXPECT_FALSE(other.hasLostPatience() || other.best());
}

TEST(Steering, AnAccuracyShouldRise) {
  Steering steering =
      steer("--keep-best --monitor=val_accuracy --early-stop=1");
  EXPECT_TRUE(observe(steering, 1, 0.5));
  EXPECT_TRUE(observe(steering, 2, 0.75));
  EXPECT_FALSE(observe(steering, 3, 0.25, Check::Last));
  EXPECT_FALSE(steering.hasLostPatience());
  EXPECT_EQ(steering.best().value_or(Steering::Best{}).value, 0.75);
}

TEST(Steering, TheLossIsAMeanOverSamples) {
  Steering steering = steer("--keep-best --monitor=loss");
  observe(steering, 1, 8, Check::None);
  observe(steering, 3, 4);
  EXPECT_EQ(steering.best().value_or(Steering::Best{}).value, 5);
}

TEST(Steering, ResumingAtEveryStepChangesNothing) {
  const std::string flags =
      "--lr=1 --warmup=7 --lr-schedule=plateau --plateau-factor=0.9 "
      "--plateau-patience=2 --plateau-cooldown=2 --keep-best --early-stop=9 "
      "--monitor=loss";
  std::mt19937 random(1);
  Steering whole = steer(flags);
  Entries entries;
  for (int64_t step = 1; step < 300; ++step) {
    Steering resumed = steer(flags, entries);
    ASSERT_EQ(resumed.rate.at(step - 1), whole.rate.at(step - 1));
    ASSERT_EQ(resumed.hasLostPatience(), whole.hasLostPatience());
    double value = std::uniform_real_distribution<>()(random);
    Check check = step % 3 == 0 ? Check::Regular : Check::None;
    ASSERT_EQ(observe(resumed, step, value, check),
              observe(whole, step, value, check));
    entries = entriesOf(resumed);
  }
  EXPECT_LT(whole.rate.at(300), 0.5);
}

TEST(RateControl, AnotherPeakIsObeyed) {
  const std::string flags =
      "--lr-schedule=plateau --plateau-patience=0 --plateau-factor=0.5 --lr=";
  Steering steering = steer(flags + "8");
  observe(steering, 1, 1);
  observe(steering, 2, 1);
  steering.rate.hold(3);
  EXPECT_EQ(steer(flags + "8", entriesOf(steering)).rate.at(2), 3);
  EXPECT_EQ(steer(flags + "2", entriesOf(steering)).rate.at(2), 1);
  steering.rate.hold(std::nullopt);
  EXPECT_EQ(steering.rate.at(2), 4);
}

TEST(Callback, AnswersInWords) {
  EXPECT_FALSE(parseDecision("").setsRate);
  Decision decision = parseDecision("lr=0 save stop");
  EXPECT_TRUE(decision.stops && decision.saves && decision.setsRate);
  EXPECT_EQ(decision.rate(), 0);
  EXPECT_TRUE(parseDecision("lr=").setsRate);
  EXPECT_EQ(parseDecision("lr=").rate(), std::nullopt);
  EXPECT_ERROR(parseDecision("lr=nan"), "answered 'lr=nan'");
}

} // namespace
} // namespace oslo::runtime
