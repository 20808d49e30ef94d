//===- ConvolutionTest.cpp - Convolutions against plain loops -------------===//

#include "runtime/cpu/Convolution.h"
#include "runtime/program/Convolution.h"
#include "test/unit/cpu/Tensor.h"

#include <utility>

namespace oslo::runtime::cpu {
namespace {

using namespace program;
using enum ConvolutionKind;

/// The taps, windows and positions that meet, each row-major.
std::vector<std::array<int64_t, 3>>
listMeetings(const ConvolutionShape &shape) {
  std::vector<std::array<int64_t, 3>> meetings{{}};
  for (const ConvolutionDim &dim : shape.dims)
    for (auto [tap, window, position] : std::exchange(meetings, {}))
      for (int64_t t = 0; t < dim.taps; ++t)
        for (int64_t w = 0; w < dim.windows; ++w)
          if (int64_t p = w * dim.stride + t * dim.dilation - dim.padding;
              p >= 0 && p < dim.positions)
            meetings.push_back({tap * dim.taps + t, window * dim.windows + w,
                                position * dim.positions + p});
  return meetings;
}

struct ConvolutionOperands {
  explicit ConvolutionOperands(const ConvolutionShape &shape)
      : shape(shape), lhs(shape.operandType, countElements(shape)[0], random),
        rhs(shape.operandType, countElements(shape)[1], random),
        result(shape.resultType, countElements(shape)[2], random) {}

  std::vector<double> expect() const {
    std::vector<double> a = lhs.read(), b = rhs.read();
    auto sums =
        shape.accumulate ? result.read() : std::vector<double>(result.size());
    int64_t positions = volumeOf(collect(shape, &ConvolutionDim::positions));
    int64_t taps = volumeOf(collect(shape, &ConvolutionDim::taps));
    int64_t windows = volumeOf(collect(shape, &ConvolutionDim::windows));
    int64_t rows = shape.groups * shape.outputs;
    auto meetings = listMeetings(shape);
    for (int64_t row = 0; row < shape.batch * rows; ++row)
      for (int64_t input = 0; input < shape.inputs; ++input) {
        int64_t channel = row / shape.outputs * shape.inputs + input;
        int64_t weights = row % rows * shape.inputs + input;
        for (auto [tap, window, position] : meetings) {
          auto [i, j, k] =
              inOrderOf(shape.kind, channel * positions + position,
                        weights * taps + tap, row * windows + window);
          sums[k] += a[i] * b[j];
        }
      }
    return sums;
  }

  void convolve(unsigned threads, Isa isa) {
    ThreadPool pool(threads);
    std::vector<float> scratch(shape.scratchBytes / sizeof(float), NAN);
    prepareConvolution(shape, pool, isa)(lhs.data(), rhs.data(), result.data(),
                                         scratch.data());
  }

  ConvolutionShape shape;
  std::mt19937 random{1};
  Tensor lhs, rhs, result;
};

class Convolution : public IsaTest {
protected:
  static void check(const ConvolutionShape &shape, unsigned threads) {
    ConvolutionOperands x(shape);
    std::vector<double> expected = x.expect();
    for (int64_t at = 0; !shape.accumulate && at < x.result.size(); ++at)
      x.result.set(at, NAN);
    x.convolve(threads, GetParam());
    EXPECT_TRUE(x.result.isNear(expected, /*tolerance=*/1e-4))
        << describe(shape);
  }
};

TEST_P(Convolution, MatchesLoopsOnRandomShapes) {
  std::mt19937 random(0);
  auto draw = [&](int64_t least, int64_t most) {
    return std::uniform_int_distribution(least, most)(random);
  };
  for (int round = 0; round < 600; ++round) {
    auto type = DType(draw(0, 2));
    ConvolutionShape shape{.kind = ConvolutionKind(round % 3),
                           .batch = draw(1, 3),
                           .groups = draw(1, 3),
                           .inputs = draw(1, 7),
                           .outputs = draw(1, 9),
                           .accumulate = draw(0, 1) == 1,
                           .operandType = type,
                           .resultType = draw(0, 1) ? type : DType::F32};
    for (int64_t dim = draw(0, 2); dim < 3; ++dim) {
      int64_t longest = dim == 2 ? 37 : 5, plain = draw(1, longest);
      shape.dims[dim] = {.positions = plain, .windows = plain};
      if (draw(0, 3) > 0)
        shape.dims[dim] = {draw(1, longest), draw(1, 4),  draw(1, longest),
                           draw(1, 3),       draw(-1, 3), draw(1, 2)};
    }
    shape.scratchBytes = draw(0, 3) * countElements(shape)[2] * sizeof(float);
    check(shape, draw(1, 3));
  }
}

TEST_P(Convolution, MatchesLoopsOnThreeByThreeTaps) {
  std::mt19937 random(0);
  auto draw = [&](int64_t least, int64_t most) {
    return std::uniform_int_distribution(least, most)(random);
  };
  for (int round = 0; round < 300; ++round) {
    auto type = DType(draw(0, 2));
    bool isWide = round < 12;
    ConvolutionShape shape{.kind = ConvolutionKind(round % 3),
                           .batch = draw(1, 2),
                           .groups = isWide ? 1 : draw(1, 2),
                           .inputs = draw(4, isWide ? 110 : 11),
                           .outputs = draw(4, isWide ? 110 : 11),
                           .accumulate = draw(0, 1) == 1,
                           .operandType = type,
                           .resultType = draw(0, 1) ? type : DType::F32};
    if (draw(0, 1) == 1)
      shape.dims[0] = {draw(1, 5), draw(1, 3),  draw(1, 4),
                       draw(1, 3), draw(-1, 2), draw(1, 2)};
    for (int dim : {1, 2}) {
      int64_t longest = isWide ? 6 : dim == 2 ? 41 : 13;
      shape.dims[dim] = {.positions = draw(1, longest),
                         .taps = 3,
                         .windows = draw(1, longest),
                         .padding = draw(-1, 3)};
    }
    shape.scratchBytes = draw(0, 3) * countElements(shape)[2] * sizeof(float);
    check(shape, draw(1, 3));
  }
}

TEST_P(Convolution, MatchesLoopsOnGroupsOfOneChannel) {
  std::mt19937 random(0);
  auto draw = [&](int64_t least, int64_t most) {
    return std::uniform_int_distribution(least, most)(random);
  };
  for (int round = 0; round < 300; ++round) {
    auto type = DType(draw(0, 2));
    // These need several boxes for a plane, or for a line.
    bool isLarge = round < 6, isLong = !isLarge && round < 12;
    ConvolutionShape shape{.kind = ConvolutionKind(round % 3),
                           .batch = draw(1, 2),
                           .groups = draw(4, isLarge || isLong ? 5 : 53),
                           .accumulate = draw(0, 1) == 1,
                           .operandType = type,
                           .resultType = draw(0, 1) ? type : DType::F32};
    for (int64_t dim = isLarge ? 1 : isLong ? 2 : draw(0, 2); dim < 3; ++dim) {
      int64_t least = isLarge ? 50 : isLong ? 2500 : 1;
      int64_t most = least + (dim == 2 ? 20 : 4);
      shape.dims[dim] = {draw(least, most), draw(1, 4),  draw(least, most),
                         draw(1, 3),        draw(-1, 3), draw(1, 2)};
    }
    shape.scratchBytes = draw(0, 3) * countElements(shape)[2] * sizeof(float);
    check(shape, draw(1, 3));
  }
}

TEST_P(Convolution, KeepsNaNInTheWindowsThatMeetIt) {
  constexpr int64_t kSide = 8;
  ConvolutionShape shape{.inputs = 4, .outputs = 4};
  // No window meets the last position, but the last pair of them would.
  shape.dims[1] =
      shape.dims[2] = {.positions = kSide, .taps = 3, .windows = kSide - 3};
  for (ConvolutionKind kind : {Forward, Filter})
    for (int64_t position = 0; position < kSide * kSide; ++position) {
      if (kind == Filter && position % kSide < kSide - 1)
        continue;
      shape.kind = kind;
      ConvolutionOperands x(shape);
      x.lhs.set(position, NAN);
      std::vector<double> expected = x.expect();
      x.convolve(/*threads=*/1, GetParam());
      for (int64_t at = 0; at < x.result.size(); ++at)
        ASSERT_EQ(std::isnan(x.result[at]), std::isnan(expected[at]))
            << position << " " << at;
    }
}

TEST_P(Convolution, SpansBlocksOfChannelsTapsAndGroups) {
  for (ConvolutionKind kind : {Forward, Transposed, Filter}) {
    ConvolutionShape wide{.kind = kind, .inputs = 201, .outputs = 197};
    wide.dims[2] = {.positions = 9, .taps = 2, .windows = 8};
    check(wide, /*threads=*/2);
    ConvolutionShape deep{.kind = kind, .inputs = 2, .outputs = 2};
    deep.dims[2] = {.positions = 800, .taps = 301, .windows = 500};
    check(deep, /*threads=*/1);
    ConvolutionShape depthwise{
        .kind = kind, .batch = 2, .groups = 101, .outputs = 2};
    depthwise.dims[2] = {.positions = 201, .taps = 2, .windows = 200};
    check(depthwise, /*threads=*/2);
  }
}

TEST_P(Convolution, GivesTheSameBitsOnAnyNumberOfThreads) {
  for (int round = 0; round < 6; ++round) {
    ConvolutionShape shape{
        .kind = ConvolutionKind(round % 3), .inputs = 53, .outputs = 59};
    shape.dims[1] = shape.dims[2] = {
        .positions = 31, .taps = 2 + round / 3, .windows = 31, .padding = 1};
    ConvolutionOperands one(shape), many(shape);
    one.convolve(/*threads=*/1, GetParam());
    many.convolve(/*threads=*/7, GetParam());
    EXPECT_TRUE(one.result == many.result) << describe(shape);
  }
}

TEST_P(Convolution, KeepsNaNInItsSample) {
  ConvolutionShape shape{.batch = 2};
  shape.dims[2] = {.positions = 20, .taps = 3, .windows = 20, .padding = 1};
  ConvolutionOperands x(shape);
  for (int64_t at = 20; at < 40; ++at)
    x.lhs.set(at, NAN);
  x.convolve(/*threads=*/1, GetParam());
  for (int64_t at = 0; at < 40; ++at)
    EXPECT_EQ(std::isnan(x.result[at]), at >= 20) << at;
}

INSTANTIATE_TEST_SUITE_P(Cpu, Convolution, IsaTest::all(), IsaTest::name);

} // namespace
} // namespace oslo::runtime::cpu
