//===- BatchOrder.cpp - Which rows each step trains on --------------------===//

#include "runtime/feed/BatchOrder.h"

#include "runtime/support/Hash.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace oslo::runtime {

/// A Feistel network permutes a range of 4^n that covers `size`; applying it
/// until the result falls below `size` permutes [0, size).
static uint64_t permute(uint64_t index, uint64_t size, uint64_t key) {
  constexpr unsigned kRounds = 8;
  // Halves of very few bits would shuffle with a bias.
  constexpr unsigned kMinHalfBits = 4;
  unsigned halfBits =
      std::max<unsigned>(kMinHalfBits, (std::bit_width(size - 1) + 1) / 2);
  uint64_t mask = (uint64_t{1} << halfBits) - 1;
  do {
    uint64_t left = index >> halfBits, right = index & mask;
    for (unsigned round = 0; round < kRounds; ++round)
      left = std::exchange(
          right, left ^ (hashIndex(key, right * kRounds + round) & mask));
    index = left << halfBits | right;
  } while (index >= size);
  return index;
}

int64_t BatchOrder::samples(int64_t step) const {
  return std::min(batchSize, rows - step % stepsPerEpoch() * batchSize);
}

/// Which source sample `index` of a blend is from, and how many that has given
/// before. The sources are halved again and again, and of any first samples a
/// half gets its share, rounded to the nearest.
static std::pair<size_t, int64_t>
takeTurn(const std::vector<BatchOrder::Share> &blend, int64_t index) {
  size_t first = 0, past = blend.size();
  while (past - first > 1) {
    size_t middle = (first + past) / 2;
    int64_t before = first ? blend[first - 1].weightSoFar : 0;
    __int128 part = blend[middle - 1].weightSoFar - before;
    __int128 whole = blend[past - 1].weightSoFar - before;
    auto shareOf = [&](int64_t count) {
      return static_cast<int64_t>((count * part + whole / 2) / whole);
    };
    int64_t given = shareOf(index);
    bool isInFirstHalf = shareOf(index + 1) > given;
    (isInFirstHalf ? past : first) = middle;
    index = isInFirstHalf ? given : index - given;
  }
  return {first, index};
}

Sample BatchOrder::sample(int64_t step, int64_t position) const {
  Sample sample{0,
                step % stepsPerEpoch() * batchSize + position % samples(step),
                step / stepsPerEpoch()};
  int64_t size = rows;
  if (!blend.empty()) {
    int64_t perEpoch = std::min(rows, stepsPerEpoch() * batchSize);
    auto [source, turn] = takeTurn(blend, sample.epoch * perEpoch + sample.row);
    size = blend[source].rows;
    sample = {source, turn % size, turn / size};
  }
  if (shuffleSeed) {
    uint64_t key = streamKey(*shuffleSeed, "shuffle") + sample.source;
    sample.row = static_cast<int64_t>(
        permute(sample.row, size, hashIndex(key, sample.epoch)));
  }
  return sample;
}

} // namespace oslo::runtime
