//===- Matmul.cpp - Matrix products on the CPU ----------------------------===//

#include "runtime/cpu/Matmul.h"

#include "runtime/Error.h"
#include "runtime/cpu/MatmulKernel.h"

#include <algorithm>
#include <cstring>
#include <limits>
#include <numeric>

namespace oslo::runtime::cpu {
namespace {

using program::DType;
using program::MatmulShape;

/// The size of a task, apart from those at the result's edges.
struct Tiling {
  int64_t rows, columns;
};

/// Picks the tiling whose last task ends first. Every task packs its own
/// operands, so large square ones waste the least.
Tiling chooseTiling(const MatmulShape &shape, int64_t threads) {
  // Whole register tiles of every `Isa`.
  constexpr int64_t kRowUnit = 12, kColumnUnit = 32;
  // Bounds the scratch.
  constexpr int64_t kLongestSide = 1536, kLargestArea = 1 << 20;
  // In multiply-adds: packing one element, and handing out one task.
  constexpr double kPackCost = 12, kTaskCost = 20'000;
  // In tasks: how far the slowest thread tends to fall behind.
  double lag = threads > 1 ? 0.1 : 0;

  Tiling best{};
  double bestCost = std::numeric_limits<double>::infinity();
  for (int64_t i = kRowUnit; i <= kLongestSide; i += kRowUnit) {
    for (int64_t j = kColumnUnit; j <= std::min(kLongestSide, kLargestArea / i);
         j += kColumnUnit) {
      int64_t rows = std::min(i, shape.m), columns = std::min(j, shape.n);
      int64_t tasks =
          shape.batch * ceilDiv(shape.m, rows) * ceilDiv(shape.n, columns);
      double work = double(rows * columns) + kPackCost * double(rows + columns);
      double cost =
          (double(ceilDiv(tasks, threads)) + lag) * work * double(shape.k) +
          double(tasks) * kTaskCost;
      if (cost < bestCost) {
        best = {rows, columns};
        bestCost = cost;
      }
    }
  }
  return best;
}

/// oneDNN has the code for bf16 instructions, AMX among them. Without those,
/// ours is no slower, and unlike oneDNN it allocates nothing as it runs.
MatmulKernel chooseKernel(const MatmulShape &shape, Tiling tiling, Isa isa) {
#ifdef OSLO_HAVE_ONEDNN
  if (shape.operandType == DType::BF16 && isa == Isa::Avx512 &&
      __builtin_cpu_supports("avx512bf16"))
    if (auto kernel = oneDnnKernel(shape, tiling.rows, tiling.columns))
      return *kernel;
#endif
  return withIsaTag(isa, [&](auto tag) {
    return packedKernel(tag, shape, tiling.rows, tiling.columns);
  });
}

MatmulTask taskAt(const MatmulShape &shape, Tiling tiling, int64_t index,
                  const void *a, const void *b, void *c) {
  int64_t down = ceilDiv(shape.m, tiling.rows);
  int64_t across = ceilDiv(shape.n, tiling.columns);
  int64_t matrix = index / across / down;
  int64_t row = index / across % down * tiling.rows;
  int64_t column = index % across * tiling.columns;
  int64_t aOffset =
      matrix * shape.m * shape.k + row * (shape.transposeA ? 1 : shape.k);
  int64_t bOffset =
      matrix * shape.k * shape.n + column * (shape.transposeB ? shape.k : 1);
  int64_t cOffset = (matrix * shape.m + row) * shape.n + column;
  uint64_t operandWidth = byteWidth(shape.operandType);
  return {static_cast<const std::byte *>(a) + aOffset * operandWidth,
          static_cast<const std::byte *>(b) + bOffset * operandWidth,
          static_cast<std::byte *>(c) + cOffset * byteWidth(shape.resultType),
          std::min(tiling.rows, shape.m - row),
          std::min(tiling.columns, shape.n - column)};
}

void checkShape(const MatmulShape &shape) {
  for (DType type : {shape.operandType, shape.resultType})
    if (type == DType::I32 || type == DType::Bool)
      throw Error("a matrix product must be in f32, bf16 or f16, but has "
                  "integers");
  if (int64_t size = std::min({shape.batch, shape.m, shape.n, shape.k});
      size < 0)
    throw Error("a matrix product has a dimension of " + std::to_string(size) +
                ", but none may be negative; build the program again");
}

/// Joins the rows of each group, so that its matrix is read or written once.
class GroupedMatmul {
public:
  GroupedMatmul(const MatmulShape &shape, ThreadPool &pool, Isa isa);

  void operator()(const void *a, const void *b, void *c, const int32_t *groups);

private:
  /// Rows of the result that tasks share, one for each tile of columns.
  struct Band {
    int64_t group, first, rows;
  };

  void sortRows(const int32_t *groups);
  void listBands();
  MatmulTask getTask(Band band, int64_t column, const void *a, const void *b,
                     void *c) const;
  std::span<const int32_t> getRows(int64_t group) const {
    return {order.data() + starts[group], order.data() + starts[group + 1]};
  }

  MatmulShape shape;
  ThreadPool &pool;
  Tiling tiling;
  MatmulKernel kernel;
  /// The rows by group, and where each group starts among them.
  std::vector<int32_t> order;
  std::vector<int64_t> starts;
  std::vector<Band> bands;
};

GroupedMatmul::GroupedMatmul(const MatmulShape &shape, ThreadPool &pool,
                             Isa isa)
    : shape(shape), pool(pool), order(shape.transposeA ? shape.k : shape.m),
      starts(shape.batch + 2) {
  // With room for a group that is fuller than most.
  MatmulShape typical = shape;
  int64_t &rows = typical.transposeA ? typical.k : typical.m;
  rows = std::min(rows, 2 * ceilDiv(rows, shape.batch));
  tiling = chooseTiling(typical, pool.size());
  kernel = withIsaTag(isa, [&](auto tag) {
    return packedKernel(tag, shape, tiling.rows, tiling.columns);
  });
  pool.reserveScratch(kernel.scratchBytes + kernel.pickingBytes);
  bands.resize(shape.transposeA ? shape.batch * ceilDiv(shape.m, tiling.rows)
                                : shape.batch + shape.m / tiling.rows);
}

void GroupedMatmul::sortRows(const int32_t *groups) {
  auto forEachRow = [&](auto visit) {
    for (int32_t row = 0; row < std::ssize(order); ++row)
      if (groups[row] >= 0 && groups[row] < shape.batch)
        visit(row, groups[row]);
  };
  std::ranges::fill(starts, 0);
  forEachRow([&](int32_t, int32_t group) { ++starts[group + 2]; });
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  forEachRow(
      [&](int32_t row, int32_t group) { order[starts[group + 1]++] = row; });
}

void GroupedMatmul::listBands() {
  bands.clear();
  for (int64_t group = 0; group < shape.batch; ++group) {
    int64_t picked = std::ssize(getRows(group));
    int64_t rows = shape.transposeA ? shape.m : picked;
    for (int64_t first = 0; picked > 0 && first < rows; first += tiling.rows)
      bands.push_back({group, first, std::min(tiling.rows, rows - first)});
  }
}

MatmulTask GroupedMatmul::getTask(Band band, int64_t column, const void *a,
                                  const void *b, void *c) const {
  std::span<const int32_t> picked = getRows(band.group);
  int64_t aOffset = 0, cOffset = column;
  int64_t bOffset = column * (shape.transposeB ? shape.k : 1);
  if (shape.transposeA) {
    aOffset += band.first;
    cOffset += (band.group * shape.m + band.first) * shape.n;
  } else {
    bOffset += band.group * shape.k * shape.n;
    picked = picked.subspan(band.first, band.rows);
  }
  uint64_t operandWidth = byteWidth(shape.operandType);
  return {static_cast<const std::byte *>(a) + aOffset * operandWidth,
          static_cast<const std::byte *>(b) + bOffset * operandWidth,
          static_cast<std::byte *>(c) + cOffset * byteWidth(shape.resultType),
          band.rows,
          std::min(tiling.columns, shape.n - column),
          picked};
}

void GroupedMatmul::operator()(const void *a, const void *b, void *c,
                               const int32_t *groups) {
  sortRows(groups);
  listBands();
  if (shape.transposeA && !shape.accumulate) {
    size_t bytes = shape.m * shape.n * byteWidth(shape.resultType);
    for (int64_t group = 0; group < shape.batch; ++group)
      if (getRows(group).empty())
        std::memset(static_cast<std::byte *>(c) + group * bytes, 0, bytes);
  }
  int64_t across = ceilDiv(shape.n, tiling.columns);
  pool.parallelFor(std::ssize(bands) * across, [&](int64_t begin, int64_t end,
                                                   unsigned thread) {
    for (int64_t index = begin; index < end; ++index)
      kernel.run(getTask(bands[index / across], index % across * tiling.columns,
                         a, b, c),
                 pool.scratch(thread));
  });
}

} // namespace

GroupedMatmulFn prepareGroupedMatmul(const MatmulShape &shape, ThreadPool &pool,
                                     Isa isa) {
  checkShape(shape);
  if (std::min({shape.batch, shape.m, shape.n, shape.k}) == 0 ||
      (shape.transposeA && shape.transposeB))
    throw Error("a grouped matrix product is empty, or has both operands "
                "transposed; build the program again");
  return GroupedMatmul(shape, pool, isa);
}

MatmulFn prepareMatmul(const MatmulShape &shape, ThreadPool &pool, Isa isa) {
  checkShape(shape);
  if (int64_t results = shape.batch * shape.m * shape.n;
      results == 0 || shape.k == 0) {
    size_t bytes = shape.accumulate ? 0 : results * byteWidth(shape.resultType);
    return [bytes](const void *, const void *, void *c) {
      std::fill_n(static_cast<std::byte *>(c), bytes, std::byte{0});
    };
  }

  Tiling tiling = chooseTiling(shape, pool.size());
  MatmulKernel kernel = chooseKernel(shape, tiling, isa);
  pool.reserveScratch(kernel.scratchBytes);
  int64_t tasks = shape.batch * ceilDiv(shape.m, tiling.rows) *
                  ceilDiv(shape.n, tiling.columns);
  return [=, &pool](const void *a, const void *b, void *c) {
    pool.parallelFor(tasks, [&](int64_t begin, int64_t end, unsigned thread) {
      for (int64_t index = begin; index < end; ++index)
        kernel.run(taskAt(shape, tiling, index, a, b, c), pool.scratch(thread));
    });
  };
}

} // namespace oslo::runtime::cpu
