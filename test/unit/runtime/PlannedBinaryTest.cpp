//===- PlannedBinaryTest.cpp - The toy model, as a user runs it -----------===//

#include "runtime/program/PlannedBinary.h"
#include "test/unit/runtime/Meshes.h"
#include "test/unit/runtime/Testing.h"
#include "test/unit/runtime/ToyModel.h"

#include <algorithm>
#include <cmath>
#include <sys/wait.h>
#include <utility>

namespace oslo::runtime {
namespace {

using program::Mesh;
using program::meshOf;
using testing::FloatNear;
using testing::HasSubstr;
using testing::Pointwise;

constexpr Mesh kOneRank = meshOf(1, 1, 1, 1);
constexpr float kRounding = 2e-5F;

class PlannedBinary : public FolderTest {
protected:
  void SetUp() override {
    for (int i = 0; i < 12 * toy::kLength; ++i)
      tokens += char(i * i / 3 % toy::kVocabulary);
    write("data.npy", npyBytes("|u1", "12, 3", tokens));
  }

  int run(const program::Program &program, const std::string &words,
          const std::string &prefix = "") {
    program::writePlannedBinary(TOY_RUNTIME, program, at("trainer"));
    return WEXITSTATUS(
        std::system(concat("cd ", folder.path(), " && ", prefix, " ./trainer ",
                           words, " >stdout 2>stderr")
                        .c_str()));
  }

  int fit(const Mesh &mesh, const std::string &flags,
          const std::string &prefix = "") {
    return run(toy::makeProgram(mesh), "fit --data data.npy --lr 0.1 " + flags,
               prefix);
  }

  std::vector<float> logged(const std::string &out, const std::string &key) {
    std::vector<float> values;
    std::istringstream words(read(out + "/log.jsonl"));
    for (std::string word; words >> word;)
      if (word == '"' + key + "\":")
        words >> values.emplace_back();
    return values;
  }

  void expectSameRun(const std::string &got, const std::string &want) {
    for (const char *key : {"loss", "grad_norm"})
      EXPECT_THAT(logged(got, key),
                  Pointwise(FloatNear(kRounding), logged(want, key)));
    EXPECT_THAT(valuesOf(openWeights(at(got)).at("table")),
                Pointwise(FloatNear(kRounding),
                          valuesOf(openWeights(at(want)).at("table"))));
  }

  void expectOneMessage(const std::string &text) {
    std::string errors = read("stderr");
    EXPECT_THAT(errors, testing::StartsWith("error: "));
    EXPECT_THAT(errors, HasSubstr(text));
    EXPECT_EQ(std::ranges::count(errors, '\n'), 1) << errors;
  }

  void writeWeights(float value) {
    std::vector<NamedShape> shapes{{"head", {toy::kVocabulary, toy::kWidth}}};
    write("w.safetensors",
          layOutSafetensors(shapes, {}).header +
              bytesOf(std::vector(toy::kVocabulary * toy::kWidth, value)));
  }

  std::string tokens;
};

TEST_F(PlannedBinary, LearnsAndKeepsTheNamesOfItsWeights) {
  writeWeights(-3);
  ASSERT_EQ(fit(kOneRank, "--weights w.safetensors --steps 60"), 0)
      << read("stderr");
  std::vector<float> losses = logged("run", "loss");
  ASSERT_EQ(losses.size(), 60U);
  EXPECT_LT(losses.back(), losses.front() / 10);
  EXPECT_THAT(openWeights(at("run")),
              testing::ElementsAre(testing::Key("head")));
  EXPECT_EQ(read("run/config.json"), "{}");
  EXPECT_THAT(read("stdout"), HasSubstr("\nstep 60/60  loss"));
}

TEST_F(PlannedBinary, TrainsTheSameUnderEveryLayout) {
  ASSERT_EQ(fit(kOneRank, "--steps 7 --out one"), 0) << read("stderr");
  for (Mesh mesh :
       {meshOf(1, 3, 2, 1), meshOf(2, 1, 1, 2), meshOf(1, 2, 3, 4)}) {
    ASSERT_EQ(fit(mesh, "--steps 7 --out many --overwrite"), 0)
        << read("stderr");
    EXPECT_EQ(read("stderr"), "");
    expectSameRun("many", "one");
  }
}

TEST_F(PlannedBinary, ResumesUnderAnotherLayout) {
  ASSERT_EQ(fit(kOneRank, "--steps 7 --out whole"), 0);
  ASSERT_EQ(fit(meshOf(1, 1, 1, 2), "--steps 2 --save-every 2 --resume"), 0)
      << read("stderr");
  ASSERT_EQ(fit(kOneRank, "--steps 4 --resume"), 0);
  // Those steps are now in the log but in no checkpoint, as after a crash.
  ASSERT_GT(std::filesystem::remove_all(at("run/checkpoints/step-00000004")),
            0U);
  ASSERT_EQ(fit(meshOf(2, 2, 1, 1), "--steps 7 --save-every 5 --resume"), 0)
      << read("stderr");
  expectSameRun("run", "whole");

  EXPECT_EQ(fit(kOneRank, "--steps 9"), 1);
  expectOneMessage("add --resume");
  EXPECT_EQ(fit(kOneRank, "--steps 9 --resume --seed 3"), 1);
  expectOneMessage("saved with seed 0, but this run has seed 3");
  EXPECT_EQ(fit(kOneRank, "--steps 6 --resume"), 1);
  expectOneMessage("at step 7");
}

TEST_F(PlannedBinary, AFailureOnEveryRankIsToldOnce) {
  writeWeights(NAN);
  EXPECT_EQ(fit(meshOf(1, 2, 1, 2), "--weights w.safetensors"), 1);
  expectOneMessage("the loss of step 1 is not a number");
  EXPECT_EQ(read("run/log.jsonl"), "");
  EXPECT_FALSE(std::filesystem::exists(at("run") / kWeightsFile));
}

TEST_F(PlannedBinary, AFailureOnOneRankStopsTheOthers) {
  std::filesystem::create_directories(at("run/log.jsonl"));
  EXPECT_EQ(fit(meshOf(1, 3, 1, 1), ""), 1);
  expectOneMessage("log.jsonl\": is a directory");
}

TEST_F(PlannedBinary, BadInputIsFoundBeforeTraining) {
  tokens.back() = 7;
  write("bad.npy", npyBytes("|u1", "12, 3", tokens));
  EXPECT_EQ(fit(meshOf(1, 2, 1, 1), "--data bad.npy"), 1);
  expectOneMessage(
      "row 11 of 'input_ids' in \"bad.npy\" holds 7 at position 2");
  EXPECT_FALSE(std::filesystem::exists(at("run")));
  EXPECT_EQ(fit(kOneRank, "--out data.npy"), 1);
  expectOneMessage("cannot write to the folder");
  EXPECT_EQ(fit(kOneRank, "", "OSLO_NUM_THREADS=0"), 1);
  expectOneMessage("OSLO_NUM_THREADS must be");
}

TEST_F(PlannedBinary, RefusesAMachineThatCannotRunIt) {
  program::Program program = toy::makeProgram(meshOf(1, 2, 1, 1));
  program.code.cpuFeatures = {"sse3", "sse4.2", "future"};
  EXPECT_EQ(run(program, "fit"), 1);
  expectOneMessage("kernels need future, which");
  program.code.cpuFeatures.clear();
  program.stages[0].arenaBytes = uint64_t{1} << 50;
  EXPECT_EQ(run(program, "fit"), 1);
  expectOneMessage("need 2048.0 TiB");
  program.stages[0].hostPoolBytes =
      std::exchange(program.stages[0].arenaBytes, 0) / 2;
  EXPECT_EQ(run(program, "fit"), 1);
  expectOneMessage("need 1024.0 TiB");
}

TEST_F(PlannedBinary, WrongUsageExitsWithTwo) {
  EXPECT_EQ(fit(kOneRank, "--batch 2"), 2);
  expectOneMessage("'--batch' is not a flag of fit");
  EXPECT_EQ(run(toy::makeProgram(kOneRank), ""), 2);
  EXPECT_EQ(run(toy::makeProgram(kOneRank), "--help"), 0);
  EXPECT_THAT(read("stdout"), HasSubstr("input_ids [5, 3]"));
}

} // namespace
} // namespace oslo::runtime
