//===- Packing.cpp - Offsets for blocks whose lifetimes are known ---------===//
//
// The best packing is NP-hard to find, but it is first-fit in some order. We
// try a few orders that suit different programs, and then keep moving the
// blocks that stick out towards the front, until the result is near the bound.
//
//===----------------------------------------------------------------------===//

#include "passes/memory/Packing.h"

#include "llvm/ADT/AddressRanges.h"
#include "llvm/ADT/Sequence.h"

#include <bit>
#include <cmath>

using namespace llvm;
using namespace oslo;

namespace {

/// The addresses that are taken at each step, as a segment tree over steps.
/// Neighbouring blocks merge, so a tight packing stays cheap to search.
class Occupancy {
public:
  explicit Occupancy(size_t steps)
      : leaves(static_cast<int64_t>(std::bit_ceil(steps))), nodes(2 * leaves) {}

  /// Takes the lowest addresses that are free throughout `block`'s life.
  int64_t place(const LiveBlock &block) {
    if (block.bytes == 0)
      return 0;
    path.clear();
    descend(block, 1, 0, leaves - 1);
    uint64_t offset = findGap(block.bytes);
    AddressRange taken(offset, offset + block.bytes);
    for (auto [node, covered] : path) {
      node->sometimes.insert(taken);
      if (covered)
        node->always.insert(taken);
    }
    return static_cast<int64_t>(offset);
  }

private:
  /// What is taken at all and at some of a node's steps, leaving out what its
  /// ancestors hold in `always`.
  struct Node {
    AddressRanges always, sometimes;
  };

  void descend(const LiveBlock &block, size_t node, int64_t low, int64_t high) {
    if (block.last < low || high < block.first)
      return;
    bool covered = block.first <= low && high <= block.last;
    path.emplace_back(&nodes[node], covered);
    if (covered)
      return;
    int64_t middle = (low + high) / 2;
    descend(block, 2 * node, low, middle);
    descend(block, 2 * node + 1, middle + 1, high);
  }

  uint64_t findGap(uint64_t bytes) const {
    SmallVector<ArrayRef<AddressRange>, 32> obstacles;
    for (auto [node, covered] : path) {
      const AddressRanges &taken = covered ? node->sometimes : node->always;
      if (!taken.empty())
        obstacles.emplace_back(taken.begin(), taken.end());
    }
    uint64_t offset = 0;
    for (bool moved = true; moved;) {
      uint64_t before = offset;
      for (ArrayRef<AddressRange> &ranges : obstacles)
        while (!ranges.empty() && ranges.front().start() < offset + bytes)
          offset = std::max(offset, ranges.consume_front().end());
      moved = offset != before;
    }
    return offset;
  }

  int64_t leaves;
  std::vector<Node> nodes;
  /// The nodes that a block meets, and whether it covers them.
  SmallVector<std::pair<Node *, bool>> path;
};

/// Blocks of higher priority are placed first.
using Priority = double (*)(const LiveBlock &);

} // namespace

static double getLifetime(const LiveBlock &block) {
  return static_cast<double>(block.last - block.first + 1);
}

static constexpr Priority kPriorities[] = {
    [](const LiveBlock &block) { return static_cast<double>(block.bytes); },
    getLifetime,
    [](const LiveBlock &block) {
      return static_cast<double>(block.bytes) * getLifetime(block);
    },
    [](const LiveBlock &block) { return static_cast<double>(block.last); },
    [](const LiveBlock &block) { return -static_cast<double>(block.first); },
    // Long lives first, and similar ones as they begin: a pipeline's stashes
    // then take each other's places, and short lives fill the gaps.
    [](const LiveBlock &block) {
      constexpr double kPerOctave = 0x1p32;
      return std::floor(std::log2(getLifetime(block))) * kPerOctave -
             static_cast<double>(block.first);
    },
};

/// Renumbers steps to those at which a block starts, which keeps all overlaps.
static std::vector<LiveBlock> compressSteps(ArrayRef<LiveBlock> blocks) {
  std::vector<int64_t> starts;
  for (const LiveBlock &block : blocks)
    starts.push_back(block.first);
  sort(starts);
  starts.erase(llvm::unique(starts), starts.end());
  std::vector<LiveBlock> compressed;
  for (const LiveBlock &block : blocks)
    compressed.push_back(
        {block.bytes, lower_bound(starts, block.first) - starts.begin(),
         upper_bound(starts, block.last) - starts.begin() - 1});
  return compressed;
}

static Packing packInOrder(ArrayRef<LiveBlock> blocks, ArrayRef<size_t> order) {
  Packing packing{std::vector<int64_t>(blocks.size())};
  Occupancy occupancy(blocks.size());
  for (size_t i : order) {
    packing.offsets[i] = occupancy.place(blocks[i]);
    packing.bytes =
        std::max(packing.bytes, packing.offsets[i] + blocks[i].bytes);
  }
  return packing;
}

static std::vector<size_t> orderBy(ArrayRef<LiveBlock> blocks,
                                   Priority priority) {
  auto indices = seq(blocks.size());
  std::vector<size_t> order(indices.begin(), indices.end());
  sort(order, [&](size_t a, size_t b) {
    return std::tuple(priority(blocks[a]), blocks[a].bytes, b) >
           std::tuple(priority(blocks[b]), blocks[b].bytes, a);
  });
  return order;
}

/// Moves the blocks that end above `goal` halfway to the front.
static void promote(ArrayRef<LiveBlock> blocks, const Packing &packing,
                    int64_t goal, std::vector<size_t> &order) {
  std::vector<size_t> place(blocks.size());
  for (auto [position, i] : enumerate(order)) {
    bool sticksOut = packing.offsets[i] + blocks[i].bytes > goal;
    place[i] = sticksOut ? 2 * position : 4 * position + 3;
  }
  sort(order, [&](size_t a, size_t b) { return place[a] < place[b]; });
}

int64_t oslo::findLivePeak(ArrayRef<LiveBlock> blocks) {
  std::vector<std::pair<int64_t, int64_t>> changes;
  for (const LiveBlock &block : blocks) {
    changes.emplace_back(block.first, block.bytes);
    changes.emplace_back(block.last + 1, -block.bytes);
  }
  sort(changes);
  int64_t live = 0;
  int64_t peak = 0;
  for (auto [step, change] : changes) {
    live += change;
    peak = std::max(peak, live);
  }
  return peak;
}

Packing oslo::packBlocks(ArrayRef<LiveBlock> original) {
  // The planner packs often, so retries have a budget of placements.
  constexpr size_t kRetryPlacements = 20000;
  constexpr size_t kMaxRetries = 40;
  if (original.empty())
    return {};
  std::vector<LiveBlock> blocks = compressSteps(original);
  int64_t bound = findLivePeak(blocks);
  int64_t goal = bound + bound / 200;

  struct Attempt {
    std::vector<size_t> order;
    Packing packing;
  };
  std::vector<Attempt> attempts(std::size(kPriorities));
  size_t retries = std::min(kMaxRetries, kRetryPlacements / blocks.size());
  Packing best{{}, INT64_MAX};
  for (size_t i = 0; i < attempts.size() + retries && best.bytes > goal; ++i) {
    auto &[order, packing] = attempts[i % attempts.size()];
    if (order.empty())
      order = orderBy(blocks, kPriorities[i]);
    else
      promote(blocks, packing, goal, order);
    packing = packInOrder(blocks, order);
    if (packing.bytes < best.bytes)
      best = packing;
  }
  return best;
}
