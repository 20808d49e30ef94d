//===- AttentionReference.cpp - Attention as plain loops ------------------===//
//
// The backward pass takes the output and the log-sum-exp as it finds them, so
// one row of a gradient costs one sweep over the sequence.
//
//===----------------------------------------------------------------------===//

#include "runtime/program/Attention.h"
#include "runtime/program/Random.h"
#include "runtime/selftest/References.h"

#include <algorithm>
#include <cmath>

namespace oslo::runtime::selftest {
namespace {

using namespace program;

/// A query's row, and the row of a key that it sees.
struct Pair {
  int64_t query, key;
};

class AttentionReference {
public:
  AttentionReference(Trial &trial, const AttentionShape &shape, RingBlock block)
      : trial(trial), shape(shape), block(block) {
    if (shape.packed)
      packDocuments();
  }

  void check(const std::function<void(std::span<void *const>)> &run) {
    if (!shape.backward) {
      run(buffers);
      return checkForward();
    }
    const Operand &outputGrad = add(query.type), &queryGrad = add(query.type);
    const Operand &keyGrad = add(key.type), &valueGrad = add(key.type);
    add(logSumExp.type);
    const Operand *biasGrad =
        shape.biasGrad
            ? &add({DType::F32, bias.type.elements / shape.ringRanks})
            : nullptr;
    run(buffers);

    auto weight = [&](Pair pair) {
      // Under a bias the kernels allow no weight above 1, which only a random
      // log-sum-exp like this one would give.
      double weight = std::exp(score(pair) - logSumExp[pair.query]);
      return hasBias(shape) ? std::min(weight, 1.0) : weight;
    };
    auto scoreGrad = [&](Pair pair) {
      return weight(pair) *
             (dropoutFactor(pair) * dot(outputGrad, value, pair) -
              dot(outputGrad, output, {pair.query, pair.query}));
    };
    auto productGrad = [&](Pair pair) { return shape.scale * scoreGrad(pair); };
    compare("the query's gradient", queryGrad, [&](int64_t row) {
      return sum(keysOf(row), productGrad, key, &Pair::key);
    });
    compare("the key's gradient", keyGrad, [&](int64_t row) {
      return sum(queriesOf(row), productGrad, query, &Pair::query);
    });
    compare("the value's gradient", valueGrad, [&](int64_t row) {
      auto kept = [&](Pair pair) { return weight(pair) * dropoutFactor(pair); };
      return sum(queriesOf(row), kept, outputGrad, &Pair::query);
    });
    if (biasGrad)
      checkBiasGrad(*biasGrad, scoreGrad);
  }

private:
  using Row = std::vector<double>;

  const Operand &add(TensorType type, bool isUsed = true) {
    const Operand &operand = isUsed ? trial.add(type) : query;
    buffers.push_back(operand.onDevice);
    return operand;
  }

  /// Runs of a few lengths, so that some tiles are hidden wholly.
  void packDocuments() {
    auto *ids = reinterpret_cast<int32_t *>(documents.data());
    uint32_t meanLength = shape.keys / 5 + 2;
    int32_t id = 0;
    for (int64_t token = 0; token < documents.type.elements; ++token)
      ids[token] = id +=
          mixBits(static_cast<uint32_t>(token)) % meanLength == 0;
    // In a ring, documents go on across ranks.
    for (int64_t token = 0;
         shape.ringRanks > 1 && token < documents.type.elements; ++token)
      ids[token] %= 3;
    trial.device.upload(documents.onDevice, ids, documents.bytes());
  }

  void checkBiasGrad(const Operand &biasGrad,
                     const std::function<double(Pair)> &scoreGrad) {
    auto expect = [&](int64_t element) {
      int64_t j = element % shape.keys;
      double total = 0;
      for (int64_t sample = 0; sample < shape.batch; ++sample)
        for (int64_t head = 0; head < shape.heads; ++head)
          for (Pair pair :
               queriesOf((sample * shape.keys + j) * shape.heads + head))
            total += biasRow(pair) + j == element ? scoreGrad(pair) : 0;
      return Expected{element, {total}};
    };
    trial.compare("the bias's gradient", biasGrad,
                  sample(biasGrad.type.elements, expect),
                  toleranceOf(shape.type));
  }

  void checkForward() {
    auto getLogSum = [&](int64_t row) {
      double total = 0;
      for (Pair pair : keysOf(row))
        total += std::exp(score(pair));
      return total == 0 && shape.ringRanks == 1 ? 0 : std::log(total);
    };
    compare("the output", output, [&](int64_t row) {
      auto weight = [&, logSum = getLogSum(row)](Pair pair) {
        return std::exp(score(pair) - logSum) * dropoutFactor(pair);
      };
      return sum(keysOf(row), weight, value, &Pair::key);
    });
    auto expect = [&](int64_t row) { return Expected{row, {getLogSum(row)}}; };
    trial.compare("the log-sum-exp", logSumExp, sample(queryRows, expect),
                  toleranceOf(shape.type));
  }

  void compare(const std::string &name, const Operand &result,
               const std::function<Row(int64_t)> &getRow) {
    auto expect = [&](int64_t row) {
      Row values = getRow(row);
      return Expected{row * shape.depth, {values.begin(), values.end()}};
    };
    trial.compare(name, result,
                  sample(result.type.elements / shape.depth, expect),
                  toleranceOf(shape.type));
  }

  /// Of the rows of `vectors` on one `side` of the pairs.
  Row sum(const std::vector<Pair> &pairs,
          const std::function<double(Pair)> &getFactor, const Operand &vectors,
          int64_t Pair::*side) const {
    Row total(shape.depth);
    for (Pair pair : pairs) {
      double factor = getFactor(pair);
      for (int64_t d = 0; d < shape.depth; ++d)
        total[d] += factor * vectors[pair.*side * shape.depth + d];
    }
    return total;
  }

  double dot(const Operand &left, const Operand &right, Pair rows) const {
    double total = 0;
    for (int64_t d = 0; d < shape.depth; ++d)
      total += left[rows.query * shape.depth + d] *
               right[rows.key * shape.depth + d];
    return total;
  }

  int64_t biasRow(Pair pair) const {
    int64_t token = pair.query / shape.group / shape.heads;
    return findBiasRow(shape, token / shape.queries, pair.key % shape.heads,
                       pair.query % shape.group, token % shape.queries);
  }

  int64_t biasIndex(Pair pair) const {
    return biasRow(pair) * shape.ringRanks + block.keyRank() * shape.keys +
           pair.key / shape.heads % shape.keys;
  }

  /// Of a token among the `count` of `rank`, with the padding of stripes.
  int64_t place(int64_t token, int64_t count, int64_t rank) const {
    return shape.stripedShard != 0 ? token * shape.ringRanks + rank
                                   : rank * count + token;
  }

  double score(Pair pair) const {
    return shape.scale * dot(query, key, pair) +
           (hasBias(shape) ? bias[biasIndex(pair)] : 0);
  }

  double dropoutFactor(Pair pair) const {
    if (shape.dropout == 0)
      return 1;
    int64_t j =
        place(pair.key / shape.heads % shape.keys, shape.keys, block.keyRank());
    if (shape.stripedShard != 0)
      j = j / shape.keys * shape.stripedShard + j % shape.keys;
    return keepsElement(static_cast<uint32_t>(rowKeys[pair.query]), j,
                        dropoutThreshold(shape.dropout)) /
           (1.0 - shape.dropout);
  }

  bool sees(int64_t sample, int64_t i, int64_t j) const {
    int64_t first = sample * countAllKeys(shape);
    int64_t own = first + block.rank * shape.keys + i;
    int64_t other = first + block.keyRank() * shape.keys + j;
    int64_t back = place(i, shape.queries, block.rank) -
                   place(j, shape.keys, block.keyRank());
    return (!shape.causal || back >= 0) &&
           (shape.window == 0 || std::abs(back) < shape.window) &&
           (!shape.masked || keyMask[other] != 0) &&
           (!shape.packed || documents[own] == documents[other]);
  }

  std::vector<Pair> keysOf(int64_t row) const {
    int64_t head = row / shape.group % shape.heads;
    int64_t token = row / shape.group / shape.heads;
    int64_t sample = token / shape.queries;
    std::vector<Pair> pairs;
    for (int64_t j = 0; j < shape.keys; ++j)
      if (sees(sample, token % shape.queries, j))
        pairs.push_back({row, (sample * shape.keys + j) * shape.heads + head});
    return pairs;
  }

  std::vector<Pair> queriesOf(int64_t row) const {
    int64_t head = row % shape.heads, token = row / shape.heads;
    int64_t sample = token / shape.keys;
    std::vector<Pair> pairs;
    for (int64_t i = 0; i < shape.queries; ++i) {
      int64_t first =
          ((sample * shape.queries + i) * shape.heads + head) * shape.group;
      for (int64_t member = 0; member < shape.group; ++member)
        if (sees(sample, i, token % shape.keys))
          pairs.push_back({first + member, row});
    }
    return pairs;
  }

  Trial &trial;
  AttentionShape shape;
  RingBlock block;
  int64_t queryRows = shape.batch * shape.queries * shape.heads * shape.group;
  int64_t keyRows = shape.batch * shape.keys * shape.heads;
  std::vector<void *> buffers;
  // In the order of `AttentionBuffer`.
  const Operand &query = add({shape.type, queryRows * shape.depth});
  const Operand &key = add({shape.type, keyRows * shape.depth});
  const Operand &value = add(key.type);
  const Operand &keyMask =
      add({DType::I32, shape.batch * countAllKeys(shape)}, shape.masked);
  const Operand &documents =
      add({DType::I32, shape.batch * countAllKeys(shape)}, shape.packed);
  const Operand &bias =
      add({shape.biasType, countBiasElements(shape)}, hasBias(shape));
  const Operand &rowKeys = add({DType::I32, queryRows}, shape.dropout > 0);
  const Operand &output = add(query.type);
  const Operand &logSumExp = add({DType::F32, queryRows});
};

} // namespace

void checkAttention(Trial &trial, const AttentionShape &shape,
                    const Settings &settings,
                    const std::function<void(std::span<void *const>)> &run) {
  AttentionReference(trial, shape, findBlock(shape, settings)).check(run);
}

} // namespace oslo::runtime::selftest
