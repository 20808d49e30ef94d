//===- Attention.cu - Tiled attention and its gradients ---------*- C++ -*-===//
//
// After FlashAttention-2 (Dao, 2023), except that the backward pass is two
// kernels, or three if it trains a bias. Each recomputes the probabilities, and
// in return every gradient is summed by one warp in a fixed order, with no
// atomics.
//
//===----------------------------------------------------------------------===//

#include "passes/codegen/attention/device/Scores.cuh"
#include "passes/codegen/attention/device/Sight.cuh"

#define ENTRY_POINT extern "C" __attribute__((device))

namespace oslo::attention {
namespace {

/// Slots of held and streamed tiles, and of a stage's words.
enum : uint32_t { kQuery = 0, kOutputGrad = 1, kKey = 0, kValue = 1 };
enum : uint32_t { kKeyMask = 0, kLogSumExp = 0, kDelta = 1, kRowKeys = 2 };

//===----------------------------------------------------------------------===//
// Kernels that hold queries
//===----------------------------------------------------------------------===//

/// A masked key may hold NaN, which a weight of zero would not cancel.
DEVICE void clearMaskedKeys(Stage stage) {
  auto clear = [&](uint32_t row, uint32_t step, uint32_t byte) {
    if (!stage.words<uint32_t>(kKeyMask)[row + step])
      stage.tile(kKey).get<Chunk>(row + step, byte) =
          stage.tile(kValue).get<Chunk>(row + step, byte) = Chunk{};
  };
  forEachChunk(threadIndex(), spec.threads(), spec.tiling.columns,
               spec.paddedDepth(), clear);
  publishTiles();
}

/// Calls `use(stage, scores, grads)` for each stage with keys in sight of the
/// warp. Hidden keys score minus infinity. With `outputGrads`, their product
/// with the values has been started in `grads`.
template <typename Prepare, typename Use>
DEVICE void streamKeys(const Buffers &buffers, const Work &work, Held &queries,
                       const Held *outputGrads, Prepare prepare, Use use) {
  Sight sight(work, buffers.documents);
  auto fill = [&](Stage stage) {
    stage.startTile(kKey, buffers.key, work.keys);
    stage.startTile(kValue, buffers.value, work.keys);
    if (spec.masked)
      stage.startWords(kKeyMask, buffers.keyMask, work.keyTokens);
    sight.startLoads(stage);
  };
  auto prepareAll = [&] {
    queries.prepare();
    prepare();
  };
  auto score = [&](Stage stage) {
    // All warps read the same mask, so they agree on the barrier.
    auto anyKey = [&](bool isMasked) {
      return stage.anyWord<uint32_t>(
          kKeyMask, [&](uint32_t word) { return (word == 0) == isMasked; });
    };
    bool masksKeys = spec.masked && anyKey(/*isMasked=*/true);
    if (masksKeys && !anyKey(/*isMasked=*/false))
      return;
    if (masksKeys)
      clearMaskedKeys(stage);
    if (!sight.reaches(stage))
      return;
    Matrix scores, grads;
    startScores(scores, queries, stage.tile(kKey));
    if (outputGrads)
      startScores(grads, *outputGrads, stage.tile(kValue));
    awaitScores(scores, /*later=*/outputGrads ? 1 : 0);
    addBias(scores, work, stage, buffers.bias);
    if (masksKeys)
      hideWhere(scores, [&](uint32_t, uint32_t j) {
        return !stage.word<uint32_t>(kKeyMask, j);
      });
    sight.hide(scores, stage);
    use(stage, scores, grads);
  };
  stream(sight.narrow(), fill, prepareAll, score);
}

/// Of the lane's row `i` of `output` and of the held `outputGrads`.
DEVICE float dotRow(const Work &work, uint32_t i, const char *output,
                    Tile outputGrads) {
  const char *row = output + work.held.index(work.row(i)) * spec.depthBytes();
  uint32_t quadBytes = kQuadSize * kChunkBytes;
  float sum = 0;
  repeat(ceilDiv(spec.depthBytes(), quadBytes), [&](uint32_t step) {
    uint32_t byte = step * quadBytes + lane() % kQuadSize * kChunkBytes;
    if (!work.hasRow(i) || byte >= spec.depthBytes())
      return;
    Chunk a = loadChunk(row, byte);
    Chunk b = outputGrads.get<Chunk>(rowOf(i), byte);
    repeat(kChunkBytes / spec.elementBytes(),
           [&](uint32_t k) { sum += elementOf(a, k) * elementOf(b, k); });
  });
  return sumQuad(sum);
}

} // namespace

ENTRY_POINT void forward(const Buffers &buffers, int32_t rank,
                         int32_t distance) {
  Work work = Work::ofBlock(findBlock(rank, distance));
  Held queries{work.hold(kQuery, buffers.query)};
  RunningSoftmax softmax[kMaxLaneRows];
  uint32_t rowKey[kMaxLaneRows];
  Matrix outputs;

  auto prepare = [&] {
    repeat(laneRows(), [&](uint32_t i) {
      rowKey[i] = drops() ? work.loadWord(buffers.rowKeys, i) : 0;
    });
  };
  auto use = [&](Stage stage, Matrix &scores, Matrix &) {
    repeat(laneRows(), [&](uint32_t i) {
      float factor = softmax[i].advance(scores.at[i]);
      repeat(laneColumns(spec.sliceDepth()),
             [&](uint32_t j) { outputs.at[i][j] *= factor; });
    });
    forEachScore([&](uint32_t i, uint32_t j) {
      scores.at[i][j] =
          dropOut(scores.at[i][j], work, rowKey[i], stage.first + columnOf(j));
    });
    startWeighted(outputs, scores, work.sliceOf(stage.tile(kValue)));
    awaitWeighted(outputs);
  };
  streamKeys(buffers, work, queries, /*outputGrads=*/nullptr, prepare, use);

  float factor[kMaxLaneRows], ofNoKey = spec.inRing() ? -kInfinity : 0;
  repeat(laneRows(), [&](uint32_t i) {
    float sum = sumQuad(softmax[i].sum);
    factor[i] = sum == 0 ? 0 : dropoutScale() / sum;
    work.storeWord(buffers.logSumExps, i,
                   sum == 0 ? ofNoKey
                            : (softmax[i].peak + log2(sum)) * (1 / kLog2E));
  });
  work.store(buffers.output, outputs, queries.tile,
             [&](uint32_t i, float sum) { return sum * factor[i]; });
}

ENTRY_POINT void queryGrad(const Buffers &buffers, int32_t rank,
                           int32_t distance) {
  Work work = Work::ofBlock(findBlock(rank, distance));
  Held queries{work.hold(kQuery, buffers.query)};
  Held outputGrads{work.hold(kOutputGrad, buffers.outputGrad)};
  float logSumExp[kMaxLaneRows], delta[kMaxLaneRows];
  uint32_t rowKey[kMaxLaneRows];
  Matrix queryGrads;

  auto prepare = [&] {
    repeat(laneRows(), [&](uint32_t i) {
      rowKey[i] = drops() ? work.loadWord(buffers.rowKeys, i) : 0;
      logSumExp[i] = work.loadWord(buffers.logSumExps, i);
      delta[i] = dotRow(work, i, buffers.output, outputGrads.tile);
    });
    repeat(laneRows(),
           [&](uint32_t i) { work.storeWord(buffers.deltas, i, delta[i]); });
    outputGrads.prepare();
  };
  auto use = [&](Stage stage, Matrix &scores, Matrix &grads) {
    forEachScore([&](uint32_t i, uint32_t j) {
      scores.at[i][j] = probabilityOf(scores.at[i][j], logSumExp[i]);
    });
    awaitScoresAfter(grads, scores);
    forEachScore([&](uint32_t i, uint32_t j) {
      grads.at[i][j] = scoreGradOf(
          scores.at[i][j],
          dropOut(grads.at[i][j], work, rowKey[i], stage.first + columnOf(j)),
          delta[i]);
    });
    startWeighted(queryGrads, grads, work.sliceOf(stage.tile(kKey)));
    awaitWeighted(queryGrads);
  };
  streamKeys(buffers, work, queries, &outputGrads, prepare, use);

  work.store(buffers.queryGrad, queryGrads, queries.tile,
             [](uint32_t, float sum) { return sum * spec.scale; });
}

//===----------------------------------------------------------------------===//
// Kernels that hold keys
//
// Keys do not mix here, so whatever a masked one gets is simply thrown away.
//===----------------------------------------------------------------------===//

namespace {

DEVICE bool isMasked(const Buffers &buffers, const Work &work, uint32_t i) {
  return spec.masked && work.hasRow(i) &&
         !buffers.keyMask[work.keyTokens.index(work.row(i))];
}

/// Calls `use(stage, weights, scoreGrads)` for each stage of `span` with
/// queries that see the warp's keys. The weights lack `dropoutScale()`.
template <typename Use>
DEVICE void streamQueries(const Buffers &buffers, const Work &work,
                          const Sight &sight, Span span, Held &keys,
                          Held &values, Use use) {
  auto fill = [&](Stage stage) {
    stage.startTile(kQuery, buffers.query, work.queries);
    stage.startTile(kOutputGrad, buffers.outputGrad, work.queries);
    stage.startWords(kLogSumExp, buffers.logSumExps, work.queries);
    stage.startWords(kDelta, buffers.deltas, work.queries);
    if (drops())
      stage.startWords(kRowKeys, buffers.rowKeys, work.queries);
    sight.startLoads(stage);
  };
  auto prepare = [&] {
    keys.prepare();
    values.prepare();
  };
  auto differentiate = [&](Stage stage) {
    if (!sight.reaches(stage))
      return;
    Matrix scores, grads;
    startScores(scores, keys, stage.tile(kQuery));
    startScores(grads, values, stage.tile(kOutputGrad));
    awaitScores(scores, /*later=*/1);
    addBias(scores, work, stage, buffers.bias);
    sight.hide(scores, stage);
    forEachScore([&](uint32_t i, uint32_t j) {
      scores.at[i][j] =
          probabilityOf(scores.at[i][j], stage.word<float>(kLogSumExp, j));
    });
    awaitScoresAfter(grads, scores);
    forEachScore([&](uint32_t i, uint32_t j) {
      uint32_t rowKey = stage.word<uint32_t>(kRowKeys, j);
      float probability = scores.at[i][j];
      scores.at[i][j] = dropOut(probability, work, rowKey, work.row(i));
      grads.at[i][j] = scoreGradOf(
          probability, dropOut(grads.at[i][j], work, rowKey, work.row(i)),
          stage.word<float>(kDelta, j));
    });
    use(stage, scores, grads);
  };
  stream(span, fill, prepare, differentiate);
}

/// Adds the gradients of one head's scores with `queries`, stage upon stage.
DEVICE void addScoreGrads(Matrix &sums, const Buffers &buffers,
                          const Work &work, Span queries) {
  Sight sight(work, buffers.documents);
  Span span = sight.narrow(queries);
  if (span.begin >= span.end)
    return;
  Held keys{work.hold(kKey, buffers.key)};
  Held values{work.hold(kValue, buffers.value)};
  bool hidden[kMaxLaneRows];
  repeat(laneRows(),
         [&](uint32_t i) { hidden[i] = isMasked(buffers, work, i); });
  streamQueries(buffers, work, sight, span, keys, values,
                [&](Stage, const Matrix &, const Matrix &grads) {
                  forEachScore([&](uint32_t i, uint32_t j) {
                    sums.at[i][j] += hidden[i] ? 0 : grads.at[i][j];
                  });
                });
}

DEVICE void storeBiasGrads(float *biasGrad, const Matrix &sums,
                           const Work &work, uint32_t firstQuery) {
  if (spec.bias.queries > 1)
    return forEachScore([&](uint32_t i, uint32_t j) {
      uint32_t query = firstQuery + columnOf(j);
      if (work.hasRow(i) && work.queries.contains(query, spec.tiling.columns))
        biasGrad[work.biasGradIndex(query, work.row(i))] = sums.at[i][j];
    });
  repeat(laneRows(), [&](uint32_t i) {
    float sum = 0;
    repeat(laneColumns(spec.tiling.columns),
           [&](uint32_t j) { sum += sums.at[i][j]; });
    sum = sumQuad(sum);
    if (work.hasRow(i) && lane() % kQuadSize == 0)
      biasGrad[work.biasGradIndex(0, work.row(i))] = sum;
  });
}

} // namespace

ENTRY_POINT void keyValueGrad(const Buffers &buffers, int32_t rank,
                              int32_t distance) {
  Work work = Work::ofBlock(findBlock(rank, distance));
  Held keys{work.hold(kKey, buffers.key)};
  Held values{work.hold(kValue, buffers.value)};
  Matrix keyGrads, valueGrads;

  auto use = [&](Stage stage, const Matrix &weights, const Matrix &grads) {
    startWeighted(valueGrads, weights, work.sliceOf(stage.tile(kOutputGrad)));
    startWeighted(keyGrads, grads, work.sliceOf(stage.tile(kQuery)));
    awaitWeighted(keyGrads);
    awaitWeighted(valueGrads);
  };
  Sight sight(work, buffers.documents);
  streamQueries(buffers, work, sight, sight.narrow(), keys, values, use);

  bool hidden[kMaxLaneRows];
  repeat(laneRows(),
         [&](uint32_t i) { hidden[i] = isMasked(buffers, work, i); });
  work.store(buffers.keyGrad, keyGrads, keys.tile, [&](uint32_t i, float sum) {
    return hidden[i] ? 0 : sum * spec.scale;
  });
  work.store(buffers.valueGrad, valueGrads, values.tile,
             [&](uint32_t i, float sum) {
               return hidden[i] ? 0 : sum * dropoutScale();
             });
}

/// A block owns a tile of the bias, and visits all that the tile is broadcast
/// over.
ENTRY_POINT void biasGrad(const Buffers &buffers, int32_t rank,
                          int32_t distance) {
  const BiasShape &bias = spec.bias;
  program::RingBlock ring = findBlock(rank, distance);
  Digits digits;
  uint32_t firstQuery = digits.take(spec.biasStages()) * spec.tiling.columns;
  uint32_t block = digits.take(spec.blocksPerHead());
  uint32_t member = digits.take(bias.group), head = digits.take(bias.heads);
  uint32_t sample = digits.rest;
  Span queries{firstQuery, bias.queries > 1 ? firstQuery + spec.tiling.columns
                                            : spec.queries};

  Matrix sums;
  uint32_t members = spec.group / bias.group, heads = spec.heads / bias.heads;
#pragma clang loop unroll(disable)
  for (uint32_t visit = 0; visit < spec.batch / bias.batch * heads * members;
       ++visit) {
    Digits steps{visit};
    uint32_t memberStep = steps.take(members), headStep = steps.take(heads);
    addScoreGrads(sums, buffers,
                  {ring, sample + steps.rest, head + headStep,
                   member + memberStep, block, /*slice=*/0},
                  queries);
  }
  storeBiasGrads(buffers.biasGrad, sums,
                 {ring, sample, head, member, block, /*slice=*/0}, firstQuery);
}

} // namespace oslo::attention
