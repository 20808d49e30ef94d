//===- MatmulTest.cpp - CPU matrix products against plain loops -----------===//

#include "runtime/cpu/Matmul.h"

#include "runtime/Error.h"
#include "runtime/cpu/MatmulKernel.h"
#include "test/unit/Definitions.h"
#include "test/unit/cpu/Tensor.h"

namespace oslo::runtime::cpu {
namespace {

using program::DType;
using program::MatmulShape;

struct Operands {
  explicit Operands(const MatmulShape &shape,
                    std::mt19937 random = std::mt19937(1))
      : a(shape.operandType, shape.batch * shape.m * shape.k, random),
        b(shape.operandType, shape.batch * shape.k * shape.n, random),
        c(shape.resultType, shape.batch * shape.m * shape.n, random) {}

  void multiply(const MatmulShape &shape, unsigned threads, Isa isa) {
    ThreadPool pool(threads);
    prepareMatmul(shape, pool, isa)(a.data(), b.data(), c.data());
  }

  Tensor a, b, c;
};

std::vector<double> reference(const MatmulShape &shape, const Operands &x) {
  return multiply(shape, x.a.read(), x.b.read(), x.c.read());
}

/// One rounding of f32 for each term.
double tolerance(const MatmulShape &shape) {
  return 1e-7 * double(shape.k + 1);
}

MatmulShape withFlags(MatmulShape shape, int flags) {
  shape.transposeA = flags & 1;
  shape.transposeB = flags & 2;
  shape.accumulate = flags & 4;
  return shape;
}

class Matmul : public IsaTest {
protected:
  /// Tries every transposition, with and without accumulation.
  static void check(MatmulShape shape) {
    for (int flags = 0; flags < 8; ++flags) {
      shape = withFlags(shape, flags);
      Operands x(shape);
      std::vector<double> expected = reference(shape, x);
      for (int64_t at = 0; !shape.accumulate && at < x.c.size(); ++at)
        x.c.set(at, NAN);
      x.multiply(shape, /*threads=*/1 + flags % 3, GetParam());
      EXPECT_TRUE(x.c.isNear(expected, tolerance(shape)))
          << shape.batch << " x " << shape.m << " x " << shape.n << " x "
          << shape.k << ", flags " << flags;
    }
  }

  static void checkSizes(DType operandType, DType resultType) {
    for (auto [batch, m, n, k] : {std::array<int64_t, 4>{1, 1, 1, 1},
                                  {3, 7, 5, 3},
                                  {1, 24, 64, 32},
                                  {2, 20, 33, 601},
                                  {1, 131, 299, 19},
                                  {1, 1, 1601, 9},
                                  {1, 1601, 2, 9},
                                  {2, 3, 4, 0},
                                  {1, 0, 4, 4}})
      check({.batch = batch,
             .m = m,
             .n = n,
             .k = k,
             .operandType = operandType,
             .resultType = resultType});
  }
};

TEST_P(Matmul, F32) { checkSizes(DType::F32, DType::F32); }
TEST_P(Matmul, Bf16) { checkSizes(DType::BF16, DType::BF16); }
TEST_P(Matmul, Bf16IntoF32) { checkSizes(DType::BF16, DType::F32); }
TEST_P(Matmul, F16) { checkSizes(DType::F16, DType::F16); }
TEST_P(Matmul, F16IntoF32) { checkSizes(DType::F16, DType::F32); }
TEST_P(Matmul, F32IntoBf16) { checkSizes(DType::F32, DType::BF16); }

TEST_P(Matmul, GivesTheSameBitsOnAnyNumberOfThreads) {
  MatmulShape shape{.m = 203, .n = 177, .k = 700, .accumulate = true};
  Operands one(shape), many(shape);
  one.multiply(shape, /*threads=*/1, GetParam());
  many.multiply(shape, /*threads=*/7, GetParam());
  EXPECT_TRUE(one.c == many.c);
}

/// Group 0 has most rows and group 3 none, and rows of no group hold NaN.
void checkGrouped(const MatmulShape &shape, unsigned threads, Isa isa) {
  std::mt19937 random(1);
  bool sums = shape.transposeA;
  Tensor a(shape.operandType, shape.m * shape.k, random);
  Tensor b(shape.operandType, (sums ? 1 : shape.batch) * shape.k * shape.n,
           random);
  Tensor c(shape.resultType, (sums ? shape.batch : 1) * shape.m * shape.n,
           random);
  std::vector<int32_t> groups(sums ? shape.k : shape.m);
  for (int32_t &group : groups)
    group = random() % 2 ? 0 : int32_t(random() % 4) - 1;
  for (int64_t at = 0; at < a.size(); ++at)
    if (groups[at / (sums ? shape.m : shape.k)] < 0)
      a.set(at, NAN);
  Values expected = multiplyGroups(shape, a.read(), b.read(), c.read(), groups);
  ThreadPool pool(threads);
  prepareGroupedMatmul(shape, pool, isa)(a.data(), b.data(), c.data(),
                                         groups.data());
  EXPECT_TRUE(c.isNear(expected, tolerance(shape)))
      << shape.m << " x " << shape.n << " x " << shape.k;
}

TEST_P(Matmul, Grouped) {
  for (auto [m, n, k] : {std::array<int64_t, 3>{1, 1, 1},
                         {7, 5, 3},
                         {20, 33, 601},
                         {131, 299, 19}})
    for (int flags : {0, 1, 2, 5})
      for (DType type : {DType::F32, DType::BF16}) {
        SCOPED_TRACE(flags);
        MatmulShape shape{.batch = 4, .m = m, .n = n, .k = k};
        shape.operandType = shape.resultType = type;
        checkGrouped(withFlags(shape, flags), 1 + flags % 3, GetParam());
      }
}

TEST_P(Matmul, KeepsNaNInItsRow) {
  MatmulShape shape{.m = 2,
                    .n = 1,
                    .k = 3,
                    .operandType = DType::BF16,
                    .resultType = DType::BF16};
  Operands x(shape);
  x.a.set(3, NAN);
  x.multiply(shape, /*threads=*/1, GetParam());
  EXPECT_FALSE(std::isnan(x.c[0]));
  EXPECT_TRUE(std::isnan(x.c[1]));
}

INSTANTIATE_TEST_SUITE_P(Cpu, Matmul, IsaTest::all(), IsaTest::name);

#ifdef OSLO_HAVE_ONEDNN
// In f32, which oneDNN has on every processor.
TEST(OneDnnKernel, ComputesOnlyItsCornerOfTheResult) {
  for (int flags = 0; flags < 8; ++flags) {
    MatmulShape shape = withFlags({.m = 13, .n = 21, .k = 17}, flags);
    Operands x(shape);
    std::vector<double> expected = reference(shape, x);
    for (int64_t at = 0; at < x.c.size(); ++at)
      if (at / shape.n >= 5 || at % shape.n >= 16)
        expected[at] = x.c[at];
    auto kernel = oneDnnKernel(shape, /*rows=*/8, /*columns=*/16);
    if (!kernel)
      GTEST_SKIP() << "this oneDNN has no optimised code for strided matrices";
    ThreadPool pool(1);
    pool.reserveScratch(kernel->scratchBytes);
    kernel->run(
        {x.a.data(), x.b.data(), x.c.data(), /*rows=*/5, /*columns=*/16},
        pool.scratch(0));
    EXPECT_TRUE(x.c.isNear(expected, tolerance(shape))) << "flags " << flags;
  }
}
#endif

TEST(MatmulShape, HasBoundedScratch) {
  ThreadPool pool(1);
  prepareMatmul({.m = 65536,
                 .n = 131072,
                 .k = 8192,
                 .operandType = DType::BF16,
                 .resultType = DType::BF16},
                pool, Isa::Baseline);
  EXPECT_LE(pool.scratchBytes(), 8U << 20);
}

TEST(MatmulShape, IsChecked) {
  ThreadPool pool(1);
  EXPECT_THROW(prepareMatmul({.operandType = DType::I32}, pool), Error);
  EXPECT_THROW(prepareMatmul({.m = -1}, pool), Error);
}

} // namespace
} // namespace oslo::runtime::cpu
