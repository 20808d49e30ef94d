//===- StateTest.cpp - Loading and saving shards --------------------------===//

#include "runtime/execute/Shard.h"
#include "runtime/save/Save.h"
#include "runtime/state/Initializer.h"
#include "runtime/state/Sources.h"
#include "runtime/support/Float16.h"
#include "test/unit/runtime/Meshes.h"
#include "test/unit/runtime/Testing.h"
#include "test/unit/runtime/ToyModel.h"

#include <algorithm>
#include <numeric>

namespace oslo::runtime {
namespace {

using namespace program;
using testing::ElementsAre;
using Runs = std::vector<Shard::Run>;

Runs runsOf(const Sharding &sharding, int64_t tensor, int64_t begin,
            int64_t end) {
  Runs runs;
  Shard(meshOf(1, 1, 1, 2), sharding, pointAt(0, 0, 0, tensor))
      .forEachRun(begin, end, [&](Shard::Run run) { runs.push_back(run); });
  return runs;
}

TEST(Shard, RunsAreLongAndSkipPadding) {
  AxisSet cut = bitOf(Axis::Tensor);
  EXPECT_EQ(runsOf({}, 1, 0, 1), (Runs{{0, 0, 1}}));
  EXPECT_EQ(runsOf({{3, 4}, {2, 4}, {cut, 0}}, 1, 0, 8), (Runs{{0, 8, 4}}));
  EXPECT_EQ(runsOf({{3, 5}, {3, 3}, {0, cut}}, 1, 1, 7),
            (Runs{{1, 4, 1}, {3, 8, 2}, {6, 13, 1}}));
  EXPECT_EQ(runsOf({{3, 5}, {3, 3}, {0, cut}}, 1, 2, 4), (Runs{{3, 8, 1}}));
  EXPECT_EQ(runsOf({{2, 2, 3}, {2, 1, 3}, {0, cut, 0}}, 1, 0, 6),
            (Runs{{0, 3, 3}, {3, 9, 3}}));
  EXPECT_EQ(runsOf({{2, 1}, {2, 1}, {0, cut}}, 1, 0, 2), Runs{});
}

TEST(Initializer, IsNormalAndAFunctionOfTheIndex) {
  Parameter parameter;
  parameter.mean = 1;
  parameter.deviation = 2;
  std::vector<float> all(100000), part(2);
  Initializer(parameter, 0)(0, all);
  auto share = [&](float below) {
    return double(
               std::ranges::count_if(all, [&](float x) { return x < below; })) /
           double(all.size());
  };
  EXPECT_NEAR(share(-3), 0.0228, 0.002);
  EXPECT_NEAR(share(1), 0.5, 0.006);
  EXPECT_NEAR(share(3), 0.8413, 0.005);
  Initializer(parameter, 0)(3, part);
  EXPECT_THAT(part, ElementsAre(all[3], all[4]));
  Initializer(parameter, 1)(3, part);
  EXPECT_NE(part[0], all[3]);
  parameter.name = "other";
  Initializer(parameter, 0)(3, part);
  EXPECT_NE(part[0], all[3]);
}

class State : public FolderTest {
protected:
  /// Tensor `i` holds i * `step`, then the numbers that follow.
  WholeTensors weights(const std::vector<NamedShape> &shapes, float step = 0) {
    std::string bytes = layOutSafetensors(shapes, {}).header;
    for (size_t i = 0; i < shapes.size(); ++i) {
      std::vector<float> values(numElements(shapes[i].shape));
      std::iota(values.begin(), values.end(), float(i) * step);
      bytes += bytesOf(values);
    }
    return openModel(write("in.safetensors", bytes));
  }

  Rank start(int index = 0) {
    Placement placement;
    communicator = backend.makeCommunicator(
        program, placement, *(device = backend.makeDevice(program, placement)));
    return {program, index, *device, *communicator};
  }

  Program program = toy::makeProgram(meshOf(1, 1, 1, 1));
  cpu::CpuBackend backend;
  std::unique_ptr<Device> device;
  std::unique_ptr<Communicator> communicator;
};

TEST_F(State, FindsWeightsByAnyName) {
  auto names = [&](const std::vector<NamedShape> &shapes) {
    return stateFromWeights(program, weights(shapes), "w").parameters[0].names;
  };
  EXPECT_THAT(names({{"head", {7, 5}}, {"extra", {1}}}), ElementsAre("head"));
  EXPECT_THAT(names({{"head", {7, 5}}, {"table", {7, 5}}}),
              ElementsAre("head", "table"));
  EXPECT_ERROR(names({{"extra", {1}}}), "has no tensor 'table'");
  EXPECT_ERROR(names({{"table", {5, 7}}}),
               "has shape [5, 7], but the model needs [7, 5]");
  WholeTensors untied =
      weights({{"head", {7, 5}}, {"table", {7, 5}}}, /*step=*/1);
  EXPECT_ERROR(
      checkTiedWeights(stateFromWeights(program, untied, "w"), untied, "w"),
      "they differ");
}

TEST_F(State, LoadsAPaddedShardInBothTypes) {
  program = toy::makeProgram(meshOf(1, 1, 1, 2));
  program.parameters[0].computeType = DType::BF16;
  program.stages[0].parameters[0].compute.offset = 256;
  loadState(start(1),
            stateFromWeights(program, weights({{"table", {7, 5}}}), "w"), 0);
  auto *master = reinterpret_cast<float *>(device->arena());
  auto *compute = reinterpret_cast<BFloat16 *>(device->arena() + 256);
  EXPECT_THAT(std::vector(master, master + 6), ElementsAre(3, 4, 0, 8, 9, 0));
  for (int i = 0; i < 21; ++i)
    EXPECT_EQ(float(compute[i]), master[i]);
}

TEST_F(State, EachRankLoadsAndSavesItsShareOfABucket) {
  // A padded shard of 7 x 3 lies at 10 in a bucket that 5 ranks hold 8 of each.
  program = toy::makeProgram(meshOf(1, 5, 1, 2));
  constexpr int64_t kHeld = 8;
  Ref onHost{Ref::Base::HostPool, 0, 256};
  program.stages[0].parameters = {
      {0, onHost, onHost, {}, bitOf(Axis::Data), 10, kHeld}};
  program.stages[0].hostPoolBytes = 512;
  StartingState source =
      stateFromWeights(program, weights({{"table", {7, 5}}}), "w");

  std::vector<float> bucket, total(35);
  for (int index = 0; index < 10; ++index) {
    Rank rank = start(index);
    loadState(rank, source, 0);
    auto *pool = reinterpret_cast<float *>(device->hostPool());
    auto *share = reinterpret_cast<float *>(rank.address(onHost));
    EXPECT_EQ(std::reduce(pool, pool + 128), std::reduce(share, share + kHeld));
    if (index % 2 == 1)
      bucket.insert(bucket.end(), share, share + kHeld);

    // Each rank writes to an empty file, which only the leader renames.
    std::vector<NamedShape> shapes{{"table", {7, 5}}};
    std::string header = layOutSafetensors(shapes, {{"format", "pt"}}).header;
    write(".out.partial", header);
    std::vector<SavedTensor> saved{{"table", 0, {}}};
    saveTensors(rank, saved, at("out"));
    std::string bytes = read(index == 0 ? "out" : ".out.partial");
    bytes.resize(header.size() + total.size() * sizeof(float));
    std::ranges::transform(
        total, valuesOf(openWeights(write("part", bytes)).at("table")),
        total.begin(), std::plus());
  }
  std::vector<float> wanted(5 * kHeld);
  for (int row = 0; row < 7; ++row)
    for (int column = 0; column < 2; ++column)
      wanted[10 + 3 * row + column] = float(5 * row + 3 + column);
  EXPECT_EQ(bucket, wanted);
  EXPECT_EQ(total, valuesOf(*source.parameters[0].weights))
      << "each written once";
}

TEST_F(State, SurvivesStagingAndShardedFiles) {
  std::vector<int64_t> shape{3, kStagingElements / 2 + 1};
  program.parameters[0].storedShape = shape;
  program.parameters[0].sharding = {shape, shape, {0, 0}};
  program.stages[0].arenaBytes = 4 * numElements(shape);
  WholeTensors source = weights({{"table", shape}});
  Rank rank = start();
  loadState(rank, stateFromWeights(program, source, "w"), 0);

  std::vector<SavedTensor> saved{{"table", 0, {}}, {"head", 0, {}}};
  for (bool sharded : {false, true, false}) {
    saveModel(rank, saved, folder.path(), sharded ? 1000 : UINT64_MAX);
    EXPECT_EQ(std::filesystem::exists(at("model-00002-of-00002.safetensors")),
              sharded);
    EXPECT_EQ(std::filesystem::exists(at(kWeightsIndexFile)), sharded);
    EXPECT_EQ(std::filesystem::exists(at(kWeightsFile)), !sharded);
    EXPECT_TRUE(valuesOf(openWeights(folder.path()).at("head")) ==
                valuesOf(source["table"]));
  }
  EXPECT_EQ(openSafetensors(at(kWeightsFile)).metadata,
            (Metadata{{"format", "pt"}}));
}

} // namespace
} // namespace oslo::runtime
