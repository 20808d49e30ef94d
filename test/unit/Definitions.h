//===- Definitions.h - Library calls as plain loops -------------*- C++ -*-===//
//
// What the products and the attention of both back ends are compared with.
//
//===----------------------------------------------------------------------===//

#ifndef OSLO_TEST_UNIT_DEFINITIONS_H
#define OSLO_TEST_UNIT_DEFINITIONS_H

#include "runtime/program/Program.h"
#include "runtime/program/Random.h"

#include <cmath>
#include <numeric>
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

struct AttentionInputs {
  Values query, key, value, outputGrad;
  const int32_t *keyMask = nullptr;
  const uint32_t *rowKeys = nullptr;
  /// The rounded output for the backward pass to read; if empty, the exact one.
  Values storedOutput = {};
};

/// Both passes, row by row.
class AttentionReference {
public:
  AttentionReference(const program::AttentionShape &shape,
                     AttentionInputs inputs)
      : output(inputs.query.size()),
        logSumExp(inputs.query.size() / shape.depth),
        queryGrad(inputs.query.size()), keyGrad(inputs.key.size()),
        valueGrad(inputs.key.size()), shape(shape), x(std::move(inputs)) {
    for (int64_t row = 0; row < std::ssize(logSumExp); ++row)
      addRow(row);
  }

  Values output, logSumExp, queryGrad, keyGrad, valueGrad;

private:
  struct SeenKey {
    int64_t index;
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
    std::vector<SeenKey> seen;
    for (int64_t j = 0; j < shape.keys; ++j) {
      if ((shape.causal && j > token % shape.queries) ||
          (shape.masked && x.keyMask[firstKey + j] == 0))
        continue;
      int64_t index = (firstKey + j) * shape.heads + head;
      bool kept = program::keepsElement(
          x.rowKeys[row], j, program::dropoutThreshold(shape.dropout));
      seen.push_back({index,
                      std::exp(shape.scale * dot(x.query, row, x.key, index)),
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
    for (auto [index, weight, factor] : seen) {
      add(output, row, weight / sum * factor, x.value, index);
      add(valueGrad, index, weight / sum * factor, x.outputGrad, row);
    }
    double meanGrad =
        dot(x.outputGrad, row, x.storedOutput.empty() ? output : x.storedOutput,
            row);
    for (auto [index, weight, factor] : seen) {
      double grad =
          shape.scale * weight / sum *
          (factor * dot(x.outputGrad, row, x.value, index) - meanGrad);
      add(queryGrad, row, grad, x.key, index);
      add(keyGrad, index, grad, x.query, row);
    }
  }

  program::AttentionShape shape;
  AttentionInputs x;
};

} // namespace oslo::runtime

#endif // OSLO_TEST_UNIT_DEFINITIONS_H
