//===- Scores.cuh - From products to probabilities --------------*- C++ -*-===//

#ifndef OSLO_PASSES_CODEGEN_ATTENTION_DEVICE_SCORES_CUH
#define OSLO_PASSES_CODEGEN_ATTENTION_DEVICE_SCORES_CUH

#include "passes/codegen/attention/device/Work.cuh"
#include "runtime/program/Random.h"

namespace oslo::attention {

/// Turns a score into a power of two. `addBias` has done so already, so that
/// a score less the largest is exact however large the bias.
DEVICE float exponentScale() { return spec.biased() ? 1 : spec.scale * kLog2E; }

/// Each quad reads whole sectors, whichever side is held. What lies past the
/// tensors' ends repeats their last rows.
DEVICE void addBias(Matrix &scores, const Work &work, Stage stage,
                    const void *bias) {
  if (!spec.biased())
    return;
  Rows streamed = spec.holdsKeys() ? work.queries : work.keys;
  forEachScore([&](uint32_t i, uint32_t j) {
    uint32_t row = work.hasRow(i) ? work.row(i) : work.held.count - 1;
    uint32_t column = stage.first + columnOf(j);
    if (!streamed.contains(column, spec.tiling.columns))
      column = streamed.count - 1;
    uint64_t index = spec.holdsKeys() ? work.biasIndex(column, row)
                                      : work.biasIndex(row, column);
    scores.at[i][j] = (scores.at[i][j] * spec.scale +
                       loadElement(bias, index, spec.bias.element)) *
                      kLog2E;
  });
}

DEVICE bool drops() { return spec.dropout > 0; }
DEVICE float dropoutScale() { return 1 / (1 - spec.dropout); }

DEVICE float dropOut(float value, const Work &work, uint32_t rowKey,
                     uint32_t key) {
  uint32_t position = work.ring.keyPosition(key);
  uint32_t threshold = program::dropoutThreshold(spec.dropout);
  return !drops() || program::keepsElement(rowKey, position, threshold) ? value
                                                                        : 0;
}

DEVICE float probabilityOf(float score, float logSumExp) {
  float exponent = score * exponentScale() - logSumExp * kLog2E;
  // A bias can be so large that the rounded log-sum-exp lies below a score.
  return exp2(spec.biased() ? lesser(exponent, 0.0F) : exponent);
}

/// `delta` is the dot product of the query's output and its gradient. This is
/// the gradient of the bias; that of the product has `spec.scale` too.
DEVICE float scoreGradOf(float probability, float droppedGrad, float delta) {
  return probability * (droppedGrad * dropoutScale() - delta);
}

/// The softmax of one row, over the keys so far.
struct RunningSoftmax {
  /// The largest score, times `exponentScale()`.
  float peak = -kInfinity;
  /// Over this lane's columns only.
  float sum = 0;

  /// Turns `scores` into weights, and returns the factor that brings earlier
  /// weights to the same scale.
  DEVICE float advance(float *scores) {
    uint32_t count = laneColumns(spec.tiling.columns);
    float largest = scores[0];
    repeat(count - 1,
           [&](uint32_t j) { largest = max(largest, scores[j + 1]); });
    float previous = peak;
    peak = max(peak, reduceQuad(largest, max) * exponentScale());
    bool mayHideAllSoFar = spec.masked || spec.window || spec.packed ||
                           spec.biased() || (spec.causal && spec.inRing());
    float shift = mayHideAllSoFar && peak == -kInfinity ? 0 : peak;
    float factor = exp2(previous - shift);
    sum *= factor;
    repeat(count, [&](uint32_t j) {
      scores[j] = exp2(scores[j] * exponentScale() - shift);
      sum += scores[j];
    });
    return factor;
  }
};

} // namespace oslo::attention

#endif // OSLO_PASSES_CODEGEN_ATTENTION_DEVICE_SCORES_CUH
