//===- Tiles.cuh - Between global and shared memory -------------*- C++ -*-===//

#ifndef OSLO_PASSES_CODEGEN_ATTENTION_DEVICE_TILES_CUH
#define OSLO_PASSES_CODEGEN_ATTENTION_DEVICE_TILES_CUH

#include "passes/codegen/attention/device/Intrinsics.cuh"

namespace oslo::attention {

/// The rows of one sample and head in a tensor of shape
/// [batch, count / group, heads, group, ...].
struct Rows {
  uint64_t base;
  uint32_t count, heads, group;

  DEVICE uint64_t offset(uint32_t row) const {
    return uint64_t{row / group} * heads * group + row % group;
  }

  /// Of `row + step` among all rows of the tensor. A constant `step` mostly
  /// becomes an immediate in the address.
  DEVICE uint64_t index(uint32_t row, uint32_t step = 0) const {
    return base +
           (step % group ? offset(row + step) : offset(row) + offset(step));
  }

  /// Folds to true if tiles of `tileRows` cover the rows exactly.
  DEVICE bool contains(uint32_t row, uint32_t tileRows) const {
    return count % tileRows == 0 || row < count;
  }
};

/// The rows of one sample in a tensor of shape [batch, keys], where `group`
/// rows in turn are one token.
struct Tokens {
  uint64_t base;
  uint32_t count, group;

  DEVICE uint64_t index(uint32_t row) const { return base + row / group; }
  DEVICE bool contains(uint32_t row, uint32_t tileRows) const {
    return count % tileRows == 0 || row < count;
  }
};

/// Rows in shared memory, with zeros past the tensor's last row and depth.
struct Tile {
  char *data;

  DEVICE char *at(uint32_t row, uint32_t byte) const {
    // Within a panel, each row has its chunks in another order, and so a column
    // of them meets every bank.
    if (spec.tiling.inGroups)
      return data + int(row / kPanelRows * kPanelRows * spec.pitch()) +
             int(byte / kPanelRowBytes * kPanelBytes) +
             int(row % kPanelRows * kPanelRowBytes +
                 (byte % kPanelRowBytes ^ row % kPanelRows * kChunkBytes));
    return data + int(row * spec.pitch()) + int(byte);
  }
  template <typename T> DEVICE T &get(uint32_t row, uint32_t byte) const {
    return *reinterpret_cast<T *>(at(row, byte));
  }
};

//===----------------------------------------------------------------------===//
// Chunks
//===----------------------------------------------------------------------===//

DEVICE bool rowsAreAligned() { return spec.depthBytes() % kChunkBytes == 0; }

DEVICE bool withinDepth(uint32_t byte) {
  return spec.depth == spec.paddedDepth() || byte < spec.depthBytes();
}

using ChunkHalves = Vector<uint16_t, kChunkBytes / 2>;

/// The chunk at `byte` of a row in global memory, with zeros past its end.
DEVICE Chunk loadChunk(const char *row, uint32_t byte) {
  if (rowsAreAligned())
    return withinDepth(byte) ? *reinterpret_cast<const Chunk *>(row + byte)
                             : Chunk{};
  ChunkHalves halves{};
  repeat(kChunkBytes / 2, [&](uint32_t i) {
    if (withinDepth(byte + 2 * i))
      halves[i] = reinterpret_cast<const uint16_t *>(row + byte)[i];
  });
  return __builtin_bit_cast(Chunk, halves);
}

DEVICE void storeChunk(char *row, uint32_t byte, Chunk chunk) {
  if (rowsAreAligned()) {
    if (withinDepth(byte))
      *reinterpret_cast<Chunk *>(row + byte) = chunk;
    return;
  }
  auto halves = __builtin_bit_cast(ChunkHalves, chunk);
  repeat(kChunkBytes / 2, [&](uint32_t i) {
    if (withinDepth(byte + 2 * i))
      reinterpret_cast<uint16_t *>(row + byte)[i] = halves[i];
  });
}

/// Shares the chunks of `rows` rows of `depth` elements among `threads`, so
/// that neighbours touch neighbouring addresses. Calls `visit(row, step, byte)`
/// for the chunk at `byte` of row `row + step`, where `step` is a constant.
template <typename Visit>
DEVICE void forEachChunk(uint32_t thread, uint32_t threads, uint32_t rows,
                         uint32_t depth, Visit visit) {
  uint32_t chunks = depth * spec.elementBytes() / kChunkBytes;
  uint32_t across = chunks % 8 == 0 ? 8 : chunks % 4 == 0 ? 4 : 2;
  uint32_t down = threads / across;
  uint32_t row = thread / across;
  repeat(ceilDiv(rows, down), [&](uint32_t i) {
    if (rows % down != 0 && row + i * down >= rows)
      return;
    repeat(chunks / across, [&](uint32_t j) {
      visit(row, i * down, (thread % across + j * across) * kChunkBytes);
    });
  });
}

//===----------------------------------------------------------------------===//
// Loads by the whole block, which end at the next `awaitCopies`
//===----------------------------------------------------------------------===//

/// `first` is a multiple of `tileRows`.
DEVICE void startTileLoad(Tile tile, uint32_t tileRows, const char *tensor,
                          Rows rows, uint32_t first) {
  auto load = [&](uint32_t row, uint32_t step, uint32_t byte) {
    bool inside = rows.contains(first + row + step, tileRows);
    const char *source =
        tensor + rows.index(first + row, step) * spec.depthBytes();
    if (rowsAreAligned())
      startChunkCopy(tile.at(row + step, byte), source + byte,
                     inside && withinDepth(byte));
    else
      tile.get<Chunk>(row + step, byte) =
          inside ? loadChunk(source, byte) : Chunk{};
  };
  forEachChunk(threadIndex(), spec.threads(), tileRows, spec.paddedDepth(),
               load);
}

/// What one step of the stream brings.
struct Stage {
  char *data;
  /// The streamed row that is its first column.
  uint32_t first;

  DEVICE Tile tile(uint32_t slot) const {
    return {data + slot * spec.tiling.columns * spec.pitch()};
  }
  template <typename Word> DEVICE Word *words(uint32_t slot) const {
    return reinterpret_cast<Word *>(tile(2).data) + slot * spec.tiling.columns;
  }

  DEVICE void startTile(uint32_t slot, const char *tensor, Rows rows) const {
    startTileLoad(tile(slot), spec.tiling.columns, tensor, rows, first);
  }

  template <typename Word, typename RowsOrTokens>
  DEVICE void startWords(uint32_t slot, const Word *tensor,
                         RowsOrTokens rows) const {
    uint32_t columns = spec.tiling.columns;
    repeat(ceilDiv(columns, spec.threads()), [&](uint32_t i) {
      uint32_t column = i * spec.threads() + threadIndex();
      if (column < columns)
        startWordCopy(words<Word>(slot) + column,
                      tensor + rows.index(first + column),
                      rows.contains(first + column, columns));
    });
  }

  /// Whether any column's word passes `test`. The whole warp must ask.
  template <typename Word, typename Test>
  DEVICE bool anyWord(uint32_t slot, Test test) const {
    bool found = false;
    repeat(ceilDiv(spec.tiling.columns, kWarpSize), [&](uint32_t i) {
      found |= test(
          words<Word>(slot)[(i * kWarpSize + lane()) % spec.tiling.columns]);
    });
    return anyLane(found);
  }

  /// The word of the lane's column `j` of the scores, loaded with its
  /// neighbour's.
  template <typename Word> DEVICE Word word(uint32_t slot, uint32_t j) const {
    auto *pairs = reinterpret_cast<Vector<Word, 2> *>(words<Word>(slot));
    Vector<Word, 2> pair = pairs[j / 2 * kQuadSize + lane() % kQuadSize];
    return pair[j % 2];
  }
};

/// Streamed rows.
struct Span {
  uint32_t begin, end;
};

/// Calls `fill(stage)` to start the loads of each step over `span`,
/// and `use(stage)` once they have landed, while the next step loads.
/// `prepare()` runs first, once all loads started before have landed.
template <typename Fill, typename Prepare, typename Use>
DEVICE void stream(Span span, Fill fill, Prepare prepare, Use use) {
  uint32_t begin = span.begin / spec.tiling.columns * spec.tiling.columns;
  uint32_t end = span.end;
  char *stages = sharedMemory + spec.heldBytes();
  if (begin < end)
    fill(Stage{stages, begin});
  awaitCopies();
  prepare();
  uint32_t current = 0;
#pragma clang loop unroll(disable)
  for (uint32_t first = begin; first < end; first += spec.tiling.columns) {
    uint32_t other = spec.stageBytes() - current;
    if (first + spec.tiling.columns < end)
      fill(Stage{stages + other, first + spec.tiling.columns});
    use(Stage{stages + current, first});
    awaitCopies();
    current = other;
  }
}

} // namespace oslo::attention

#endif // OSLO_PASSES_CODEGEN_ATTENTION_DEVICE_TILES_CUH
