//===- PackingTest.cpp - Packings are valid and tight ---------------------===//

#include "passes/memory/Packing.h"

#include <gtest/gtest.h>
#include <random>

using namespace oslo;

namespace {

void expectApart(const std::vector<LiveBlock> &blocks, const Packing &packing) {
  for (size_t a = 0; a < blocks.size(); ++a) {
    int64_t end = packing.offsets[a] + blocks[a].bytes;
    ASSERT_LE(end, packing.bytes);
    for (size_t b = 0; b < a; ++b)
      ASSERT_TRUE(blocks[a].last < blocks[b].first ||
                  blocks[b].last < blocks[a].first ||
                  end <= packing.offsets[b] ||
                  packing.offsets[b] + blocks[b].bytes <= packing.offsets[a])
          << "blocks " << a << " and " << b;
  }
}

void expectWithin3Percent(const std::vector<LiveBlock> &blocks) {
  Packing packing = packBlocks(blocks);
  expectApart(blocks, packing);
  EXPECT_LE(packing.bytes, findLivePeak(blocks) * 103 / 100);
}

/// Like a routine: each step makes a tensor, and most are used soon.
std::vector<LiveBlock> drawRoutine(std::mt19937 &random) {
  constexpr int64_t kSizes[] = {1, 1, 768, 768, 768, 2304, 3072};
  std::vector<LiveBlock> blocks;
  for (int64_t step = 0; step < 40; ++step) {
    int64_t bytes = kSizes[random() % std::size(kSizes)];
    uint32_t longest = random() % 4 == 0 ? 30 : 3;
    blocks.push_back(
        {bytes, step, step + 1 + static_cast<int64_t>(random() % longest)});
  }
  return blocks;
}

/// Like a stage: stashes that wait between frames, `inFlight` at a time.
std::vector<LiveBlock> drawStage(int64_t microbatches, int64_t inFlight) {
  std::vector<LiveBlock> blocks;
  for (int64_t i = 0; i < microbatches; ++i) {
    int64_t forward = 4 * i;
    int64_t backward = 4 * (i + inFlight) - 2;
    blocks.insert(blocks.end(), {{5000, forward, backward},
                                 {700, forward, forward},
                                 {100, forward, forward + 1},
                                 {100, backward - 1, backward},
                                 {1900, backward, backward}});
  }
  return blocks;
}

TEST(Packing, TakesNoRoomForNothing) {
  EXPECT_EQ(packBlocks({}).bytes, 0);
  EXPECT_EQ(packBlocks({{0, 0, 5}, {0, 2, 3}}).bytes, 0);
}

TEST(Packing, KeepsApartBlocksThatShareOneStep) {
  EXPECT_EQ(packBlocks({{3, 0, 4}, {5, 4, 9}}).bytes, 8);
  EXPECT_EQ(packBlocks({{3, 0, 4}, {5, 5, 9}}).bytes, 5);
}

TEST(Packing, IsTightOnRoutines) {
  for (unsigned seed = 0; seed < 200; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    expectWithin3Percent(drawRoutine(random));
  }
}

TEST(Packing, IsTightOnStages) {
  for (int64_t inFlight : {1, 2, 7, 64, 2000})
    expectWithin3Percent(drawStage(2000, inFlight));
}

} // namespace
