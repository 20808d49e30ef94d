//===- FeedTest.cpp - From data files to batches --------------------------===//

#include "runtime/feed/Feed.h"
#include "runtime/data/DataSpec.h"
#include "test/unit/runtime/Testing.h"
#include "test/unit/runtime/ToyModel.h"

#include <cstring>
#include <numeric>

namespace oslo::runtime {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using Values = std::vector<int32_t>;

TEST(BatchOrder, KeepsTheOrderOfEarlierRuns) {
  BatchOrder order{50, 7, 1};
  EXPECT_THAT((std::array{order.sample(0, 0).row, order.sample(0, 1).row,
                          order.sample(9, 3).row}),
              ElementsAre(12, 45, 44));
}

TEST(BatchOrder, BlendsInProportionAtEveryPoint) {
  constexpr std::array kWeights{5, 1, 3, 1};
  BatchOrder order{
      47, 10, 3, /*dropLast=*/true, {{4, 5}, {30, 6}, {6, 9}, {7, 10}}};
  std::array<std::vector<int64_t>, 4> drawn;
  for (int64_t count = 1; count <= 600; ++count) {
    Sample sample = order.sample((count - 1) / 10, (count - 1) % 10);
    EXPECT_EQ(sample.epoch, std::ssize(drawn[sample.source]) /
                                order.blend[sample.source].rows);
    drawn[sample.source].push_back(sample.row);
    for (size_t source = 0; source < drawn.size(); ++source)
      ASSERT_NEAR(10 * drawn[source].size(), count * kWeights[source],
                  count % 10 ? 10 : 0);
  }
  std::vector<int64_t> all(30);
  std::iota(all.begin(), all.end(), 0);
  std::span first(drawn[1].data(), 30), second(drawn[1].data() + 30, 30);
  EXPECT_TRUE(std::ranges::is_permutation(first, all));
  EXPECT_TRUE(std::ranges::is_permutation(second, all));
  EXPECT_FALSE(std::ranges::equal(first, second));
}

using Spec = FolderTest;

TEST_F(Spec, ParsesWhatItFormats) {
  auto sources = parseDataSpec("a/*.bin:0.1,b:c:2");
  ASSERT_EQ(sources.size(), 2U);
  EXPECT_EQ(sources[1].pattern, "b:c");
  EXPECT_EQ(parseDataSpec(formatDataSpec(sources))[0].weight, 0.1);
  EXPECT_EQ(parseDataSpec(write("a,b:2", ""))[0].pattern, at("a,b:2"));
  EXPECT_ERROR(parseDataSpec("a:1,b"), "only some sources have a weight");
  EXPECT_ERROR(parseDataSpec("a:0,b:1"), "above 0");
  EXPECT_ERROR(parseDataSpec("a:nan"), "above 0");
  EXPECT_ERROR(parseDataSpec("a,"), "without a path");
}

TEST_F(Spec, ListsShardsByTheirNumbers) {
  for (const char *name :
       {"s10.npy", "s9.bin", "s9.idx", ".s1.npy", "notes.txt", "info.json"})
    write(name, "");
  EXPECT_THAT(listShards(folder.path()),
              ElementsAre(at("s9.bin"), at("s10.npy")));
  EXPECT_THAT(listShards(at("s9")), ElementsAre(at("s9.bin")));
  EXPECT_THAT(listShards(at("n*")), ElementsAre(at("notes.txt")));
  EXPECT_ERROR(listShards(at("x*")), "no file matches");
  write("train.bin", "");
  write("val.bin", "");
  EXPECT_ERROR(listShards(folder.path()), "holds both \"train.bin\"");
}

class Feeding : public FolderTest {
protected:
  void takes(std::initializer_list<const char *> names, int64_t batch,
             int64_t length) {
    program.inputs.clear();
    for (const char *name : names)
      program.inputs.push_back({name,
                                {{batch, length}, {batch, length}, {0, 0}},
                                program::DType::I32,
                                /*limit=*/100,
                                kIgnoredLabel});
  }

  Dataset open(const std::string &spec) {
    options.path = spec;
    return {program, program.inputs, options, /*seed=*/0};
  }

  Feed feedOf(const Dataset &dataset) {
    std::vector<program::InputSlot> slots;
    for (uint32_t input = 0; input < program.inputs.size(); ++input)
      slots.push_back({input});
    return {dataset, rank, slots};
  }

  /// Each input's part of the next batch.
  std::vector<Values> next(Feed &feed) {
    std::vector<Values> inputs;
    batch = feed.next([&](size_t, int64_t, std::span<const std::byte> rows) {
      Values &values = inputs.emplace_back(rows.size() / sizeof(int32_t));
      std::memcpy(values.data(), rows.data(), rows.size());
    });
    return inputs;
  }

  std::vector<Values> firstBatch(const std::string &spec,
                                 DataPosition from = {}) {
    Dataset dataset = open(spec);
    Feed feed = feedOf(dataset);
    feed.start(from);
    return next(feed);
  }

  fs::path writeTokens(const std::string &name,
                       const std::vector<uint16_t> &tokens) {
    return write(name, bytesOf(tokens));
  }

  program::Program program = toy::makeProgram(program::makeMesh());
  toy::ToyBackend backend;
  std::unique_ptr<Device> device = backend.makeDevice(program, {});
  std::unique_ptr<Communicator> communicator =
      backend.makeCommunicator(program, {}, *device);
  Rank rank{program, 0, *device, *communicator};
  DataOptions options{.path = "", .shuffle = false};
  Batch batch;
};

TEST_F(Feeding, GoesThroughEpochsFromAnyPosition) {
  takes({"x"}, 2, 2);
  Dataset dataset = open(writeTokens("a.bin", {1, 2, 3, 4, 5, 6, 7}));
  Feed feed = feedOf(dataset);
  feed.start(DataPosition::parse("3 1 0"), /*batches=*/2);
  EXPECT_THAT(next(feed)[0], ElementsAre(5, 6, 5, 6));
  EXPECT_TRUE(batch.samples == 1 && batch.epoch == 3 && batch.endsEpoch);
  EXPECT_EQ(feed.position().format(), "4 0 0");
  EXPECT_THAT(next(feed)[0], ElementsAre(1, 2, 3, 4));
  EXPECT_ERROR(next(feed), "has ended");
  EXPECT_ERROR(feed.start({0, 2}), "has only 2");
  EXPECT_ERROR(DataPosition::parse("1 -1 0"), "position");

  options.dropLast = true;
  EXPECT_EQ(open(at("a.bin")).stepsPerEpoch(), 1);
  EXPECT_ERROR(open(writeTokens("a.bin", {1, 2})), "leaves nothing");
  EXPECT_ERROR(open(writeTokens("a.bin", {1})), "at least 2 tokens");
}

TEST_F(Feeding, FailsWhenTheBadBatchIsDue) {
  takes({"x"}, 1, 2);
  Dataset dataset = open(writeTokens("a.bin", {1, 2, 3, 400}));
  Feed feed = feedOf(dataset);
  feed.start();
  EXPECT_THAT(next(feed)[0], ElementsAre(1, 2));
  EXPECT_ERROR(next(feed), "row 1 of 'x'");
}

TEST_F(Feeding, NoticesOtherContentsButNotOtherTimes) {
  takes({"x"}, 1, 2);
  Dataset dataset = open(writeTokens("a.bin", {1, 2}));
  EXPECT_EQ(open(writeTokens("b.bin", {1, 2})).identity(), dataset.identity());
  EXPECT_NE(open(writeTokens("b.bin", {1, 3})).identity(), dataset.identity());
  auto blend = [&](const char *weight) {
    return open(at("a.bin:1,").string() + at("b.bin:").string() + weight);
  };
  EXPECT_NE(blend("2").identity(), blend("3").identity());

  auto readAfter = [&](const std::vector<uint16_t> &tokens) {
    fs::last_write_time(writeTokens("a.bin", tokens), {});
    Feed feed = feedOf(dataset);
    feed.start();
    return next(feed)[0];
  };
  EXPECT_THAT(readAfter({1, 2}), ElementsAre(1, 2));
  EXPECT_ERROR(readAfter({1, 3}), "has changed");
}

TEST_F(Feeding, FindsTheDocumentsOfEachKindOfTokenFile) {
  takes({"input_ids", "position_ids", "labels", "attention_mask"}, 2, 4);
  std::vector<uint16_t> tokens{1, 9, 2, 3, 4, 5, 9, 6};
  EXPECT_ERROR(open(writeTokens("a.bin", tokens)), "--eos-token");
  program.files["config.json"] = R"({"eos_token_id": [8, 9]})";
  constexpr int32_t kNo = kIgnoredLabel;
  EXPECT_THAT(firstBatch(at("a.bin")),
              ElementsAre(ElementsAre(1, 9, 2, 3, 4, 5, 9, 6),
                          ElementsAre(0, 1, 0, 1, 0, 1, 2, 0),
                          ElementsAre(kNo, 9, kNo, 3, kNo, 5, 9, kNo),
                          testing::Each(1)));

  Values header{20240520, 1, 8};
  header.resize(256);
  EXPECT_THAT(firstBatch(write("c.bin", bytesOf(header) + bytesOf(tokens)))[1],
              ElementsAre(0, 0, 1, 2, 0, 1, 0, 1));

  // The first document has two sequences, and the last none.
  write("a.idx",
        concat("MMIDIDX", '\0', '\0', bytesOf<uint64_t>({1}), '\x08',
               bytesOf<uint64_t>({4, 5}), bytesOf<int32_t>({1, 2, 2, 3}),
               bytesOf<int64_t>({0, 2, 6, 10, 0, 2, 3, 4, 4})));
  EXPECT_THAT(firstBatch(at("a"))[1], ElementsAre(0, 1, 2, 0, 0, 0, 1, 2));
}

TEST_F(Feeding, DrawsNewMasksInEachEpoch) {
  constexpr int64_t kLength = 20000;
  takes({"input_ids", "labels"}, 1, kLength);
  Values tokens(kLength, 7), labels(kLength, 7);
  std::fill_n(labels.begin(), 100, kIgnoredLabel);
  std::vector<NamedShape> shapes{{"input_ids", {1, kLength}, StoredType::I32},
                                 {"labels", {1, kLength}, StoredType::I32}};
  Metadata masking{
      {"mask_token", "99"}, {"mask_rate", "0.2"}, {"mask_vocabulary", "90"}};
  fs::path path =
      write("a.safetensors", layOutSafetensors(shapes, masking).header +
                                 bytesOf(tokens) + bytesOf(labels));
  std::vector<Values> drawn = firstBatch(path);
  EXPECT_EQ(firstBatch(path), drawn);
  EXPECT_NE(firstBatch(path, {.epoch = 1})[1], drawn[1]);
  int chosen = 0, masked = 0, kept = 0;
  for (int64_t i = 0; i < kLength; ++i) {
    bool isChosen = drawn[1][i] != kIgnoredLabel;
    ASSERT_TRUE(isChosen ? i >= 100 && drawn[1][i] == 7 : drawn[0][i] == 7);
    chosen += isChosen;
    masked += drawn[0][i] == 99;
    kept += isChosen && drawn[0][i] == 7;
  }
  // Four deviations each.
  EXPECT_NEAR(chosen, 0.2 * (kLength - 100), 230);
  EXPECT_NEAR(masked, 0.8 * chosen, 100);
  EXPECT_NEAR(kept, 0.1 * chosen, 80);
}

} // namespace
} // namespace oslo::runtime
