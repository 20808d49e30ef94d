//===- Work.cuh - The rows that a block and a warp hold ---------*- C++ -*-===//

#ifndef OSLO_PASSES_CODEGEN_ATTENTION_DEVICE_WORK_CUH
#define OSLO_PASSES_CODEGEN_ATTENTION_DEVICE_WORK_CUH

#include "passes/codegen/attention/device/Products.cuh"
#include "runtime/program/Ring.h"

namespace oslo::attention {

/// In the order of `program::AttentionBuffer`. `queryGrad` leaves in `deltas`
/// the dot product of each output and its gradient, for the kernels after it.
struct Buffers {
  const char *query, *key, *value;
  const uint32_t *keyMask;
  const int32_t *documents;
  const void *bias;
  const uint32_t *rowKeys;
  char *output;
  float *logSumExps;
  const char *outputGrad;
  char *queryGrad, *keyGrad, *valueGrad;
  float *deltas, *biasGrad;
};

/// Takes an index apart, lowest digit first.
struct Digits {
  uint32_t rest = blockIndex();

  DEVICE uint32_t take(uint32_t count) {
    uint32_t digit = rest % count;
    rest /= count;
    return digit;
  }
};

/// Along a dimension of the bias, which may be broadcast.
DEVICE uint32_t biasPosition(uint32_t position, uint32_t extent) {
  return extent > 1 ? position : 0;
}

/// Without a ring it is the whole, and constant.
DEVICE program::RingBlock findBlock(int32_t rank, int32_t distance) {
  return {int32_t(spec.ringRanks),
          int32_t(spec.stripedShard),
          int32_t(spec.queries),
          int32_t(spec.keys),
          rank,
          distance};
}

struct Work {
  program::RingBlock ring;
  Rows queries, keys;
  Tokens queryTokens, keyTokens;
  /// `keys` in the kernels that hold them, else `queries`.
  Rows held;
  /// The first held row of the block, of the warp's team, and of the warp.
  uint32_t blockFirst, teamFirst, warpFirst;
  /// Where this block's slice of the result starts within a row.
  uint32_t sliceByte;
  /// The row of the bias that belongs to the first of `queries`.
  uint64_t firstBiasRow;

  /// The query rows start at `member` of the head's group.
  DEVICE Work(program::RingBlock ring, uint64_t sample, uint32_t head,
              uint32_t member, uint32_t block, uint32_t slice)
      : ring(ring) {
    uint32_t members = spec.rowsPerQuery();
    queries = {(sample * spec.queries * spec.heads + head) * spec.group +
                   member,
               spec.queryRows(), spec.heads * spec.group / members, members};
    keys = {sample * spec.keys * spec.heads + head, spec.keys, spec.heads, 1};
    uint64_t firstShard = sample * spec.ringRanks;
    queryTokens = {(firstShard + ring.rank) * spec.queries, spec.queryRows(),
                   members};
    keyTokens = {(firstShard + ring.keyRank()) * spec.keys, spec.keys, 1};
    held = spec.holdsKeys() ? keys : queries;
    blockFirst = block * spec.blockRows();
    uint32_t warp = warpIndex();
    teamFirst = blockFirst + (warp - warp % spec.teamWarps()) * spec.warpRows();
    warpFirst = blockFirst + warp * spec.warpRows();
    sliceByte = slice * spec.sliceDepth() * spec.elementBytes();

    const BiasShape &bias = spec.bias;
    uint64_t biasHead = biasPosition(sample, bias.batch) * bias.heads +
                        biasPosition(head, bias.heads);
    firstBiasRow = (biasHead * bias.group + biasPosition(member, bias.group)) *
                   bias.queries;
  }

  /// For the kernels in which a block has one head.
  DEVICE static Work ofBlock(program::RingBlock ring) {
    Digits digits;
    uint32_t slice = digits.take(spec.slices());
    uint32_t headInWave = digits.take(spec.headsPerWave);
    uint32_t order = digits.take(spec.blocksPerHead());
    uint32_t sampleAndHead = digits.rest * spec.headsPerWave + headInWave;
    // Under a causal mask, late queries and early keys take longest. Starting
    // with them leaves short blocks to fill the end of the launch.
    uint32_t block =
        spec.holdsKeys() ? order : spec.blocksPerHead() - 1 - order;
    return {ring,
            sampleAndHead / spec.heads,
            sampleAndHead % spec.heads,
            /*member=*/0,
            block,
            slice};
  }

  DEVICE uint64_t biasRow(uint32_t queryRow) const {
    uint32_t member = queryRow % spec.rowsPerQuery();
    uint32_t query = queryRow / spec.rowsPerQuery();
    uint32_t row = biasPosition(member, spec.bias.group) * spec.bias.queries +
                   biasPosition(query, spec.bias.queries);
    return firstBiasRow + row;
  }
  DEVICE uint64_t biasIndex(uint32_t queryRow, uint32_t key) const {
    return (biasRow(queryRow) * spec.ringRanks + ring.keyRank()) * spec.keys +
           key;
  }
  DEVICE uint64_t biasGradIndex(uint32_t queryRow, uint32_t key) const {
    return biasRow(queryRow) * spec.keys + key;
  }

  /// Of the lane's row `i`, as numbered in `Matrix`.
  DEVICE uint32_t row(uint32_t i) const { return warpFirst + rowOf(i); }
  DEVICE bool hasRow(uint32_t i) const {
    return held.contains(row(i), spec.blockRows());
  }

  DEVICE Tile sliceOf(Tile tile) const { return {tile.data + sliceByte}; }

  /// Starts to load the block's rows of `tensor`, and returns the warp's.
  DEVICE Tile hold(uint32_t slot, const char *tensor) const {
    Tile tile{sharedMemory + slot * spec.blockRows() * spec.pitch()};
    startTileLoad(tile, spec.blockRows(), tensor, held, blockFirst);
    return {tile.at(warpFirst - blockFirst, 0)};
  }

  /// From a tensor with one word per held row.
  template <typename Word>
  DEVICE Word loadWord(const Word *tensor, uint32_t i) const {
    return hasRow(i) ? tensor[held.index(row(i))] : Word{};
  }
  DEVICE void storeWord(float *tensor, uint32_t i, float value) const {
    if (hasRow(i) && sliceByte == 0 && lane() % kQuadSize == 0)
      tensor[held.index(row(i))] = value;
  }

  /// Writes `finish(i, sum)` for each of `sums`. It goes by way of `scratch`, a
  /// tile from `hold` that has served, so that stores are whole chunks.
  template <typename Finish>
  DEVICE void store(char *tensor, const Matrix &sums, Tile scratch,
                    Finish finish) const {
    repeat(laneRows(), [&](uint32_t i) {
      repeat(laneColumns(spec.sliceDepth()) / 2, [&](uint32_t pair) {
        float left = finish(i, sums.at[i][2 * pair]);
        float right = finish(i, sums.at[i][2 * pair + 1]);
        uint32_t byte = columnOf(2 * pair) * spec.elementBytes();
        if (spec.element == Element::F32)
          scratch.get<Float2>(rowOf(i), byte) = {left, right};
        else
          scratch.get<uint32_t>(rowOf(i), byte) = pack(left, right);
      });
    });
    syncWarp();
    auto write = [&](uint32_t row, uint32_t step, uint32_t byte) {
      if (held.contains(warpFirst + row + step, spec.blockRows()))
        storeChunk(tensor +
                       held.index(warpFirst + row, step) * spec.depthBytes(),
                   sliceByte + byte, scratch.get<Chunk>(row + step, byte));
    };
    forEachChunk(lane(), kWarpSize, spec.warpRows(), spec.sliceDepth(), write);
  }
};

} // namespace oslo::attention

#endif // OSLO_PASSES_CODEGEN_ATTENTION_DEVICE_WORK_CUH
