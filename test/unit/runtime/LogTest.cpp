//===- LogTest.cpp - The log and the progress of a run --------------------===//

#include "runtime/log/Progress.h"
#include "runtime/log/StepLog.h"
#include "test/unit/runtime/Testing.h"

namespace oslo::runtime {
namespace {

using testing::EndsWith;
using testing::HasSubstr;

constexpr SampleWork kWork{.tokens = 1024, .idealSeconds = 0.25};

StepRecord recordOf(int64_t step) {
  return {.step = step,
          .loss = 0.5,
          .gradNorm = 3,
          .learningRate = 0.25,
          .seconds = 2,
          .samples = 4};
}

class Log : public FolderTest {
protected:
  std::string lineOf(const StepRecord &record) {
    std::vector<Field> fields;
    listFields(record, kWork, /*time=*/1798628462.1254, fields);
    return std::string(StepLog(at("log"), 0).append(fields));
  }

  /// A step takes `seconds` by the clock.
  std::string shown(Progress::Setup setup, int64_t steps, double seconds = 2) {
    setup.stream = std::fopen(at("shown").c_str(), "w");
    Progress progress(setup);
    for (int64_t step = 1; step <= steps; ++step)
      progress.show(recordOf(step), double(step) * seconds);
    progress.finish();
    std::fclose(setup.stream);
    return read("shown");
  }
};

TEST_F(Log, ALineIsFlat) {
  StepRecord record = recordOf(2);
  record.peakBytes = 85'899'345'921;
  EXPECT_EQ(lineOf(record),
            R"({"step": 2, "loss": 0.5, "grad_norm": 3, "lr": 0.25, )"
            R"("step_s": 2, "epoch": 1, "time": 1798628462.125, )"
            R"("samples_per_s": 2, "tokens_per_s": 2048, "mfu": 0.5, )"
            R"("data_stall_s": 0, "swap_stall_s": 0, "save_stall_s": 0, )"
            R"("swapped_bytes": 0, "peak_bytes": 85899345921, "host_bytes": 0})"
            "\n");
  EXPECT_EQ(read("log"), lineOf(record));
}

TEST_F(Log, ASkippedStepHasNoNorm) {
  EXPECT_THAT(
      lineOf({.step = 1,
              .gradNorm = INFINITY,
              .seconds = 1,
              .lossScale = 8,
              .skippedSteps = 1}),
      HasSubstr(R"("grad_norm": null, "lr": 0, "step_s": 1, )"
                R"("loss_scale": 8, "good_steps": 0, "skipped_steps": 1,)"));
}

TEST_F(Log, KeepsWholeLinesUpToTheCheckpoint) {
  const std::string two = "{\"step\": 1}\n{\"step\": 2}\n";
  for (size_t size = 0; size <= two.size(); ++size) {
    StepLog cutOff(write("log", two.substr(0, size)), 5);
    EXPECT_EQ(read("log"), two.substr(0, (size + 1) / 12 * 12));
  }
  StepLog(write("log", two), 1).append(std::array{Field{"step", 2, 9}});
  EXPECT_EQ(read("log"), two);
  StepLog damaged(
      write("log", "\n{\"step\": 9\n" + two + std::string(9, '\0') + "\n"), 2);
  EXPECT_EQ(read("log"), "\n{\"step\": 9\n" + two);
}

TEST_F(Log, OneInAnotherFormIsSetAside) {
  StepLog resumed(write("log", "step,loss\n1,0.5\n"), 1);
  EXPECT_EQ(read("log"), "");
  EXPECT_EQ(read("log.old"), "step,loss\n1,0.5\n");
}

TEST_F(Log, ABarIsForTerminals) {
  EXPECT_THAT(shown({nullptr, 64, 4, std::nullopt, kWork}, 1),
              EndsWith("\r\x1b[K█░░░░ 1/4  loss 0.5000  2.05k tokens/s  50.0% "
                       "MFU  0:00:06 left\n"));
  EXPECT_THAT(shown({nullptr, 5, 4}, 1), EndsWith("\r\x1b[K 1/4\n"));
  EXPECT_THAT(shown({nullptr, 80, std::nullopt}, 1),
              EndsWith("\r\x1b[K 1  loss 0.5000  2 samples/s\n"));
}

TEST_F(Log, TheTimeLeftGoesByTheClock) {
  EXPECT_THAT(shown({nullptr, 0, 864'003}, 3, /*seconds=*/3),
              EndsWith("step 3/864003  loss 0.5000  grad norm 3  lr 0.25  2 "
                       "samples/s  30d 0h left\n"));
}

TEST_F(Log, LinesAreSparse) {
  auto steps = [](const std::string &text) {
    std::istringstream lines(text);
    std::vector<int> found;
    for (std::string line; std::getline(lines, line);)
      found.push_back(std::stoi(line.substr(5)));
    return found;
  };
  EXPECT_THAT(steps(shown({nullptr, 0, 99}, 90, /*seconds=*/1)),
              testing::ElementsAre(1, 2, 5, 10, 20, 50, 80, 90));
  EXPECT_THAT(steps(shown({nullptr, 0, 99, 4}, 9)),
              testing::ElementsAre(4, 8, 9));
}

} // namespace
} // namespace oslo::runtime
