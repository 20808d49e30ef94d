//===- WinogradKernel.cpp - 3 x 3 taps with fewer products ----------------===//
//
// Winograd's F(2 x 2, 3 x 3), as in Lavin and Gray's "Fast Algorithms for
// Convolutional Neural Networks". A tile of 2 x 2 windows meets 4 x 4
// positions. Both it and the filter are transformed to 16 points, and each
// point has a matrix product of its own: 16 multiplications for 36.
//
// Larger tiles would save more. But in this one a result depends only on the
// positions of its own window, so a NaN beside it does not reach it.
//
// Taps along the first of the three dimensions count as more channels.
//
//===----------------------------------------------------------------------===//

#include "runtime/cpu/DotProducts.h"
#include "runtime/cpu/Unfold.h"

namespace oslo::runtime::cpu::OSLO_ISA::winograd {
namespace {

constexpr int kPoints = 16, kTaps = 9;
/// Of rows of tiles. The slack is as in an unfolded block.
constexpr int64_t kStride = kWinograd.columns + 16;
static_assert(kWinograd.columns % kTileColumns == 0);

template <int Size> using Line = std::array<Floats, Size>;
template <int Size> using Square = std::array<Line<Size>, Size>;

//===----------------------------------------------------------------------===//
// The transforms
//===----------------------------------------------------------------------===//

constexpr auto kFromPositions = [](const Line<4> &d) {
  return Line<4>{d[0] - d[2], d[1] + d[2], d[2] - d[1], d[3] - d[1]};
};
constexpr auto kFromTaps = [](const Line<3> &g) {
  Floats ends = (g[0] + g[2]) * 0.5F, middle = g[1] * 0.5F;
  return Line<4>{g[0], ends + middle, ends - middle, g[2]};
};
constexpr auto kToWindows = [](const Line<4> &m) {
  return Line<2>{m[0] + m[1] + m[2], m[1] - m[2] + m[3]};
};
// A filter's gradient takes the transposes of the last two.
constexpr auto kFromWindows = [](const Line<2> &y) {
  return Line<4>{y[0], y[0] + y[1], y[0] - y[1], y[1]};
};
constexpr auto kToTaps = [](const Line<4> &u) {
  Floats mean = (u[1] + u[2]) * 0.5F;
  return Line<3>{u[0] + mean, (u[1] - u[2]) * 0.5F, mean + u[3]};
};

/// Applies `along` to each `lineAt(y)`, and then down the columns, which go to
/// `take(y, x, value)`.
template <int From, typename Along, typename LineAt, typename Take>
[[gnu::always_inline]] inline void transform(Along along, LineAt lineAt,
                                             Take take) {
  constexpr int kTo = std::tuple_size_v<decltype(along(Line<From>()))>;
  Line<kTo> lines[From];
  unroll<From>([&](auto y) { lines[y] = along(lineAt(y)); });
  unroll<kTo>([&](auto x) {
    Line<From> column;
    unroll<From>([&](auto y) { column[y] = lines[y][x]; });
    Line<kTo> result = along(column);
    unroll<kTo>([&](auto y) { take(y, x, result[y]); });
  });
}

/// A matrix for each point.
struct Points {
  float *data;
  int64_t rows, stride;

  /// The slack keeps the points of one element in different cache sets.
  int64_t distance() const { return (rows * stride) | 16; }
  float *end() const { return data + kPoints * distance(); }
  Matrix<float> operator[](int point) const {
    return {data + point * distance(), stride};
  }
  auto reader(int64_t row, int64_t column) const {
    return [from = data + row * stride + column, step = distance()](int y) {
      Line<4> line;
      unroll<4>([&](auto x) { line[x] = load(from + (4 * y + x) * step); });
      return line;
    };
  }
  auto writer(int64_t row, int64_t column) const {
    return [to = data + row * stride + column,
            step = distance()](int y, int x, Floats value) {
      store(to + (4 * y + x) * step, value);
    };
  }
};

//===----------------------------------------------------------------------===//
// Tensors
//===----------------------------------------------------------------------===//

/// At most one vector of the tiles of a line.
struct Span {
  /// The lanes in which each column of a tile lies inside the tensor.
  Ints inside[4];
  /// Of the first tile's corner, in channel 0 and plane 0.
  int64_t start;
  int64_t plane, column;
  /// The lines of a tile that lie inside, and the elements of each.
  int64_t firstLine, endLine, length;
};

/// One of the two tensors, whose tiles have `Side` x `Side` elements.
template <int Side, typename T> class Tiles {
public:
  Tiles(const Correlation &work, T *tensor, Range columns, Span *space)
      : shape(Side == 4 ? work.source : work.target), tensor(tensor),
        width(shape.extents[2]), area(shape.extents[1] * width),
        volume(shape.extents[0] * area),
        size(shape.batch * shape.groups * shape.channels * volume) {
    Triple corner = shape.taps.empty() ? Triple{} : shape.taps.front(), ends;
    // Where the windows are odd, the last tile reaches past what they meet.
    for (int dim : {1, 2})
      ends[dim] = std::min(shape.extents[dim],
                           corner[dim] + work.target.extents[dim] + Side - 2);
    Span *next = space;
    forEachVector(
        shape.windows, columns,
        [&](int64_t column, int64_t sample, Triple at, int64_t count) {
          int64_t y = 2 * at[1] + corner[1], x = 2 * at[2] + corner[2];
          Span &span = *next++;
          span.start =
              sample * shape.groups * shape.channels * volume + y * width + x;
          span.plane = at[0] * shape.strides[0];
          span.column = column;
          span.firstLine = -y;
          span.endLine = ends[1] - y;
          span.length = std::min(2 * count, ends[2] - x);
          for (int side = 0; side < Side; ++side)
            for (int64_t lane = 0, own = x + side; lane < kLanes;
                 ++lane, own += 2)
              span.inside[side][lane] =
                  -int32_t(lane < count && own >= 0 && own < ends[2]);
        });
    spans = {space, next};
    // Its zeros end each row.
    *next = {};
    next->column = columns.size;
  }

  /// Fills a row of `points` for each channel and tap.
  template <typename Along>
  void read(Along along, int64_t group, Range channels, Points points) const {
    int64_t row = 0;
    for (int64_t channel = 0; channel < channels.size; ++channel)
      for (const Triple &tap : shape.taps) {
        int64_t start = findChannel(group, channels.first + channel);
        for (const Span &span : std::span(spans.data(), spans.size() + 1)) {
          int64_t plane = span.plane + tap[0];
          int64_t endLine = uint64_t(plane) < uint64_t(shape.extents[0])
                                ? span.endLine
                                : INT64_MIN;
          int64_t first = start + plane * area + span.start;
          auto lineAt = [&](int y) __attribute__((always_inline)) {
            return y >= span.firstLine && y < endLine
                       ? loadLine(first + y * width, span)
                       : Line<Side>{};
          };
          transform<Side>(along, lineAt, points.writer(row, span.column));
        }
        ++row;
      }
  }

  /// The way back, for the target.
  void write(Points points, int64_t group, Range channels,
             bool accumulate) const {
    for (int64_t row = 0; row < channels.size; ++row) {
      T *start = tensor + findChannel(group, channels.first + row);
      for (const Span &span : spans) {
        Square<2> tile;
        transform<4>(kToWindows, points.reader(row, span.column),
                     [&](int y, int x, Floats value) { tile[y][x] = value; });
        T *line = start + (span.plane + shape.taps[0][0]) * area + span.start;
        storeLine(tile[0], line, span.length, accumulate);
        if (span.endLine > 1)
          storeLine(tile[1], line + width, span.length, accumulate);
      }
    }
  }

private:
  static constexpr int64_t kLineLength = 2 * kLanes + Side - 2;
  static constexpr auto kAll = std::make_integer_sequence<int, kLanes>{};
  using Element = std::remove_const_t<T>;

  int64_t findChannel(int64_t group, int64_t channel) const {
    return (group * shape.channels + channel) * volume;
  }

  [[gnu::noinline]] const T *copyEdge(int64_t first, Element *copy) const {
    for (int64_t i = 0; i < kLineLength; ++i)
      copy[i] = first + i >= 0 && first + i < size ? tensor[first + i] : T{};
    return copy;
  }

  [[gnu::always_inline]] Line<Side> loadLine(int64_t first,
                                             const Span &span) const {
    Element copy[kLineLength];
    const T *from = first >= 0 && first + kLineLength <= size
                        ? tensor + first
                        : copyEdge(first, copy);
    Line<Side> line;
    unroll<Side>([&](auto x) {
      line[x] = Floats(span.inside[x] &
                       Ints(loadEverySecond<x % 2>(from + x / 2 * 2, kAll)));
    });
    return line;
  }

  template <int Half, int... Lane>
  static Floats interleave(const Line<2> &line,
                           std::integer_sequence<int, Lane...>) {
    return __builtin_shufflevector(
        line[0], line[1],
        (Half * kLanes / 2 + Lane / 2 + Lane % 2 * kLanes)...);
  }

  [[gnu::always_inline]] static void
  storeLine(const Line<2> &line, T *to, int64_t length, bool accumulate) {
    unroll<2>([&](auto half) {
      int64_t first = half * kLanes, count = length - first;
      Floats value = interleave<half>(line, kAll);
      if (accumulate)
        value += load(to + first, count);
      if (count >= kLanes)
        store(to + first, value);
      else if (count > 0)
        storePart(to + first, value, count);
    });
  }

  const Unfolding &shape;
  T *tensor;
  int64_t width, area, volume, size;
  std::span<const Span> spans;
};

//===----------------------------------------------------------------------===//
// The filter
//===----------------------------------------------------------------------===//

/// `filter` has `size` elements left.
template <typename T>
void readFilter(const T *filter, int64_t size, const Offsets &rows,
                const Offsets &columns, bool isFlipped, Points points) {
  for (int64_t row = 0; row < rows.count; ++row)
    for (int64_t column = 0; column < columns.count; column += kLanes) {
      auto offsetOf = [&](int64_t lane) {
        return rows.at[row] +
               columns.at[std::min(column + lane, columns.count - 1)];
      };
      float taps[roundUp(kTaps, kLanes)][kLanes];
      for (int64_t tap = 0; tap < kTaps - 1; tap += kLanes)
        storeTransposed({taps[tap], kLanes}, [&](int64_t lane) {
          int64_t offset = offsetOf(lane) + tap;
          return load(filter + offset, size - offset);
        });
      T last[kLanes];
      unroll<kLanes>(
          [&](int lane) { last[lane] = filter[offsetOf(lane) + kTaps - 1]; });
      store(taps[kTaps - 1], load(last));
      auto lineAt = [&](int y) {
        Line<3> line;
        unroll<3>([&](int x) {
          line[x] = load(taps[isFlipped ? kTaps - 1 - 3 * y - x : 3 * y + x]);
        });
        return line;
      };
      transform<3>(kFromTaps, lineAt, points.writer(row, column));
    }
}

template <typename T>
void writeFilter(Points points, int64_t depth, Matrix<T> filter,
                 bool accumulate) {
  constexpr int64_t kLength = kWinograd.depth * kTaps;
  for (int64_t row = 0; row < points.rows; ++row) {
    float sums[kLength];
    loadRow(filter[row], accumulate ? depth * kTaps : 0, sums,
            roundUp(depth, kLanes) * kTaps);
    for (int64_t k = 0; k < depth; k += kLanes)
      transform<4>(kToTaps, points.reader(row, k),
                   [&](int y, int x, Floats value) {
                     unroll<kLanes>([&](int lane) {
                       sums[(k + lane) * kTaps + 3 * y + x] += value[lane];
                     });
                   });
    storeRow(sums, depth * kTaps, filter[row]);
  }
}

//===----------------------------------------------------------------------===//
// Tasks
//===----------------------------------------------------------------------===//

int64_t countSpans(const Correlation &work) {
  return kWinograd.columns / kLanes +
         kWinograd.columns / work.source.windows[2] + 3;
}

/// Only as large as the task needs, so that a small one stays in the cache.
struct Scratch {
  Scratch(const Correlation &work, int64_t rows, std::byte *bytes)
      : spans(reinterpret_cast<Span *>(bytes)) {
    int64_t taps = std::ssize(work.source.taps);
    channelsPerBlock = kWinograd.countChannels(taps);
    int64_t depth = taps * std::min(channelsPerBlock, work.source.channels);
    source = {reinterpret_cast<float *>(spans + countSpans(work)), depth,
              kStride};
    target = {source.end(), rows, kStride};
    // A vector is read from the filter in the order in which that is stored.
    if (work.isFlipped)
      std::swap(rows, depth);
    filter = {target.end(), rows, roundUp(depth, 16) | 16};
  }

  Span *spans;
  int64_t channelsPerBlock;
  Points source, target, filter;
};

size_t scratchBytes(const Correlation &work) {
  int64_t rows = std::min(kWinograd.rows, work.target.channels);
  int64_t floats = (rows + kWinograd.depth) * kStride +
                   (rows + 32) * (kWinograd.depth + 32) + 48;
  return countSpans(work) * sizeof(Span) + kPoints * floats * sizeof(float);
}

template <bool TransposeA>
[[gnu::noinline]] void multiplyPoints(const Scratch &scratch, int64_t depth,
                                      int64_t columns, bool accumulate) {
  for (int point = 0; point < kPoints; ++point)
    for (int64_t column = 0; column < columns; column += kTileColumns)
      multiplyRows<TransposeA>(
          scratch.target.rows,
          {scratch.filter[point], scratch.source[point].from(0, column),
           scratch.target[point].from(0, column), depth, accumulate});
}

template <typename T>
void sumTarget(const Correlation &work, const ConvolutionTask &task,
               int64_t group, const Scratch &scratch, T /*type*/) {
  Tiles<4, const T> source(work, static_cast<const T *>(task.lhs), task.columns,
                           scratch.spans);
  int64_t taps = std::ssize(work.source.taps);
  task.channels.forEachPart(scratch.channelsPerBlock, [&](Range channels) {
    source.read(kFromPositions, task.groups.first + group, channels,
                scratch.source);
    FilterBlock block(work, task.rows.size, channels.size, {0, taps});
    int64_t first = task.findFilter(work, group, channels.first);
    readFilter(static_cast<const T *>(task.rhs) + first,
               work.source.groups * work.groupStride - first, block.outer,
               block.inner, work.isFlipped, scratch.filter);
    (work.isFlipped ? multiplyPoints<true>
                    : multiplyPoints<false>)(scratch, channels.size * taps,
                                             task.columns.size,
                                             channels.first > 0);
  });
}

void computeTarget(const Correlation &work, const ConvolutionTask &task,
                   std::byte *bytes) {
  Scratch scratch(work, task.rows.size, bytes);
  for (int64_t group = 0; group < task.groups.size; ++group) {
    withStoredType(work.operandType, [&](auto type) {
      sumTarget(work, task, group, scratch, type);
    });
    withStoredType(work.resultType, [&]<typename T>(T) {
      Tiles<2, T>(work, static_cast<T *>(task.result), task.columns,
                  scratch.spans)
          .write(scratch.target, task.groups.first + group, task.rows,
                 work.accumulate);
    });
  }
}

template <typename T>
void sumFilter(const Correlation &work, const ConvolutionTask &task,
               int64_t group, int64_t depth, const Scratch &scratch,
               T /*type*/) {
  task.columns.forEachPart(kWinograd.columns, [&](Range columns) {
    Tiles<4, const T>(work, static_cast<const T *>(task.lhs), columns,
                      scratch.spans)
        .read(kFromPositions, group, task.channels, scratch.source);
    Tiles<2, const T>(work, static_cast<const T *>(task.rhs), columns,
                      scratch.spans)
        .read(kFromWindows, group, task.rows, scratch.target);
    for (int point = 0; point < kPoints; ++point)
      addDotProducts<kStride>(scratch.filter[point], scratch.target[point].data,
                              task.rows.size, scratch.source[point].data, depth,
                              columns.size);
  });
}

void computeFilter(const Correlation &work, const ConvolutionTask &task,
                   std::byte *bytes) {
  Scratch scratch(work, task.rows.size, bytes);
  int64_t depth = task.channels.size * std::ssize(work.source.taps);
  for (int64_t group = 0; group < task.groups.size; ++group) {
    std::fill(scratch.filter.data, scratch.filter.end(), 0.0F);
    withStoredType(work.operandType, [&](auto type) {
      sumFilter(work, task, task.groups.first + group, depth, scratch, type);
    });
    withStoredType(work.resultType, [&]<typename T>(T) {
      T *first = static_cast<T *>(task.result) +
                 task.findFilter(work, group, task.channels.first);
      writeFilter<T>(scratch.filter, depth, {first, work.targetStride},
                     work.accumulate);
    });
  }
}

} // namespace
} // namespace oslo::runtime::cpu::OSLO_ISA::winograd

namespace oslo::runtime::cpu {

ConvolutionKernel winogradKernel(IsaTag<Isa::OSLO_ISA>) {
  using namespace OSLO_ISA;
  return {winograd::computeTarget, winograd::computeFilter,
          winograd::scratchBytes, kWinograd};
}

} // namespace oslo::runtime::cpu
