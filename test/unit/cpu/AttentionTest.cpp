//===- AttentionTest.cpp - CPU attention against plain loops --------------===//

#include "runtime/cpu/Attention.h"

#include "runtime/Error.h"
#include "runtime/program/Random.h"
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
    std::vector<void *> buffers{query.data(),    key.data(),     value.data(),
                                keyMask.data(),  rowKeys.data(), output.data(),
                                logSumExp.data()};
    prepareAttention(shape, pool, isa)(buffers);
    for (Tensor *tensor :
         {&outputGrad, &queryGrad, &keyGrad, &valueGrad, &scratch})
      buffers.push_back(tensor->data());
    AttentionShape backward = shape;
    backward.backward = true;
    prepareAttention(backward, pool, isa)(buffers);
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
};

/// The definition, row by row. Like the kernel, its backward pass reads the
/// stored output, which is rounded.
class Reference {
public:
  explicit Reference(const Buffers &x)
      : output(x.query.size()), logSumExp(x.rows), queryGrad(x.query.size()),
        keyGrad(x.key.size()), valueGrad(x.key.size()), x(x), shape(x.shape) {
    for (int64_t row = 0; row < x.rows; ++row)
      addRow(row);
  }

  std::vector<double> output, logSumExp, queryGrad, keyGrad, valueGrad;

private:
  struct SeenKey {
    int64_t index;
    double score, dropoutFactor;
  };

  double dot(const Tensor &a, int64_t i, const Tensor &b, int64_t j) const {
    double sum = 0;
    for (int64_t d = 0; d < shape.depth; ++d)
      sum += a[i * shape.depth + d] * b[j * shape.depth + d];
    return sum;
  }

  void add(std::vector<double> &a, int64_t i, double factor, const Tensor &b,
           int64_t j) const {
    for (int64_t d = 0; d < shape.depth; ++d)
      a[i * shape.depth + d] += factor * b[j * shape.depth + d];
  }

  std::vector<SeenKey> keysSeenBy(int64_t row) const {
    int64_t head = row / shape.group % shape.heads;
    int64_t token = row / shape.group / shape.heads;
    int64_t query = token % shape.queries, sample = token / shape.queries;
    std::vector<SeenKey> seen;
    for (int64_t key = 0; key < shape.keys; ++key) {
      if ((shape.causal && key > query) ||
          (shape.masked && x.keyMask[sample * shape.keys + key] == 0))
        continue;
      int64_t index = (sample * shape.keys + key) * shape.heads + head;
      bool kept = program::keepsElement(
          x.rowKeys[row], key, program::dropoutThreshold(shape.dropout));
      seen.push_back({index, shape.scale * dot(x.query, row, x.key, index),
                      kept / (1.0 - shape.dropout)});
    }
    return seen;
  }

  void addRow(int64_t row) {
    std::vector<SeenKey> seen = keysSeenBy(row);
    double sum = 0;
    for (const SeenKey &key : seen)
      sum += std::exp(key.score);
    logSumExp[row] = seen.empty() ? 0 : std::log(sum);
    double meanGrad = dot(x.outputGrad, row, x.output, row);
    for (auto [index, score, factor] : seen) {
      double weight = std::exp(score) / sum;
      double scoreGrad =
          weight * (factor * dot(x.outputGrad, row, x.value, index) - meanGrad);
      add(output, row, weight * factor, x.value, index);
      add(valueGrad, index, weight * factor, x.outputGrad, row);
      add(queryGrad, row, scoreGrad * shape.scale, x.key, index);
      add(keyGrad, index, scoreGrad * shape.scale, x.query, row);
    }
  }

  const Buffers &x;
  AttentionShape shape;
};

class Attention : public IsaTest {
protected:
  static void check(Buffers x, double tolerance = 1e-5) {
    Buffers many = x;
    x.runBothPasses(/*threads=*/1, GetParam());
    Reference expected(x);
    EXPECT_TRUE(x.output.isNear(expected.output, tolerance));
    EXPECT_TRUE(x.logSumExp.isNear(expected.logSumExp, tolerance));
    EXPECT_TRUE(x.queryGrad.isNear(expected.queryGrad, tolerance));
    EXPECT_TRUE(x.keyGrad.isNear(expected.keyGrad, tolerance));
    EXPECT_TRUE(x.valueGrad.isNear(expected.valueGrad, tolerance));

    // With more threads than heads, the backward pass cuts each head apart.
    many.runBothPasses(/*threads=*/9, GetParam());
    for (Tensor Buffers::*result :
         {&Buffers::output, &Buffers::logSumExp, &Buffers::queryGrad,
          &Buffers::keyGrad, &Buffers::valueGrad})
      EXPECT_TRUE(x.*result == many.*result);
  }

  static void checkSizes(AttentionShape shape) {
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

TEST_P(Attention, EverythingInBf16) {
  checkSizes(
      {.dropout = 0.1F, .causal = true, .masked = true, .type = DType::BF16});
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
}

} // namespace
} // namespace oslo::runtime::cpu
