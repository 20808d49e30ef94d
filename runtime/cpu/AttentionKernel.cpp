//===- AttentionKernel.cpp - One thread's share of attention --------------===//
//
// Flash attention with the scores transposed: a vector holds one key's scores
// for several rows. The softmax then needs no sum across lanes, and keys and
// values are read one number at a time, as they are stored.
//
// A block of rows meets one block of keys after another, in panels of
// `kTileColumns` rows. Scores are scaled by log2(e), for a cheaper exponential.
//
//===----------------------------------------------------------------------===//

#include "runtime/cpu/AttentionKernel.h"

#include "runtime/cpu/Simd.h"
#include "runtime/program/Random.h"

#include <cmath>
#include <limits>

namespace oslo::runtime::cpu::OSLO_ISA {
namespace {

using program::AttentionShape;
using Buffer = program::AttentionBuffer;

constexpr int64_t kBlockRows = kAttentionBlockRows;
constexpr int64_t kBlockKeys = kAttentionBlockKeys;
constexpr int64_t kPanelRows = kTileColumns;
/// The gradients of keys are summed over this many rows at a time.
constexpr int64_t kStripRows = 64;

/// In rows or keys.
constexpr int64_t kPrefetchDistance = 16;

constexpr float kLog2E = std::numbers::log2e_v<float>;
constexpr float kHidden = -std::numeric_limits<float>::infinity();

/// The start of a thread's scratch, with an entry for each row of the block.
struct RowState {
  Ints query[kBlockRows / kLanes];
  Ints document[kBlockRows / kLanes];
  Words randomKey[kBlockRows / kLanes];
  /// Subtracted from scores: the largest so far, or else the log-sum-exp.
  Floats shift[kBlockRows / kLanes];
  /// Forward: the sum of the weights. Backward: of output times its gradient.
  Floats sum[kBlockRows / kLanes];
  /// Where the row is in the [batch, queries, heads, group] tensors.
  int64_t index[kBlockRows];
  /// Where the gradient of the bias of its first key is.
  int64_t biasRow[kBlockRows];
  /// For dropout, of each key of the block.
  uint32_t keyPosition[kBlockKeys];
};

/// The rest of the scratch. Vectors of the depth are padded to `width`, and
/// each panel is a [width, kPanelRows] matrix.
struct Workspace {
  /// Calls `place(floats)` for the address of each part.
  template <typename Fn>
  Workspace(const AttentionShape &shape, int64_t gradKeys, Fn place)
      : width(roundUp(shape.depth, kTileColumns)) {
    for (Matrix<float> *rows : {&queries, &outputGrads, &results})
      *rows = {place(kBlockRows * width), width};
    for (float **panels : {&queryPanels, &outputGradPanels, &resultPanels})
      *panels = place(kBlockRows * width);
    for (Matrix<float> *rows : {&keys, &values})
      *rows = {place(kBlockKeys * width), width};
    for (float **strip : {&weights, &scoreGrads})
      *strip = place((kBlockKeys + kTileRows) * kStripStride);
    for (Matrix<float> *rows : {&keyGrads, &valueGrads})
      *rows = {place(gradKeys * width), width};
  }

  /// Not a power of two, so that a panel's columns use every cache set.
  static constexpr int64_t kStripStride = kStripRows + 16;

  int64_t width;
  /// Results are outputs on the way forward, and query gradients on the way
  /// back.
  Matrix<float> queries, outputGrads, results;
  float *queryPanels, *outputGradPanels, *resultPanels;
  Matrix<float> keys, values, keyGrads, valueGrads;
  float *weights, *scoreGrads; ///< [keys, kStripRows]
};

/// Runs one task on tensors of `T`. Rows and keys count from their block's
/// start, unless they are called `first`.
template <typename T> class Worker : Workspace {
public:
  Worker(const AttentionShape &shape, void *const *buffers,
         const AttentionTask &task, RowState &state, const Workspace &workspace)
      : Workspace(workspace), shape(shape), buffers(buffers), task(task),
        state(state), threshold(program::dropoutThreshold(shape.dropout)),
        keptScale(1 / (1 - shape.dropout)),
        behind(reachBehind(shape, task.block)),
        ahead(reachAhead(shape, task.block)), keyRank(task.block.keyRank()) {}

  void forward() {
    forEachRowBlock([&] {
      std::fill_n(state.shift, kBlockRows / kLanes,
                  splat(std::numeric_limits<float>::lowest()));
      forEachKeyBlock([&] {
        for (int64_t row = 0; row < rows; row += kPanelRows)
          forwardPanel(row);
      });
      storeOutputs();
    });
  }

  void backward() {
    int64_t gradKeys = task.gradKeys();
    std::fill_n(keyGrads.data, gradKeys * width, 0.0F);
    std::fill_n(valueGrads.data, gradKeys * width, 0.0F);
    forEachRowBlock([&] {
      loadOutputGrads();
      forEachKeyBlock([&] {
        for (int64_t row = 0; row < rows; row += kStripRows)
          backwardStrip(row, std::min(row + kStripRows, rows));
      });
      if (task.queryGrads)
        storeResults(Buffer::QueryGrad, [&](int64_t) { return shape.scale; });
    });
    for (int64_t key = 0; key < gradKeys; ++key) {
      int64_t at = keyIndex(task.keyBegin + key);
      storeRow(keyGrads[key], shape.depth, vectorAt(Buffer::KeyGrad, at),
               shape.scale);
      storeRow(valueGrads[key], shape.depth, vectorAt(Buffer::ValueGrad, at));
    }
  }

private:
  //===--------------------------------------------------------------------===//
  // Addresses
  //===--------------------------------------------------------------------===//

  template <typename Element> Element *buffer(Buffer which) const {
    return static_cast<Element *>(buffers[static_cast<int>(which)]);
  }
  T *vectorAt(Buffer which, int64_t index) const {
    return buffer<T>(which) + index * shape.depth;
  }
  int64_t keyIndex(int64_t key) const {
    return (task.sample * shape.keys + key) * shape.heads + task.head;
  }
  /// Of the tokens that `rank` of the ring owns.
  const int32_t *tokensOf(Buffer which, int64_t rank) const {
    return buffer<int32_t>(which) +
           (task.sample * shape.ringRanks + rank) * shape.keys;
  }
  bool isMasked(int64_t key) const {
    return shape.masked &&
           tokensOf(Buffer::KeyMask, keyRank)[firstKey + key] == 0;
  }
  const int32_t *queryDocuments() const {
    return tokensOf(Buffer::Documents, task.block.rank);
  }
  const int32_t *keyDocuments() const {
    return tokensOf(Buffer::Documents, keyRank);
  }
  int64_t queryOf(int64_t row) const {
    return state.query[row / kLanes][row % kLanes];
  }
  Matrix<float> panelAt(float *panels, int64_t row) const {
    return {panels + row * width, kPanelRows};
  }
  static Matrix<float> stripAt(float *strip, int64_t row) {
    return {strip + row % kStripRows, kStripStride};
  }

  //===--------------------------------------------------------------------===//
  // Blocks in and out
  //===--------------------------------------------------------------------===//

  template <typename Fn> void forEachRowBlock(Fn fn) {
    for (firstRow = task.rowBegin; firstRow < task.rowEnd;
         firstRow += kBlockRows) {
      rows = std::min(kBlockRows, task.rowEnd - firstRow);
      paddedRows = roundUp(rows, kPanelRows);
      describeRows();
      loadRows(Buffer::Query, queries);
      toPanels(queries, queryPanels, shape.scale * kLog2E);
      std::fill_n(resultPanels, paddedRows * width, 0.0F);
      fn();
    }
  }

  template <typename Fn> void forEachKeyBlock(Fn fn) {
    int64_t end = std::min(task.keyEnd, queryOf(rows - 1) + ahead + 1);
    for (firstKey = task.keyBegin; firstKey < end; firstKey += kBlockKeys) {
      numKeys = std::min(kBlockKeys, end - firstKey);
      if (!maySeeKeys(0, rows))
        continue;
      for (int64_t key = 0; key < numKeys; ++key) {
        // A masked key may hold NaN, which a weight of zero would not cancel.
        int64_t count = isMasked(key) ? 0 : shape.depth;
        int64_t at = keyIndex(firstKey + key);
        int64_t soon =
            keyIndex(std::min(firstKey + key + kPrefetchDistance, end - 1));
        prefetch(Buffer::Key, soon);
        prefetch(Buffer::Value, soon);
        loadRow(vectorAt(Buffer::Key, at), count, keys[key], width);
        loadRow(vectorAt(Buffer::Value, at), count, values[key], width);
        if (threshold != 0)
          state.keyPosition[key] =
              task.block.keyPosition(static_cast<uint32_t>(firstKey + key));
      }
      fn();
    }
  }

  /// Rows that pad the last panel repeat the last row, and are never stored.
  void describeRows() {
    int64_t query = firstRow / shape.group, member = firstRow % shape.group;
    for (int64_t row = 0; row < paddedRows; ++row) {
      int64_t index =
          ((task.sample * shape.queries + query) * shape.heads + task.head) *
              shape.group +
          member;
      state.index[row] = index;
      state.query[row / kLanes][row % kLanes] = static_cast<int32_t>(query);
      if (shape.packed)
        state.document[row / kLanes][row % kLanes] = queryDocuments()[query];
      if (program::hasBias(shape))
        state.biasRow[row] =
            program::findBiasRow(shape, task.sample, task.head, member, query);
      if (threshold != 0)
        state.randomKey[row / kLanes][row % kLanes] =
            buffer<uint32_t>(Buffer::RowKeys)[index];
      if (row + 1 < rows && ++member == shape.group) {
        member = 0;
        ++query;
      }
    }
    std::fill_n(state.sum, kBlockRows / kLanes, Floats{});
  }

  /// The vectors of one head lie too far apart for the processor to foresee.
  void prefetch(Buffer which, int64_t index) const {
    for (int64_t d = 0; d < shape.depth; d += kCacheLine / sizeof(T))
      __builtin_prefetch(vectorAt(which, index) + d);
  }

  /// The vector of a row, for loops that visit the rows in order.
  T *visitRow(Buffer which, int64_t row) const {
    prefetch(which, state.index[std::min(row + kPrefetchDistance, rows - 1)]);
    return vectorAt(which, state.index[row]);
  }

  void loadRows(Buffer which, Matrix<float> destination) const {
    for (int64_t row = 0; row < paddedRows; ++row)
      loadRow(visitRow(which, row), shape.depth, destination[row], width);
  }

  /// Calls `fn(row, d, panel)` for each square of `kLanes` rows and depths,
  /// with its transposed place among `panels`.
  template <typename Fn> void forEachSquare(float *panels, Fn fn) const {
    for (int64_t row = 0; row < paddedRows; row += kLanes) {
      int64_t lane = row % kPanelRows;
      for (int64_t d = 0; d < shape.depth; d += kLanes)
        fn(row, d, panelAt(panels, row - lane).from(d, lane));
    }
  }

  void toPanels(Matrix<float> source, float *panels, float scale) const {
    forEachSquare(panels, [=](int64_t row, int64_t d, Matrix<float> square) {
      storeTransposed(
          square, [=](int64_t i) { return load(source[row + i] + d) * scale; });
    });
  }

  template <typename Fn> void storeResults(Buffer which, Fn scaleOf) const {
    forEachSquare(resultPanels,
                  [&](int64_t row, int64_t d, Matrix<float> square) {
                    storeTransposed(results.from(row, d),
                                    [=](int64_t i) { return load(square[i]); });
                  });
    for (int64_t row = 0; row < rows; ++row)
      storeRow(results[row], shape.depth, visitRow(which, row), scaleOf(row));
  }

  //===--------------------------------------------------------------------===//
  // What both passes compute
  //===--------------------------------------------------------------------===//

  /// False only if rows [begin, end) see none of the block's keys.
  bool maySeeKeys(int64_t begin, int64_t end) const {
    int64_t first = queryOf(begin), last = queryOf(end - 1);
    if (last + ahead < firstKey || first - behind >= firstKey + numKeys)
      return false;
    if (!shape.packed)
      return true;
    const int32_t *own = queryDocuments(), *ids = keyDocuments() + firstKey;
    auto bounds = std::minmax_element(own + first, own + last + 1);
    return std::any_of(ids, ids + numKeys, [&](int32_t id) {
      return *bounds.first <= id && id <= *bounds.second;
    });
  }

  /// The panel at `row` sees none of the block's keys from this one on.
  int64_t keysSeenBy(int64_t row) const {
    return std::clamp<int64_t>(
        queryOf(row + kPanelRows - 1) + ahead + 1 - firstKey, 0, numKeys);
  }

  /// strip[key, row] = vectors[key, :] . panel[:, row]
  [[gnu::noinline]] void dotWithPanel(Matrix<float> vectors, int64_t count,
                                      float *panels, float *strip,
                                      int64_t row) const {
    multiplyRows</*TransposeA=*/false>(count, {vectors, panelAt(panels, row),
                                               stripAt(strip, row), shape.depth,
                                               /*accumulate=*/false});
  }

  /// result[:, row] += sum over keys of vectors[key, :] * strip[key, row]
  [[gnu::noinline]] void addToResults(Matrix<float> vectors, int64_t count,
                                      float *strip, int64_t row) const {
    multiplyRows</*TransposeA=*/true>(
        shape.depth, {vectors, stripAt(strip, row), panelAt(resultPanels, row),
                      count, /*accumulate=*/true});
  }

  /// Leaves the panel's scores in `weights`.
  void computeScores(int64_t row, int64_t count) const {
    dotWithPanel(keys, count, queryPanels, weights, row);
    Matrix<float> scores = stripAt(weights, row);
    if (program::hasBias(shape) && shape.biasType == program::DType::F32)
      addBias(buffer<float>(Buffer::Bias), row, count);
    else if (program::hasBias(shape))
      addBias(buffer<T>(Buffer::Bias), row, count);
    for (int64_t key = 0; shape.masked && key < count; ++key)
      if (isMasked(key))
        std::fill_n(scores[key], kPanelRows, kHidden);

    int64_t lastQuery = queryOf(row + kPanelRows - 1);
    hide(row, queryOf(row) + ahead + 1 - firstKey, count,
         [&](int64_t vector, int64_t key) {
           return state.query[vector] < static_cast<int32_t>(key - ahead);
         });
    hide(row, 0, std::min(lastQuery - behind - firstKey, count),
         [&](int64_t vector, int64_t key) {
           return state.query[vector] > static_cast<int32_t>(key + behind);
         });
    if (shape.packed)
      hide(row, 0, count, [&](int64_t vector, int64_t key) {
        return state.document[vector] != keyDocuments()[key];
      });
  }

  template <typename Element>
  void addBias(const Element *bias, int64_t row, int64_t count) const {
    float square[kLanes * kLanes];
    bias += keyRank * shape.keys + firstKey;
    for (int64_t at = row; at < row + kPanelRows; at += kLanes) {
      Matrix<float> scores = stripAt(weights, at);
      for (int64_t key = 0; key < count; key += kLanes) {
        storeTransposed({square, kLanes}, [&](int64_t lane) {
          return load(bias + state.biasRow[at + lane] * shape.ringRanks + key,
                      count - key);
        });
        for (int64_t i = 0; i < std::min(kLanes, count - key); ++i)
          store(scores[key + i],
                load(scores[key + i]) + load(square + i * kLanes) * kLog2E);
      }
    }
  }

  /// Among the panel's keys [begin, end), hides the lanes that `isHidden` gives
  /// for a vector of rows and a key's position in the sequence.
  template <typename Fn>
  void hide(int64_t row, int64_t begin, int64_t end, Fn isHidden) const {
    Matrix<float> scores = stripAt(weights, row);
    for (int64_t key = std::max<int64_t>(begin, 0); key < end; ++key)
      for (int64_t lane = 0; lane < kPanelRows; lane += kLanes)
        store(scores[key] + lane,
              isHidden((row + lane) / kLanes, firstKey + key)
                  ? splat(kHidden)
                  : load(scores[key] + lane));
  }

  /// Calls `fn(factorAt)`, where `factorAt(key)` is what dropout multiplies the
  /// weights of that vector of rows by. It is `keepsElement`, lane by lane.
  template <typename Fn> void withDropout(int64_t vector, Fn fn) const {
    if (threshold == 0)
      return fn([](int64_t) { return 1.0F; });
    fn([rowKeys = state.randomKey[vector], columns = state.keyPosition,
        least = threshold, kept = splat(keptScale)](int64_t key) {
      uint32_t column = columns[key];
      Words bits = program::mixBits(rowKeys ^ (column * program::kGoldenRatio));
      return bits >= least ? kept : Floats{};
    });
  }

  //===--------------------------------------------------------------------===//
  // Forward
  //===--------------------------------------------------------------------===//

  void forwardPanel(int64_t row) {
    if (!maySeeKeys(row, row + kPanelRows))
      return;
    int64_t count = keysSeenBy(row);
    computeScores(row, count);
    for (int64_t lane = 0; lane < kPanelRows; lane += kLanes)
      updateSoftmax((row + lane) / kLanes, stripAt(weights, row + lane), count,
                    panelAt(resultPanels, row).from(0, lane));
    addToResults(values, count, weights, row);
  }

  /// Turns one vector of rows' scores into weights, and rescales what earlier
  /// keys gave to the new largest score.
  void updateSoftmax(int64_t vector, Matrix<float> scores, int64_t count,
                     Matrix<float> outputs) {
    Floats shift = state.shift[vector], other = shift;
    for (int64_t key = 0; key < count; key += 2) {
      shift = max(shift, load(scores[key]));
      other = max(other, load(scores[std::min(key + 1, count - 1)]));
    }
    shift = max(shift, other);
    Floats decay = exp2(state.shift[vector] - shift);
    for (int64_t d = 0, depth = firstKey ? shape.depth : 0; d < depth; ++d)
      store(outputs[d], load(outputs[d]) * decay);
    withDropout(vector, [&](auto factorAt) {
      Floats sum{};
      for (int64_t key = 0; key < count; ++key) {
        Floats weight = exp2(load(scores[key]) - shift);
        sum += weight;
        store(scores[key], weight * factorAt(key));
      }
      state.sum[vector] = state.sum[vector] * decay + sum;
    });
    state.shift[vector] = shift;
  }

  void storeOutputs() const {
    auto sumOf = [&](int64_t row) {
      return state.sum[row / kLanes][row % kLanes];
    };
    storeResults(Buffer::Output, [&](int64_t row) {
      return sumOf(row) == 0 ? 0 : 1 / sumOf(row);
    });
    float ofNoKey = shape.ringRanks > 1 ? kHidden : 0;
    for (int64_t row = 0; row < rows; ++row) {
      float shift = state.shift[row / kLanes][row % kLanes];
      buffer<float>(Buffer::LogSumExp)[state.index[row]] =
          sumOf(row) == 0 ? ofNoKey : (shift + log2f(sumOf(row))) / kLog2E;
    }
  }

  //===--------------------------------------------------------------------===//
  // Backward
  //===--------------------------------------------------------------------===//

  void loadOutputGrads() {
    loadRows(Buffer::OutputGrad, outputGrads);
    toPanels(outputGrads, outputGradPanels, /*scale=*/1);
    for (int64_t row = 0; row < paddedRows; ++row) {
      const T *output = visitRow(Buffer::Output, row);
      Floats products{};
      for (int64_t d = 0; d < shape.depth; d += kLanes)
        products +=
            load(output + d, shape.depth - d) * load(outputGrads[row] + d);
      float sum = 0;
      unroll<kLanes>([&](int lane) { sum += products[lane]; });
      state.sum[row / kLanes][row % kLanes] = sum;
      state.shift[row / kLanes][row % kLanes] =
          buffer<float>(Buffer::LogSumExp)[state.index[row]] * kLog2E;
    }
  }

  void backwardStrip(int64_t begin, int64_t end) {
    if (!maySeeKeys(begin, end))
      return;
    int64_t count = 0;
    for (int64_t row = begin; row < end; row += kPanelRows) {
      count = keysSeenBy(row);
      if (count != 0)
        backwardPanel(row, count);
    }
    if (!task.keyGrads)
      return;
    addToKeyGrads(weights, outputGrads, valueGrads, begin, end, count);
    addToKeyGrads(scoreGrads, queries, keyGrads, begin, end, count);
  }

  void backwardPanel(int64_t row, int64_t count) {
    computeScores(row, count);
    dotWithPanel(values, count, outputGradPanels, scoreGrads, row);
    for (int64_t at = row; at < row + kPanelRows; at += kLanes)
      differentiateSoftmax(at / kLanes, stripAt(weights, at),
                           stripAt(scoreGrads, at), count);
    if (task.queryGrads)
      addToResults(keys, count, scoreGrads, row);
    if (task.biasGrads)
      addToBiasGrads(row, count);
  }

  void addToBiasGrads(int64_t row, int64_t count) const {
    Matrix<float> grads = stripAt(scoreGrads, row);
    for (int64_t lane = 0; lane < std::min(kPanelRows, rows - row); ++lane) {
      float *sums = buffer<float>(Buffer::BiasGrad) +
                    state.biasRow[row + lane] + firstKey;
      for (int64_t key = 0; key < count; ++key)
        sums[key] += grads[key][lane];
    }
  }

  /// Turns scores into weights, and the weights' gradients into the scores'.
  void differentiateSoftmax(int64_t vector, Matrix<float> scores,
                            Matrix<float> grads, int64_t count) const {
    Floats shift = state.shift[vector], sum = state.sum[vector];
    // A bias can be so large that the rounded log-sum-exp lies below a score.
    for (int64_t key = 0; program::hasBias(shape) && key < count; ++key) {
      Floats score = load(scores[key]);
      store(scores[key], shift < score ? shift : score);
    }
    withDropout(vector, [&](auto factorAt) {
      for (int64_t key = 0; key < count; ++key) {
        Floats weight = exp2(load(scores[key]) - shift);
        auto factor = factorAt(key);
        store(scores[key], weight * factor);
        store(grads[key], weight * (load(grads[key]) * factor - sum));
      }
    });
    // A tile of `addToKeyGrads` may reach past the last key that these rows
    // see.
    for (int64_t key = count; key < count + kTileRows; ++key) {
      store(scores[key], Floats{});
      store(grads[key], Floats{});
    }
  }

  /// grads[key, :] += sum over rows of strip[key, row] * vectors[row, :]
  [[gnu::noinline]] void addToKeyGrads(float *strip, Matrix<float> vectors,
                                       Matrix<float> grads, int64_t begin,
                                       int64_t end, int64_t count) const {
    forEachTile(count, [&](int64_t key, auto height) {
      int64_t row =
          std::max(begin, (firstKey + key - ahead) * shape.group - firstRow);
      for (int64_t d = 0; d < width; d += kTileColumns)
        multiplyTile</*TransposeA=*/false, height>(
            {stripAt(strip, row).from(key, 0), vectors.from(row, d),
             grads.from(firstKey - task.keyBegin + key, d), end - row,
             /*accumulate=*/true});
    });
  }

  const AttentionShape shape;
  void *const *buffers;
  const AttentionTask task;
  RowState &state;
  const uint32_t threshold;
  const float keptScale;
  const int64_t behind, ahead, keyRank;
  int64_t firstRow = 0, rows = 0, paddedRows = 0;
  int64_t firstKey = 0, numKeys = 0;
};

void runTask(const AttentionShape &shape, void *const *buffers,
             const AttentionTask &task, std::byte *scratch) {
  auto &state = *reinterpret_cast<RowState *>(scratch);
  auto *next = reinterpret_cast<float *>(scratch + sizeof(RowState));
  Workspace workspace(shape, task.gradKeys(), [&](int64_t floats) {
    return std::exchange(next, next + floats);
  });
  withStoredType(shape.type, [&]<typename T>(T) {
    Worker<T> worker(shape, buffers, task, state, workspace);
    shape.backward ? worker.backward() : worker.forward();
  });
}

size_t scratchBytes(const AttentionShape &shape, int64_t gradKeys) {
  size_t bytes = sizeof(RowState);
  Workspace workspace(shape, gradKeys, [&](int64_t floats) -> float * {
    bytes += floats * sizeof(float);
    return nullptr;
  });
  return bytes;
}

} // namespace
} // namespace oslo::runtime::cpu::OSLO_ISA

namespace oslo::runtime::cpu {

AttentionKernel attentionKernel(IsaTag<Isa::OSLO_ISA>) {
  return {OSLO_ISA::runTask, OSLO_ISA::scratchBytes};
}

} // namespace oslo::runtime::cpu
