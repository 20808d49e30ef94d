//===- CheckpointTest.cpp - Parts, entries and folders --------------------===//

#include "runtime/checkpoint/ModelFolder.h"
#include "runtime/checkpoint/RunFolder.h"
#include "runtime/execute/Shard.h"
#include "runtime/optim/LossScaling.h"
#include "runtime/options/SaveOptions.h"
#include "runtime/save/SaveLayout.h"
#include "runtime/state/Sources.h"
#include "runtime/support/Checksum.h"
#include "test/unit/runtime/Meshes.h"
#include "test/unit/runtime/Testing.h"
#include "test/unit/runtime/ToyModel.h"

#include <numeric>
#include <random>

namespace oslo::runtime {
namespace {

using namespace program;
using testing::ElementsAre;
namespace fs = std::filesystem;

TEST(Checksum, IsCrc32cHoweverItIsCut) {
  EXPECT_EQ(checksum("123456789"), 0xE3069283U);
  EXPECT_EQ(checksum("6789", checksum("12345")), 0xE3069283U);
}

TEST(Entries, KeepEveryBit) {
  Entries entries;
  for (double value : {0.1, -2.2250738585072014e-308, double(INFINITY)}) {
    entries.put("x", value);
    EXPECT_EQ(entries.get<double>("x"), value);
  }
  EXPECT_ERROR(entries.get<int64_t>("x"), "must be a whole number");
  EXPECT_EQ(entries.get<std::string>("y"), std::nullopt);

  LossScaling{1234567.9F, 2, 3}.save(entries);
  LossScaling scaled{.scale = 8}, unscaled;
  scaled.restore(entries);
  unscaled.restore(entries);
  EXPECT_THAT(scaled, testing::FieldsAre(1234567.9F, 2, 3));
  EXPECT_THAT(unscaled, testing::FieldsAre(std::nullopt, 0, 3));
  entries.put("loss_scale", NAN);
  EXPECT_ERROR(scaled.restore(entries), "has the loss_scale 'nan'");
}

TEST(SaveOptions, TakeStepsOrATime) {
  auto parse = [](const std::vector<std::string> &words) {
    SaveOptions options;
    parseFlags("fit", std::array{options.flags()}, words);
    return options;
  };
  EXPECT_EQ(parse({"--save-every=30m"}).everySeconds, 1800);
  EXPECT_EQ(parse({"--save-every=30m", "--save-every=30"}).everySeconds, 0);
  EXPECT_EQ(parse({"--save-memory=1.5MiB"}).snapshotBytes, 3U << 19);
  for (const char *word :
       {"--save-every=1.5", "--save-every=-1", "--save-every=5x",
        "--save-memory=7", "--keep-last=0"})
    EXPECT_THROW(parse({word}), UsageError) << word;
  EXPECT_ERROR(parse({"--resume", "--overwrite"}), "give only one");
}

class CheckpointFiles : public FolderTest {
protected:
  void writePart(const Part &part, std::string_view bytes) {
    PartWriter writer(folder.path(), part);
    // Pieces that end inside blocks.
    for (size_t done = 0; done < bytes.size(); done += 100001)
      writer.append(bytes.substr(done, 100001));
    writer.finish();
  }
};

TEST_F(CheckpointFiles, APartChecksWhatIsReadAndNoMore) {
  std::string bytes(700000, 0), found(300000, 0);
  std::ranges::generate(bytes, std::minstd_rand());
  Part part{"part", bytes.size(), 7};
  writePart(part, bytes);
  auto readAt = [&](const Part &listed, uint64_t offset) {
    PartReader(folder.path(), {listed}).read(0, offset, found);
    return found == bytes.substr(offset, found.size());
  };
  EXPECT_TRUE(readAt(part, 400000));
  EXPECT_THROW(readAt(part, 400001), Damage);
  EXPECT_THROW(readAt({"part", part.bytes, 8}, 0), Damage) << "another step's";

  std::string stored = read("part");
  stored[600000] ^= 4;
  write("part", stored);
  EXPECT_TRUE(readAt(part, 5));
  EXPECT_ERROR(readAt(part, 400000),
               "bytes from 524288 to 700000 do not match");
  write("part", stored.substr(1));
  EXPECT_ERROR(readAt(part, 5),
               "has 700011 bytes, but was written with 700012");
}

/// Each rank's memory holds the global indices of its elements.
TEST_F(CheckpointFiles, AnyLayoutReadsBackWholeAndIsWrittenOnce) {
  std::minstd_rand random(1);
  auto pick = [&](int64_t most) { return 1 + int64_t(random() % most); };
  for (int trial = 0; trial < 60; ++trial) {
    int64_t copies = pick(3), cuts = pick(4);
    Program program = toy::makeProgram(meshOf(1, copies, 1, cuts));
    // The first are large enough for copies to share them.
    std::vector<int64_t> shape{trial < 4 ? 99991 : pick(5), pick(7),
                               2 + pick(3)};
    Sharding sharding{shape, shape, {0, 0, 0}};
    size_t dim = random() % 3;
    sharding.splits[dim] = bitOf(Axis::Tensor);
    sharding.localShape[dim] = (shape[dim] + cuts - 1) / cuts + random() % 2;
    program.parameters[0].sharding = sharding;
    program.parameters[0].storedShape = {numElements(shape)};
    int64_t tile = numElements(sharding.localShape);
    ParameterSlot &slot = program.stages[0].parameters[0] = {};
    if (trial >= 4 && random() % 2) {
      slot.spread = bitOf(Axis::Data);
      slot.first = pick(9);
      slot.held = (slot.first + tile + copies - 1) / copies;
    }

    StartingState start = stateFromSeed(program);
    Manifest manifest;
    manifest.changing = layOutChanging(program, start);
    uint64_t total = 0;
    for (int rank = 0; rank < numRanks(program.mesh); ++rank) {
      StoredPart part(program, slot, coordinatesOf(program.mesh, rank));
      std::vector<float> memory(tile + 9, -1);
      part.shard.forEachRun(part.begin, part.end, [&](Shard::Run run) {
        std::iota(&memory[part.position(run.local)],
                  &memory[part.position(run.local)] + run.length, run.global);
      });
      std::string bytes;
      for (const Extent &extent : listExtents(program, start, rank))
        bytes += bytesOf(memory).substr(extent.skipped, extent.bytes);
      fs::remove(at(manifest.changing.parts[rank].name));
      writePart(manifest.changing.parts[rank], bytes);
      total += bytes.size();
    }
    write(kManifestFile, formatManifest(manifest));
    std::vector<float> found(numElements(shape)), wanted(found.size());
    std::iota(wanted.begin(), wanted.end(), 0);
    Checkpoint(folder.path()).model.at("table").read(0, found);
    EXPECT_TRUE(found == wanted) << "trial " << trial;
    EXPECT_LE(total, cuts * tile * sizeof(float)) << "trial " << trial;
  }
}

TEST_F(CheckpointFiles, NoChangeOfTheManifestPasses) {
  Manifest manifest;
  manifest.step = 12;
  manifest.identity["seed"] = "3";
  std::string text = formatManifest(manifest);
  write(kManifestFile, text);
  EXPECT_EQ(readManifest(folder.path()).step, 12);
  for (size_t i = 0; i + 1 < text.size(); ++i) {
    std::string changed = text;
    changed[i] ^= 1;
    write(kManifestFile, changed);
    EXPECT_THROW(readManifest(folder.path()), Damage) << changed;
  }
}

TEST_F(CheckpointFiles, PruningSparesTheBestAndStrangers) {
  RunFolder run(folder.path());
  for (int64_t step : {9, 10, 11, 200}) {
    makeFolder(run.partialAt(step));
    run.publish(step);
  }
  makeFolder(run.checkpoints / "step-5");
  makeFolder(run.partialAt(300));
  run.linkBest(10);
  run.prune(1, /*bestStep=*/10);
  run.removeLeftovers();
  EXPECT_THAT(run.listSteps(), ElementsAre(200, 10));
  EXPECT_EQ(fs::read_symlink(run.checkpoints / "best"), "step-00000010");
  EXPECT_TRUE(fs::exists(run.checkpoints / "step-5"));
  EXPECT_FALSE(fs::exists(run.partialAt(300)));
  EXPECT_EQ(run.findNewerThanModel(), run.checkpointAt(200));
  run.noteModelAt(200);
  EXPECT_EQ(run.findNewerThanModel(), std::nullopt);
}

TEST_F(CheckpointFiles, PruningWaitsForWeightsThatAreOpen) {
  Manifest manifest;
  manifest.changing.parts = {{"rank-00000.bin", sizeof(float)}};
  TensorRecord &record = manifest.changing.tensors.emplace_back();
  record.names = {"weight"};
  record.shape = record.view = record.tile = {1};
  record.pieces = {{0, 1, 0, 0}};
  RunFolder run(folder.path());
  for (int64_t step : {1, 2})
    writeFiles(run.checkpointAt(step),
               {{kManifestFile, formatManifest(manifest)}});
  WholeTensors model = openModel(run.checkpointAt(1));
  run.prune(1, /*bestStep=*/0);
  EXPECT_THAT(run.listSteps(), ElementsAre(2, 1));
  model.clear();
  run.prune(1, /*bestStep=*/0);
  EXPECT_THAT(run.listSteps(), ElementsAre(2));
}

} // namespace

} // namespace oslo::runtime
