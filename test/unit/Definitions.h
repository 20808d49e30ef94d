//===- Definitions.h - Library calls as plain loops -------------*- C++ -*-===//
//
// What the products and the attention of both back ends are compared with.
//
//===----------------------------------------------------------------------===//

#ifndef OSLO_TEST_UNIT_DEFINITIONS_H
#define OSLO_TEST_UNIT_DEFINITIONS_H

#include "runtime/program/Attention.h"
#include "runtime/program/Random.h"

#include <cmath>
#include <numeric>
#include <string_view>
#include <vector>

namespace oslo::runtime {

using Values = std::vector<double>;

inline Values multiply(const program::MatmulShape &shape, const Values &a,
                       const Values &b, Values c) {
  int64_t m = shape.m, n = shape.n, depth = shape.k;
  for (int64_t at = 0; at < std::ssize(c); ++at) {
    int64_t matrix = at / n / m, i = at / n % m, j = at % n;
    c[at] = shape.accumulate ? c[at] : 0;
    for (int64_t k = 0; k < depth; ++k)
      c[at] += a[matrix * m * depth +
                 (shape.transposeA ? k * m + i : i * depth + k)] *
               b[matrix * n * depth +
                 (shape.transposeB ? j * depth + k : k * n + j)];
  }
  return c;
}

/// A `program::Matmul` with groups.
inline Values multiplyGroups(const program::MatmulShape &shape, const Values &a,
                             const Values &b, Values c,
                             const std::vector<int32_t> &groups) {
  int64_t m = shape.m, n = shape.n, depth = shape.k;
  for (int64_t at = 0; at < std::ssize(c); ++at) {
    int64_t i = at / n % m, j = at % n;
    int64_t group = shape.transposeA ? at / n / m : groups[i];
    if (group < 0)
      continue;
    c[at] = shape.accumulate ? c[at] : 0;
    for (int64_t k = 0; k < depth; ++k)
      if (!shape.transposeA)
        c[at] += a[i * depth + k] *
                 b[group * n * depth +
                   (shape.transposeB ? j * depth + k : k * n + j)];
      else if (groups[k] == group)
        c[at] += a[k * m + i] * b[k * n + j];
  }
  return c;
}

struct AttentionInputs {
  Values query, key, value, outputGrad;
  const int32_t *keyMask = nullptr;
  const uint32_t *rowKeys = nullptr;
  /// The rounded output for the backward pass to read; if empty, the exact one.
  Values storedOutput = {};
  const int32_t *documents = nullptr;
  Values bias = {};
};

/// Long and short documents. Their ids mostly rise, and the last returns to
/// the first.
inline std::vector<int32_t>
packDocuments(const program::AttentionShape &shape) {
  std::vector<int32_t> ids;
  for (int64_t sample = 0; sample < shape.batch; ++sample)
    for (int64_t j = 0; j < shape.keys; ++j) {
      int64_t percent = (100 * j / shape.keys + 11 * sample) % 100;
      ids.push_back(percent < 97
                        ? (percent > 30) + (percent > 32) + (percent > 80) - 1
                        : -1);
    }
  return ids;
}

/// Gives `shape` a bias along some of "bhgqk".
inline void addBias(program::AttentionShape &shape, std::string_view indices) {
  shape.biasShape = {shape.batch, shape.heads, shape.group, shape.queries,
                     shape.keys};
  for (size_t dim = 0; dim < shape.biasShape.size(); ++dim)
    if (indices.find("bhgqk"[dim]) == std::string_view::npos)
      shape.biasShape[dim] = 1;
}

/// Both passes, row by row.
class AttentionReference {
public:
  AttentionReference(const program::AttentionShape &shape,
                     AttentionInputs inputs)
      : output(inputs.query.size()),
        logSumExp(inputs.query.size() / shape.depth),
        queryGrad(inputs.query.size()), keyGrad(inputs.key.size()),
        valueGrad(inputs.key.size()), biasGrad(inputs.bias.size()),
        shape(shape), x(std::move(inputs)) {
    for (int64_t row = 0; row < std::ssize(logSumExp); ++row)
      addRow(row);
  }

  Values output, logSumExp, queryGrad, keyGrad, valueGrad, biasGrad;

private:
  struct SeenKey {
    int64_t index, biasIndex;
    double weight, dropoutFactor;
  };

  double dot(const Values &a, int64_t i, const Values &b, int64_t j) const {
    const double *first = &a[i * shape.depth];
    return std::inner_product(first, first + shape.depth, &b[j * shape.depth],
                              0.0);
  }

  void add(Values &a, int64_t i, double factor, const Values &b,
           int64_t j) const {
    for (int64_t d = 0; d < shape.depth; ++d)
      a[i * shape.depth + d] += factor * b[j * shape.depth + d];
  }

  std::vector<SeenKey> keysSeenBy(int64_t row) const {
    int64_t head = row / shape.group % shape.heads;
    int64_t token = row / shape.group / shape.heads;
    int64_t firstKey = token / shape.queries * shape.keys;
    int64_t i = token % shape.queries;
    int64_t biasRow = program::findBiasRow(shape, token / shape.queries, head,
                                           row % shape.group, i);
    std::vector<SeenKey> seen;
    for (int64_t j = 0; j < shape.keys; ++j) {
      double bias = x.bias.empty() ? 0 : x.bias[biasRow + j];
      if ((shape.causal && j > i) || std::exp(bias) == 0 ||
          (shape.window && std::abs(i - j) >= shape.window) ||
          (shape.packed &&
           x.documents[firstKey + i] != x.documents[firstKey + j]) ||
          (shape.masked && x.keyMask[firstKey + j] == 0))
        continue;
      int64_t index = (firstKey + j) * shape.heads + head;
      bool kept = program::keepsElement(
          x.rowKeys[row], j, program::dropoutThreshold(shape.dropout));
      seen.push_back(
          {index, biasRow + j,
           std::exp(shape.scale * dot(x.query, row, x.key, index) + bias),
           kept / (1.0 - shape.dropout)});
    }
    return seen;
  }

  void addRow(int64_t row) {
    std::vector<SeenKey> seen = keysSeenBy(row);
    double sum = 0;
    for (const SeenKey &key : seen)
      sum += key.weight;
    logSumExp[row] = seen.empty() ? 0 : std::log(sum);
    for (auto [index, biasIndex, weight, factor] : seen) {
      add(output, row, weight / sum * factor, x.value, index);
      add(valueGrad, index, weight / sum * factor, x.outputGrad, row);
    }
    double meanGrad =
        dot(x.outputGrad, row, x.storedOutput.empty() ? output : x.storedOutput,
            row);
    for (auto [index, biasIndex, weight, factor] : seen) {
      double grad =
          weight / sum *
          (factor * dot(x.outputGrad, row, x.value, index) - meanGrad);
      add(queryGrad, row, shape.scale * grad, x.key, index);
      add(keyGrad, index, shape.scale * grad, x.query, row);
      if (!biasGrad.empty())
        biasGrad[biasIndex] += grad;
    }
  }

  program::AttentionShape shape;
  AttentionInputs x;
};

} // namespace oslo::runtime

#endif // OSLO_TEST_UNIT_DEFINITIONS_H
