//===- Work.cuh - The rows that a block and a warp hold ---------*- C++ -*-===//

#ifndef OSLO_PASSES_CODEGEN_ATTENTION_DEVICE_WORK_CUH
#define OSLO_PASSES_CODEGEN_ATTENTION_DEVICE_WORK_CUH

#include "passes/codegen/attention/device/Products.cuh"

namespace oslo::attention {

struct Work {
  Rows queries, keys, keyMask;
  /// `keys` in the kernel that holds them, else `queries`.
  Rows held;
  /// The first held row of the block, and of the warp.
  uint32_t blockFirst, warpFirst;
  /// Where this block's slice of the result starts within a row.
  uint32_t sliceByte;

  DEVICE Work() {
    uint32_t index = blockIndex();
    auto take = [&](uint32_t count) {
      uint32_t digit = index % count;
      index /= count;
      return digit;
    };
    sliceByte = take(spec.slices()) * spec.sliceDepth() * spec.elementBytes();
    uint32_t headInWave = take(spec.headsPerWave);
    uint32_t order = take(spec.blocksPerHead());
    uint32_t sampleAndHead = index * spec.headsPerWave + headInWave;
    uint64_t sample = sampleAndHead / spec.heads;
    uint32_t head = sampleAndHead % spec.heads;

    queries = {(sample * spec.queries * spec.heads + head) * spec.group,
               spec.queryRows(), spec.heads, spec.group};
    keys = {sample * spec.keys * spec.heads + head, spec.keys, spec.heads, 1};
    keyMask = {sample * spec.keys, spec.keys, 1, 1};

    // Under a causal mask, late queries and early keys take longest. Starting
    // with them leaves short blocks to fill the end of the launch.
    bool holdsKeys = spec.role == Role::KeyValueGrad;
    held = holdsKeys ? keys : queries;
    blockFirst = (holdsKeys ? order : spec.blocksPerHead() - 1 - order) *
                 spec.blockRows();
    warpFirst = blockFirst + warpIndex() * spec.warpRows();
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
