//===- AttentionTest.cpp - CPU attention against plain loops --------------===//

#include "runtime/cpu/Attention.h"

#include "runtime/Error.h"
#include "test/unit/Definitions.h"
#include "test/unit/cpu/Tensor.h"

#include <algorithm>

namespace oslo::runtime::cpu {
namespace {

using program::AttentionShape;
using program::DType;

/// Inputs and results all start as random numbers.
struct Buffers {
  explicit Buffers(const AttentionShape &shape) : shape(shape) {
    std::ranges::generate(keyMask, [&] { return random() % 3; });
    std::ranges::generate(rowKeys, std::ref(random));
  }

  void runBothPasses(unsigned threads, Isa isa) {
    ThreadPool pool(threads);
    std::vector<void *> buffers{
        query.data(),   key.data(),       value.data(),
        keyMask.data(), documents.data(), bias.data(),
        rowKeys.data(), output.data(),    logSumExp.data()};
    prepareAttention(shape, pool, isa)(buffers, /*settings=*/{});
    for (Tensor *tensor :
         {&outputGrad, &queryGrad, &keyGrad, &valueGrad, &scratch, &biasGrad})
      buffers.push_back(tensor->data());
    AttentionShape backward = shape;
    backward.backward = true;
    backward.biasGrad = program::hasBias(shape);
    prepareAttention(backward, pool, isa)(buffers, /*settings=*/{});
  }

  Tensor vectors(int64_t count) {
    return {shape.type, count * shape.depth, random};
  }

  AttentionShape shape;
  std::mt19937 random{1};
  int64_t rows = shape.batch * shape.queries * shape.heads * shape.group;
  int64_t keys = shape.batch * shape.keys * shape.heads;
  Tensor query = vectors(rows), output = query, queryGrad = query;
  Tensor key = vectors(keys), keyGrad = key;
  Tensor value = vectors(keys), valueGrad = value;
  Tensor outputGrad = vectors(rows);
  Tensor logSumExp{DType::F32, rows, random}, scratch = logSumExp;
  std::vector<int32_t> keyMask = std::vector<int32_t>(shape.batch * shape.keys);
  std::vector<uint32_t> rowKeys = std::vector<uint32_t>(rows);
  std::vector<int32_t> documents = packDocuments(shape);
  Tensor bias{shape.biasType, program::countBiasElements(shape), random};
  Tensor biasGrad{DType::F32, bias.size(), random};
};

class Attention : public IsaTest {
protected:
  static void check(Buffers x, double tolerance = 1e-5) {
    Buffers many = x;
    x.runBothPasses(/*threads=*/1, GetParam());
    AttentionReference expected(x.shape, {x.query.read(), x.key.read(),
                                          x.value.read(), x.outputGrad.read(),
                                          x.keyMask.data(), x.rowKeys.data(),
                                          /*storedOutput=*/x.output.read(),
                                          x.documents.data(), x.bias.read()});
    EXPECT_TRUE(x.output.isNear(expected.output, tolerance));
    EXPECT_TRUE(x.logSumExp.isNear(expected.logSumExp, tolerance));
    EXPECT_TRUE(x.queryGrad.isNear(expected.queryGrad, tolerance));
    EXPECT_TRUE(x.keyGrad.isNear(expected.keyGrad, tolerance));
    EXPECT_TRUE(x.valueGrad.isNear(expected.valueGrad, tolerance));
    EXPECT_TRUE(x.biasGrad.isNear(expected.biasGrad, tolerance));

    // With more threads than heads, the backward pass cuts each head apart.
    many.runBothPasses(/*threads=*/9, GetParam());
    for (Tensor Buffers::*result :
         {&Buffers::output, &Buffers::logSumExp, &Buffers::queryGrad,
          &Buffers::keyGrad, &Buffers::valueGrad, &Buffers::biasGrad})
      EXPECT_TRUE(x.*result == many.*result);
  }

  static void checkSizes(AttentionShape shape, std::string_view bias = "") {
    for (const auto &sizes : {std::array<int64_t, 6>{1, 1, 1, 1, 1, 1},
                              {2, 19, 19, 3, 1, 7},
                              {2, 32, 32, 2, 4, 32},
                              {1, 101, 101, 2, 3, 41},
                              {1, 401, 401, 1, 1, 9},
                              {2, 5, 397, 1, 2, 8},
                              {1, 270, 11, 1, 1, 16},
                              {1, 3, 0, 1, 1, 4},
                              {1, 0, 3, 1, 1, 4}}) {
      SCOPED_TRACE(testing::PrintToString(sizes));
      std::tie(shape.batch, shape.queries, shape.keys, shape.heads, shape.group,
               shape.depth) = std::tuple_cat(sizes);
      if ((shape.window || shape.packed) && shape.queries != shape.keys)
        continue;
      if (!bias.empty())
        addBias(shape, bias);
      shape.scale = 2 / std::sqrt(float(shape.depth));
      check(Buffers(shape));
    }
  }

  static constexpr AttentionShape kSmall{.batch = 2,
                                         .queries = 120,
                                         .keys = 120,
                                         .heads = 1,
                                         .depth = 4,
                                         .causal = true,
                                         .masked = true};
};

TEST_P(Attention, Plain) { checkSizes({}); }
TEST_P(Attention, Causal) { checkSizes({.causal = true}); }
TEST_P(Attention, Masked) { checkSizes({.masked = true}); }
TEST_P(Attention, Dropout) { checkSizes({.dropout = 0.25F}); }

TEST_P(Attention, EverythingInF16) {
  checkSizes(
      {.dropout = 0.1F, .causal = true, .masked = true, .type = DType::F16});
}

TEST_P(Attention, Window) {
  checkSizes({.causal = true, .window = 1});
  checkSizes({.causal = true, .window = 100});
  checkSizes({.window = 20});
}

TEST_P(Attention, Documents) { checkSizes({.packed = true}); }

TEST_P(Attention, Bias) {
  checkSizes({.causal = true}, "bhgqk");
  checkSizes({.causal = true}, "hgk");
  checkSizes({.window = 9}, "bqk");
}

TEST_P(Attention, EverythingInBf16) {
  AttentionShape shape{
      .dropout = 0.1F, .causal = true, .masked = true, .type = DType::BF16};
  checkSizes(shape);
  shape.window = 70;
  shape.packed = true;
  shape.biasType = DType::BF16;
  checkSizes(shape, "hqk");
}

TEST_P(Attention, LetsABiasHideKeys) {
  AttentionShape shape = kSmall;
  addBias(shape, "bk");
  Buffers x(shape);
  for (int64_t key = 0; key < 220; ++key)
    x.bias.set(key, -INFINITY);
  check(x);
}

TEST_P(Attention, IgnoresNaNInMaskedKeys) {
  Buffers x(kSmall);
  // The first sample sees no key at all, and the second none of the first 100.
  for (int64_t key = 0; key < 220; ++key) {
    x.keyMask[key] = 0;
    x.key.set(key * kSmall.depth, NAN);
    x.value.set(key * kSmall.depth, NAN);
  }
  check(x);
}

// A weight of zero would not cancel the NaN, so only skipping keeps it out.
TEST_P(Attention, SkipsTilesThatAreWhollyHidden) {
  AttentionShape windowed{
      .batch = 1, .queries = 600, .keys = 600, .heads = 1, .depth = 1};
  AttentionShape packed = windowed;
  windowed.window = 20;
  packed.packed = true;
  for (const AttentionShape &shape : {windowed, packed}) {
    Buffers x(shape);
    std::ranges::generate(x.documents, [j = 0]() mutable { return j++ / 128; });
    x.value.set(0, NAN);
    x.runBothPasses(/*threads=*/1, GetParam());
    EXPECT_TRUE(std::isnan(x.output[0]));
    for (const Tensor *result : {&x.output, &x.queryGrad, &x.keyGrad})
      EXPECT_TRUE(std::isfinite((*result)[400]));
  }
}

TEST_P(Attention, HandlesScoresWhoseExponentialOverflows) {
  Buffers x(kSmall);
  for (int64_t row = 0; row < x.rows; ++row) {
    x.query.set(row * kSmall.depth, row % 2 ? 10 : -10);
    x.key.set(row * kSmall.depth, 10);
  }
  // Scores near 100 are rounded by 1e-5, and the gradients multiply that by 10.
  check(x, /*tolerance=*/1e-3);
}

INSTANTIATE_TEST_SUITE_P(Cpu, Attention, IsaTest::all(), IsaTest::name);

TEST(AttentionShape, HasScratchThatDoesNotGrowWithLongSequences) {
  ThreadPool pool(1);
  prepareAttention({.batch = 1,
                    .queries = 1 << 17,
                    .keys = 1 << 17,
                    .heads = 8,
                    .depth = 128,
                    .backward = true},
                   pool);
  EXPECT_LE(pool.scratchBytes(), 2U << 20);
}

TEST(AttentionShape, IsChecked) {
  ThreadPool pool(1);
  EXPECT_THROW(prepareAttention({.type = DType::I32}, pool), Error);
  EXPECT_THROW(prepareAttention({.keys = -1}, pool), Error);
  EXPECT_THROW(prepareAttention({.dropout = 1}, pool), Error);
  EXPECT_THROW(prepareAttention({.keys = 1, .packed = true}, pool), Error);
}

} // namespace
} // namespace oslo::runtime::cpu
