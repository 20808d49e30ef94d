//===- BatchOrder.cpp - Which rows each step trains on --------------------===//

#include "runtime/train/BatchOrder.h"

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

int64_t BatchOrder::row(int64_t step, int64_t position) const {
  int64_t index = step % stepsPerEpoch() * batchSize + position % samples(step);
  if (!shuffleSeed)
    return index;
  uint64_t key =
      hashIndex(streamKey(*shuffleSeed, "shuffle"), step / stepsPerEpoch());
  return static_cast<int64_t>(permute(index, rows, key));
}

} // namespace oslo::runtime
