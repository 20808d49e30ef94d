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

#ifndef KC
#define KC 256
#endif
#ifndef NC
#define NC 192
#endif
constexpr int64_t kBlockDepth = KC;
constexpr int64_t kBlockColumns = NC;

/// The slack keeps a band's rows in different cache sets, and takes the lanes
/// that overhang its end when it is packed transposed.
constexpr int64_t kBandStride = kBlockDepth + 16;
constexpr int64_t kBandSize = kTileRows * kBandStride;
constexpr int64_t kPanelSize = (kBlockDepth + 1) * kTileColumns;
constexpr int64_t kPanelsSize = kBlockColumns / kTileColumns * kPanelSize;

int64_t bandsSize(int64_t rows) { return ceilDiv(rows, kTileRows) * kBandSize; }

template <typename T>
void packBands(Matrix<const T> a, int64_t rows, int64_t depth, float *bands) {
  for (int64_t row = 0; row < rows; ++row)
    loadRow(a[row], depth, bands + row * kBandStride, roundUp(depth, kLanes));
}

template <typename T>
void packTransposedBands(Matrix<const T> a, int64_t rows, int64_t depth,
                         float *bands) {
  for (int64_t k = 0; k < depth; ++k)
    for (int64_t row = 0; row < rows; row += kTileRows)
      loadRow(a[k] + row, rows - row, bands + row * kBandStride + k * kTileRows,
              roundUp(kTileRows, kLanes));
}

template <typename T>
void packPanels(Matrix<const T> b, int64_t columns, int64_t depth,
                float *panels) {
  for (int64_t k = 0; k < depth; ++k)
    for (int64_t panel = 0; panel * kTileColumns < columns; ++panel)
      loadRow(b[k] + panel * kTileColumns, columns - panel * kTileColumns,
              panels + panel * kPanelSize + k * kTileColumns, kTileColumns);
}

template <typename T>
void packTransposedPanels(Matrix<const T> b, int64_t columns, int64_t depth,
                          float *panels) {
  for (int64_t n = 0; n < roundUp(columns, kTileColumns); n += kLanes) {
    Matrix<float> panel{panels + n / kTileColumns * kPanelSize, kTileColumns};
    for (int64_t k = 0; k < depth; k += kLanes)
      storeTransposed(panel.from(k, n % kTileColumns), [&](int64_t lane) {
        // The last column stands in for those past it, whose sums are dropped.
        return load(b[std::min(n + lane, columns - 1)] + k, depth - k);
      });
  }
}

/// The product of packed bands and a packed block of panels.
struct Block {
  float *bands, *panels;
  Matrix<float> c;
  int64_t rows, columns, depth;
  bool accumulate;
};

template <bool TransposeA> void multiplyBlock(const Block &block) {
  float edge[kTileRows * kTileColumns];
  for (int64_t row = 0; row < block.rows; row += kTileRows) {
    int64_t rows = std::min(kTileRows, block.rows - row);
    for (int64_t n = 0; n < block.columns; n += kTileColumns) {
      Matrix<float> c = block.c.from(row, n);
      for (int64_t i = 0; i < rows; ++i) {
        __builtin_prefetch(c[i]);
        __builtin_prefetch(c[i] + kTileColumns - 1);
      }
      int64_t columns = block.columns - n;
      bool narrow = columns < kTileColumns;
      Matrix<float> sums = narrow ? Matrix<float>{edge, kTileColumns} : c;
      if (narrow && block.accumulate)
        for (int64_t i = 0; i < rows; ++i)
          loadRow(c[i], columns, sums[i], kTileColumns);
      multiplyRows<TransposeA>(
          rows, {{block.bands + row * kBandStride,
                  TransposeA ? kTileRows : kBandStride},
                 {block.panels + n / kTileColumns * kPanelSize, kTileColumns},
                 sums,
                 block.depth,
                 block.accumulate});
      if (narrow)
        for (int64_t i = 0; i < rows; ++i)
          storeRow(sums[i], columns, c[i]);
    }
  }
}

template <typename T>
void multiply(const program::MatmulShape &shape, const MatmulTask &task,
              Matrix<float> c, float *scratch) {
  Matrix<const T> a{static_cast<const T *>(task.a),
                    shape.transposeA ? shape.m : shape.k};
  Matrix<const T> b{static_cast<const T *>(task.b),
                    shape.transposeB ? shape.k : shape.n};
  float *panels = scratch;
  float *bands = scratch + kPanelsSize;
  for (int64_t k = 0; k < shape.k; k += kBlockDepth) {
    int64_t depth = std::min(kBlockDepth, shape.k - k);
    if (shape.transposeA)
      packTransposedBands(a.from(k, 0), task.rows, depth, bands);
    else
      packBands(a.from(0, k), task.rows, depth, bands);
    for (int64_t n = 0; n < task.columns; n += kBlockColumns) {
      int64_t columns = std::min(kBlockColumns, task.columns - n);
      if (shape.transposeB)
        packTransposedPanels(b.from(n, k), columns, depth, panels);
      else
        packPanels(b.from(k, n), columns, depth, panels);
      Block block{bands,
                  panels,
                  c.from(0, n),
                  task.rows,
                  columns,
                  depth,
                  shape.accumulate || k > 0};
      shape.transposeA ? multiplyBlock<true>(block)
                       : multiplyBlock<false>(block);
    }
  }
}

/// A bf16 result is summed in scratch, so that it is rounded only once.
void runTask(const program::MatmulShape &shape, const MatmulTask &task,
             float *scratch) {
  auto *sumInto = shape.operandType == program::DType::F32 ? multiply<float>
                                                           : multiply<BFloat16>;
  if (shape.resultType == program::DType::F32)
    return sumInto(shape, task, {static_cast<float *>(task.c), shape.n},
                   scratch);
  Matrix<BFloat16> c{static_cast<BFloat16 *>(task.c), shape.n};
  Matrix<float> sums{scratch + kPanelsSize + bandsSize(task.rows),
                     roundUp(task.columns, kLanes)};
  if (shape.accumulate)
    for (int64_t row = 0; row < task.rows; ++row)
      loadRow(c[row], task.columns, sums[row], sums.stride);
  sumInto(shape, task, sums, scratch);
  for (int64_t row = 0; row < task.rows; ++row)
    storeRow(sums[row], task.columns, c[row]);
}

size_t scratchBytes(const program::MatmulShape &shape, int64_t rows,
                    int64_t columns) {
  int64_t sums = shape.resultType == program::DType::F32
                     ? 0
                     : rows * roundUp(columns, kLanes);
  return (kPanelsSize + bandsSize(rows) + sums) * sizeof(float);
}

} // namespace
} // namespace oslo::runtime::cpu::OSLO_ISA

namespace oslo::runtime::cpu {

MatmulKernel packedKernel(IsaTag<Isa::OSLO_ISA>,
                          const program::MatmulShape &shape, int64_t rows,
                          int64_t columns) {
  return {[shape](const MatmulTask &task, std::byte *scratch) {
            OSLO_ISA::runTask(shape, task, reinterpret_cast<float *>(scratch));
          },
          OSLO_ISA::scratchBytes(shape, rows, columns)};
}

} // namespace oslo::runtime::cpu
