//===- Products.cuh - A warp's matrix products ------------------*- C++ -*-===//
//
// Attention needs two products: held rows with streamed rows, which gives
// scores, and scores with streamed rows. Each has a form for tensor cores, one
// for those of Hopper, and one for f32. All spread a result over the lanes as
// `mma` does, so the rest of the kernels is common to them.
//
// Hopper's run beside the warp, so each product is started and later awaited.
//
//===----------------------------------------------------------------------===//

#ifndef OSLO_PASSES_CODEGEN_ATTENTION_DEVICE_PRODUCTS_CUH
#define OSLO_PASSES_CODEGEN_ATTENTION_DEVICE_PRODUCTS_CUH

#include "passes/codegen/attention/device/Groups.cuh"

namespace oslo::attention {

/// A lane has every eighth row of its warp, and two of every eight columns.
inline constexpr uint32_t kMaxLaneRows = 2 * kMaxBandsPerWarp;

DEVICE uint32_t laneRows() { return 2 * spec.tiling.bandsPerWarp; }
DEVICE uint32_t laneColumns(uint32_t width) { return width / kQuadSize; }

/// Where a lane's row `i` and column `j` lie in its warp's matrix.
DEVICE uint32_t rowOf(uint32_t i) { return 8 * i + lane() / kQuadSize; }
DEVICE uint32_t columnOf(uint32_t j, uint32_t owner = lane() % kQuadSize) {
  return j / 2 * 8 + j % 2 + 2 * owner;
}

/// A lane's share of a matrix of `spec.warpRows()` rows.
struct Matrix {
  float at[kMaxLaneRows][kMaxWidth / kQuadSize] = {};

  /// Adds a[16, 16] * b[16, 16] to the square at (`band`, `square`).
  DEVICE void addProduct(uint32_t band, uint32_t square, Fragment a,
                         Fragment b) {
    repeat(2, [&](uint32_t half) {
      float *upper = &at[2 * band][4 * square + 2 * half];
      float *lower = &at[2 * band + 1][4 * square + 2 * half];
      Sums sums = mma(a, half ? b.z : b.x, half ? b.w : b.y,
                      {upper[0], upper[1], lower[0], lower[1]});
      upper[0] = sums.upperLeft;
      upper[1] = sums.upperRight;
      lower[0] = sums.lowerLeft;
      lower[1] = sums.lowerRight;
    });
  }

  DEVICE GroupSums groupSums(uint32_t band, uint32_t square) {
    uint32_t first = square * GroupSums::kInRow;
    return {&at[2 * band][first], &at[2 * band + 1][first]};
  }

  DEVICE void pinColumns(uint32_t width) {
    repeat(laneRows(), [&](uint32_t i) {
      repeat(laneColumns(width), [&](uint32_t j) { pin(at[i][j]); });
    });
  }

  /// A square, rounded, as the left operand of another product.
  DEVICE Fragment operand(uint32_t band, uint32_t square) const {
    const float *upper = &at[2 * band][4 * square];
    const float *lower = &at[2 * band + 1][4 * square];
    return {pack(upper[0], upper[1]), pack(lower[0], lower[1]),
            pack(upper[2], upper[3]), pack(lower[2], lower[3])};
  }
};

/// Calls `visit(i, j)` for a lane's share of a matrix of scores.
template <typename Visit> DEVICE void forEachScore(Visit visit) {
  repeat(laneColumns(spec.tiling.columns), [&](uint32_t j) {
    repeat(laneRows(), [&](uint32_t i) { visit(i, j); });
  });
}

/// Those of a lane's scores for which `isHidden(i, j)` become minus infinity.
template <typename Test> DEVICE void hideWhere(Matrix &scores, Test isHidden) {
  forEachScore([&](uint32_t i, uint32_t j) {
    if (isHidden(i, j))
      scores.at[i][j] = -kInfinity;
  });
}

/// The address that a lane gives to load the square at (`band`, `square`) of a
/// tile, with its 8 x 8 quarters in column-major or row-major order.
DEVICE SharedPointer quartersDown(Tile tile, uint32_t band, uint32_t square) {
  if (spec.tiling.inGroups)
    return (SharedPointer)tile.at(lane() % 16 + band * kMmaSide,
                                  (lane() / 16 + 2 * square) * kChunkBytes);
  return (SharedPointer)(tile.at(lane() % 16, lane() / 16 * kChunkBytes) +
                         band * kMmaSide * spec.pitch() +
                         square * 2 * kChunkBytes);
}
DEVICE SharedPointer quartersAcross(Tile tile, uint32_t band, uint32_t square) {
  return (SharedPointer)(tile.at(lane() % 8 + lane() / 16 * 8,
                                 lane() / 8 % 2 * kChunkBytes) +
                         band * kMmaSide * spec.pitch() +
                         square * 2 * kChunkBytes);
}

/// The rows of a held tile that belong to one warp.
struct Held {
  Tile tile;
  Fragment registers[kMaxBandsPerWarp][kMaxDepth / kMmaSide];

  /// To be called once the tile has landed.
  DEVICE void prepare() {
    if (spec.tiling.inRegisters && !spec.tiling.inGroups)
      loadAll();
  }

  DEVICE void loadAll() {
    repeat(spec.tiling.bandsPerWarp, [&](uint32_t band) {
      repeat(spec.paddedDepth() / kMmaSide, [&](uint32_t square) {
        registers[band][square] = load(band, square);
      });
    });
  }

  DEVICE Fragment load(uint32_t band, uint32_t square) const {
    return loadFragment(quartersDown(tile, band, square));
  }
  DEVICE Fragment operand(uint32_t band, uint32_t square) const {
    return spec.tiling.inRegisters ? registers[band][square]
                                   : load(band, square);
  }
};

//===----------------------------------------------------------------------===//
// scores[row, column] = held[row, :] . streamed[column, :]
//===----------------------------------------------------------------------===//

DEVICE void addScoresByMma(Matrix &scores, const Held &held, Tile streamed) {
  repeat(spec.paddedDepth() / kMmaSide, [&](uint32_t k) {
    Fragment a[kMaxBandsPerWarp];
    repeat(spec.tiling.bandsPerWarp,
           [&](uint32_t band) { a[band] = held.operand(band, k); });
    repeat(spec.tiling.columns / kMmaSide, [&](uint32_t n) {
      Fragment b = loadFragment(quartersAcross(streamed, n, k));
      repeat(spec.tiling.bandsPerWarp,
             [&](uint32_t band) { scores.addProduct(band, n, a[band], b); });
    });
  });
}

DEVICE void addScoresByFma(Matrix &scores, const Held &held, Tile streamed) {
#pragma clang loop unroll(disable)
  for (uint32_t byte = 0; byte < spec.depthBytes(); byte += kChunkBytes) {
    forEachScore([&](uint32_t i, uint32_t j) {
      Float4 a = held.tile.get<Float4>(rowOf(i), byte);
      Float4 b = streamed.get<Float4>(columnOf(j), byte);
      repeat(4, [&](uint32_t k) { scores.at[i][j] += a[k] * b[k]; });
    });
  }
}

/// Held rows that are not in registers must be one band for each warp.
///
/// ptxas 13.0 reuses the registers of an operand once any batch is awaited,
/// even if a later stage or a later batch needs them. So they are loaded for
/// each product, and no batch with such operands stays behind.
DEVICE void startScoresByGroup(Matrix &scores, Held held, Tile streamed) {
  if (spec.tiling.inRegisters)
    held.loadAll();
  Tile ofGroup{held.tile.data -
               warpIndex() % kGroupWarps * kMmaSide * spec.pitch()};
  auto start = [&](uint32_t band, uint32_t n, uint32_t k) {
    uint32_t byte = k * kMmaSide * spec.elementBytes();
    uint64_t b = describe(streamed, n * kGroupSide, byte);
    if (spec.tiling.inRegisters)
      startGroupProduct(scores.groupSums(band, n), held.registers[band][k], b,
                        /*adds=*/k > 0, /*isUpright=*/false);
    else
      startGroupProduct(scores.groupSums(band, n), describe(ofGroup, 0, byte),
                        b, /*adds=*/k > 0);
  };
  startBatch([&] {
    repeat(spec.tiling.bandsPerWarp, [&](uint32_t band) {
      repeat(spec.tiling.columns / kGroupSide, [&](uint32_t n) {
        repeat(spec.paddedDepth() / kMmaSide,
               [&](uint32_t k) { start(band, n, k); });
      });
    });
  });
}

/// `scores` must be zeros.
DEVICE void startScores(Matrix &scores, const Held &held, Tile streamed) {
  if (spec.element == Element::F32)
    addScoresByFma(scores, held, streamed);
  else if (spec.tiling.inGroups)
    startScoresByGroup(scores, held, streamed);
  else
    addScoresByMma(scores, held, streamed);
}

/// `later` products have been started since that of `matrix`.
DEVICE void awaitProduct(Matrix &matrix, uint32_t width, uint32_t later) {
  if (!spec.tiling.inGroups)
    return;
  awaitBatches(spec.tiling.inRegisters ? 0 : later);
  matrix.pinColumns(width);
}

DEVICE void awaitScores(Matrix &scores, uint32_t later = 0) {
  awaitProduct(scores, spec.tiling.columns, later);
}

/// Lets the work on `first` be done while the product of `scores` runs.
DEVICE void awaitScoresAfter(Matrix &scores, Matrix &first) {
  if (spec.tiling.inGroups)
    first.pinColumns(spec.tiling.columns);
  awaitScores(scores);
}

//===----------------------------------------------------------------------===//
// sums[row, :] += weights[row, column] * streamed[column, :], over one slice
//===----------------------------------------------------------------------===//

DEVICE void addWeightedByMma(Matrix &sums, const Matrix &weights,
                             Tile streamed) {
  repeat(spec.tiling.columns / kMmaSide, [&](uint32_t k) {
    Fragment a[kMaxBandsPerWarp];
    repeat(spec.tiling.bandsPerWarp,
           [&](uint32_t band) { a[band] = weights.operand(band, k); });
    repeat(spec.sliceDepth() / kMmaSide, [&](uint32_t n) {
      Fragment b = loadFragmentTransposed(quartersDown(streamed, k, n));
      repeat(spec.tiling.bandsPerWarp,
             [&](uint32_t band) { sums.addProduct(band, n, a[band], b); });
    });
  });
}

DEVICE void addWeightedByFma(Matrix &sums, const Matrix &weights,
                             Tile streamed) {
  // Each lane of a quad in turn lends its weights to the other three.
#pragma clang loop unroll(disable)
  for (uint32_t owner = 0; owner < kQuadSize; ++owner) {
    uint32_t source = lane() / kQuadSize * kQuadSize + owner;
    repeat(laneColumns(spec.tiling.columns), [&](uint32_t k) {
      float a[kMaxLaneRows];
      repeat(laneRows(),
             [&](uint32_t i) { a[i] = readLane(weights.at[i][k], source); });
      repeat(laneColumns(spec.sliceDepth()) / 2, [&](uint32_t pair) {
        Float2 b = streamed.get<Float2>(columnOf(k, owner),
                                        columnOf(2 * pair) * sizeof(float));
        repeat(laneRows(), [&](uint32_t i) {
          sums.at[i][2 * pair] += a[i] * b.x;
          sums.at[i][2 * pair + 1] += a[i] * b.y;
        });
      });
    });
  }
}

DEVICE void startWeightedByGroup(Matrix &sums, const Matrix &weights,
                                 Tile streamed) {
  uint32_t steps = spec.tiling.columns / kMmaSide;
  Fragment a[kMaxBandsPerWarp][kMaxWidth / kMmaSide];
  repeat(spec.tiling.bandsPerWarp, [&](uint32_t band) {
    repeat(steps, [&](uint32_t k) {
      a[band][k] = weights.operand(band, k);
      pin(a[band][k]);
    });
  });
  sums.pinColumns(spec.sliceDepth());
  startBatch([&] {
    repeat(spec.tiling.bandsPerWarp, [&](uint32_t band) {
      repeat(spec.sliceDepth() / kGroupSide, [&](uint32_t n) {
        repeat(steps, [&](uint32_t k) {
          startGroupProduct(
              sums.groupSums(band, n), a[band][k],
              describe(streamed, k * kMmaSide, n * kPanelRowBytes),
              /*adds=*/true, /*isUpright=*/true);
        });
      });
    });
  });
}

/// `streamed` starts at the slice.
DEVICE void startWeighted(Matrix &sums, const Matrix &weights, Tile streamed) {
  if (spec.element == Element::F32)
    addWeightedByFma(sums, weights, streamed);
  else if (spec.tiling.inGroups)
    startWeightedByGroup(sums, weights, streamed);
  else
    addWeightedByMma(sums, weights, streamed);
}

/// It must come before the stage ends.
DEVICE void awaitWeighted(Matrix &sums) {
  awaitProduct(sums, spec.sliceDepth(), /*later=*/0);
}

} // namespace oslo::attention

#endif // OSLO_PASSES_CODEGEN_ATTENTION_DEVICE_PRODUCTS_CUH
