//===- MatmulPacked.cpp - A cache-blocked matrix product ------------------===//
//
// Goto's scheme. For each block of the depth, A is packed into bands of
// `kTileRows` rows and B into panels of `kTileColumns` columns. One band stays
// in the L1 cache while a block of panels streams past it from the L2 cache.
//
//===----------------------------------------------------------------------===//

#include "runtime/cpu/MatmulKernel.h"
#include "runtime/cpu/Simd.h"

namespace oslo::runtime::cpu::OSLO_ISA {
namespace {

constexpr int64_t kBlockDepth = 256;
constexpr int64_t kBlockColumns = 256;

/// The slack keeps a band's rows in different cache sets, and takes the lanes
/// that overhang its end when it is packed transposed.
constexpr int64_t kBandStride = kBlockDepth + 16;
constexpr int64_t kBandSize = kTileRows * kBandStride;
constexpr int64_t kPanelSize = (kBlockDepth + 1) * kTileColumns;
constexpr int64_t kPanelsSize = kBlockColumns / kTileColumns * kPanelSize;

int64_t bandsSize(int64_t rows) { return ceilDiv(rows, kTileRows) * kBandSize; }

int64_t countTiles(int64_t rows, int64_t columns) {
  return ceilDiv(rows, kTileRows) * ceilDiv(columns, kTileColumns);
}

/// A part of A or B. Its `length` counts rows of A, or columns of B.
template <typename T> struct Operand {
  /// Stored as [depth, length] if `depthMajor`, and else as [length, depth].
  Matrix<const T> matrix;
  bool depthMajor;
  int64_t length, depth;
  /// Where its stored rows lie in `matrix`, unless one after the other.
  const int32_t *picked = nullptr;

  const T *operator[](int64_t row) const {
    return matrix[picked ? picked[row] : row];
  }

  /// Is empty if `k` lies past the end.
  Operand block(int64_t first, int64_t mostLength, int64_t k) const {
    if (k >= depth)
      return {matrix, depthMajor, 0, 0};
    int64_t row = depthMajor ? k : first, column = depthMajor ? first : k;
    return {matrix.from(picked ? 0 : row, column), depthMajor,
            std::min(mostLength, length - first),
            std::min(kBlockDepth, depth - k), picked ? picked + row : nullptr};
  }
};

/// Bands keep the orientation that A is stored in.
template <typename T> void packBands(Operand<T> a, float *bands) {
  if (!a.depthMajor) {
    for (int64_t row = 0; row < a.length; ++row)
      loadRow(a[row], a.depth, bands + row * kBandStride,
              roundUp(a.depth, kLanes));
    return;
  }
  for (int64_t k = 0; k < a.depth; ++k)
    for (int64_t row = 0; row < a.length; row += kTileRows)
      loadRow<roundUp(kTileRows, kLanes)>(a[k] + row, a.length - row,
                                          bands + row * kBandStride +
                                              k * kTileRows);
}

Matrix<float> panelAt(float *panels, int64_t column) {
  return {panels + column / kTileColumns * kPanelSize + column % kTileColumns,
          kTileColumns};
}

template <typename T> void packPanels(Operand<T> b, float *panels) {
  if (b.depthMajor) {
    for (int64_t k = 0; k < b.depth; ++k)
      for (int64_t n = 0; n < b.length; n += kTileColumns)
        loadRow<kTileColumns>(b[k] + n, b.length - n, panelAt(panels, n)[k]);
    return;
  }
  for (int64_t n = 0; n < roundUp(b.length, kTileColumns); n += kLanes)
    for (int64_t k = 0; k < b.depth; k += kLanes)
      storeTransposed(panelAt(panels, n).from(k, 0), [=](int64_t lane) {
        // The last column stands in for those past it, whose sums are dropped.
        return load(b[std::min(n + lane, b.length - 1)] + k, b.depth - k);
      });
}

/// Pulls the block that is packed next into the cache, a few lines at each of
/// `steps` steps, so that the wait for memory hides behind arithmetic. It
/// leaves picked rows to the processor.
class Prefetcher {
public:
  template <typename T>
  Prefetcher(Operand<T> block, int64_t steps)
      : row(reinterpret_cast<const char *>(block.matrix.data)),
        stride(block.matrix.stride * sizeof(T)),
        rowBytes((block.depthMajor ? block.length : block.depth) * sizeof(T)),
        rowsLeft(block.picked       ? 0
                 : block.depthMajor ? block.depth
                                    : block.length),
        linesPerStep(ceilDiv(rowsLeft * ceilDiv(rowBytes, kCacheLine), steps)) {
  }

  void step() {
    for (int64_t line = 0; line < linesPerStep && rowsLeft > 0; ++line) {
      __builtin_prefetch(row + offset);
      offset += kCacheLine;
      if (offset >= rowBytes) {
        offset = 0;
        row += stride;
        --rowsLeft;
      }
    }
  }

private:
  const char *row;
  int64_t stride, rowBytes, rowsLeft, linesPerStep, offset = 0;
};

/// For a tile that hangs over the edge of the result.
template <bool TransposeA>
[[gnu::noinline]] void multiplyEdge(TileProduct tile, int64_t rows,
                                    int64_t columns) {
  float sums[kTileRows * kTileColumns];
  Matrix<float> c = std::exchange(tile.c, {sums, kTileColumns});
  for (int64_t row = 0; tile.accumulate && row < rows; ++row)
    loadRow<kTileColumns>(c[row], columns, tile.c[row]);
  multiplyRows<TransposeA>(rows, tile);
  for (int64_t row = 0; row < rows; ++row)
    storeRow(tile.c[row], columns, c[row]);
}

/// The product of packed bands and a packed block of panels.
struct Block {
  float *bands, *panels;
  Matrix<float> c;
  int64_t rows, columns, depth;
  bool accumulate;
};

template <bool TransposeA>
void multiplyBlock(Block block, Prefetcher &nextA, Prefetcher &nextB) {
  for (int64_t row = 0; row < block.rows; row += kTileRows) {
    int64_t rows = std::min(kTileRows, block.rows - row);
    Matrix<float> band{block.bands + row * kBandStride,
                       TransposeA ? kTileRows : kBandStride};
    for (int64_t n = 0; n < block.columns; n += kTileColumns) {
      nextA.step();
      nextB.step();
      int64_t columns = std::min(kTileColumns, block.columns - n);
      TileProduct tile{band, panelAt(block.panels, n), block.c.from(row, n),
                       block.depth, block.accumulate};
      if (rows < kTileRows || columns < kTileColumns) {
        multiplyEdge<TransposeA>(tile, rows, columns);
        continue;
      }
      unroll<kTileRows>([&](int i) {
        __builtin_prefetch(tile.c[i]);
        __builtin_prefetch(tile.c[i] + kTileColumns - 1);
      });
      multiplyTile<TransposeA, kTileRows>(tile);
    }
  }
}

template <typename T>
void multiply(const program::MatmulShape &shape, const MatmulTask &task,
              Matrix<float> c, float *scratch) {
  const int32_t *picked = task.picked ? task.picked->data() : nullptr;
  bool picksDepth = task.picked && shape.transposeA;
  int64_t depth = picksDepth ? std::ssize(*task.picked) : shape.k;
  Operand<T> a{
      {static_cast<const T *>(task.a), shape.transposeA ? shape.m : shape.k},
      shape.transposeA,
      task.rows,
      depth,
      picked};
  Operand<T> b{
      {static_cast<const T *>(task.b), shape.transposeB ? shape.k : shape.n},
      !shape.transposeB,
      task.columns,
      depth,
      picksDepth ? picked : nullptr};
  float *panels = scratch;
  float *bands = scratch + kPanelsSize;
  for (int64_t k = 0; k < depth; k += kBlockDepth) {
    packBands(a.block(0, task.rows, k), bands);
    Prefetcher nextA(a.block(0, task.rows, k + kBlockDepth),
                     countTiles(task.rows, task.columns));
    for (int64_t n = 0; n < task.columns; n += kBlockColumns) {
      Operand<T> part = b.block(n, kBlockColumns, k);
      packPanels(part, panels);
      Prefetcher nextB(n + kBlockColumns < task.columns
                           ? b.block(n + kBlockColumns, kBlockColumns, k)
                           : b.block(0, kBlockColumns, k + kBlockDepth),
                       countTiles(task.rows, part.length));
      Block block{bands,
                  panels,
                  c.from(0, n),
                  task.rows,
                  part.length,
                  part.depth,
                  shape.accumulate || k > 0};
      shape.transposeA ? multiplyBlock<true>(block, nextA, nextB)
                       : multiplyBlock<false>(block, nextA, nextB);
    }
  }
}

/// A 16-bit result is summed in scratch, so that it is rounded only once. So
/// are picked rows of the result.
void runTask(const program::MatmulShape &shape, const MatmulTask &task,
             float *scratch) {
  auto sumInto = [&](Matrix<float> sums) {
    withStoredType(shape.operandType, [&]<typename T>(T) {
      multiply<T>(shape, task, sums, scratch);
    });
  };
  bool picksResult = task.picked && !shape.transposeA;
  if (shape.resultType == program::DType::F32 && !picksResult)
    return sumInto({static_cast<float *>(task.c), shape.n});
  Matrix<float> sums{scratch + kPanelsSize + bandsSize(task.rows),
                     roundUp(task.columns, kLanes)};
  withStoredType(shape.resultType, [&]<typename T>(T) {
    auto c = [&](int64_t row) {
      return static_cast<T *>(task.c) +
             (picksResult ? (*task.picked)[row] : row) * shape.n;
    };
    if (shape.accumulate)
      for (int64_t row = 0; row < task.rows; ++row)
        loadRow(c(row), task.columns, sums[row], sums.stride);
    sumInto(sums);
    for (int64_t row = 0; row < task.rows; ++row)
      storeRow(sums[row], task.columns, c(row));
  });
}

} // namespace
} // namespace oslo::runtime::cpu::OSLO_ISA

namespace oslo::runtime::cpu {

MatmulKernel packedKernel(IsaTag<Isa::OSLO_ISA>,
                          const program::MatmulShape &shape, int64_t rows,
                          int64_t columns) {
  using namespace OSLO_ISA;
  size_t packed = (kPanelsSize + bandsSize(rows)) * sizeof(float);
  size_t sums = rows * roundUp(columns, kLanes) * sizeof(float);
  bool isF32 = shape.resultType == program::DType::F32;
  return {[shape](const MatmulTask &task, std::byte *scratch) {
            runTask(shape, task, reinterpret_cast<float *>(scratch));
          },
          packed + (isF32 ? 0 : sums), isF32 ? sums : 0};
}

} // namespace oslo::runtime::cpu
