//===- Attention.h - What follows from an attention's shape -----*- C++ -*-===//

#ifndef OSLO_RUNTIME_PROGRAM_ATTENTION_H
#define OSLO_RUNTIME_PROGRAM_ATTENTION_H

#include "runtime/program/Mesh.h"
#include "runtime/program/Ring.h"

#include <algorithm>

namespace oslo::program {

constexpr bool hasBias(const AttentionShape &shape) {
  return shape.biasShape.back() != 0;
}

constexpr int64_t countBiasElements(const AttentionShape &shape) {
  int64_t count = 1;
  for (int64_t extent : shape.biasShape)
    count *= extent;
  return count;
}

/// How many of the `AttentionBuffer`s it takes.
constexpr unsigned countBuffers(const AttentionShape &shape) {
  using enum AttentionBuffer;
  AttentionBuffer last = shape.biasGrad ? BiasGrad : Scratch;
  return static_cast<unsigned>(shape.backward ? last : LogSumExp) + 1;
}

/// Of all ranks of the ring.
constexpr int64_t countAllKeys(const AttentionShape &shape) {
  return shape.ringRanks * shape.keys;
}

constexpr bool windowHidesKeys(const AttentionShape &shape) {
  return shape.window > 0 && shape.window < countAllKeys(shape);
}

/// Tells the kernels of `hop` their place, from the coordinates in `settings`.
inline void enterHop(RingHop hop, const Mesh &mesh, Settings &settings) {
  if (hop.axes == 0)
    return;
  Coordinates coordinates{};
  std::copy_n(settings.begin(), kNumAxes, coordinates.begin());
  settings[static_cast<size_t>(Setting::RingRank)] =
      static_cast<uint32_t>(indexOver(hop.axes, mesh, coordinates));
  settings[static_cast<size_t>(Setting::RingDistance)] = hop.distance;
}

/// Without a ring, the block is the whole.
constexpr RingBlock findBlock(const AttentionShape &shape,
                              const Settings &settings) {
  auto get = [&](Setting setting) {
    return shape.ringRanks > 1
               ? static_cast<int32_t>(settings[static_cast<size_t>(setting)])
               : 0;
  };
  return {.ranks = static_cast<int32_t>(shape.ringRanks),
          .stripedShard = static_cast<int32_t>(shape.stripedShard),
          .queries = static_cast<int32_t>(shape.queries),
          .keys = static_cast<int32_t>(shape.keys),
          .rank = get(Setting::RingRank),
          .distance = get(Setting::RingDistance)};
}

/// Where a query's row starts in the bias's gradient. The rows of the bias are
/// `ringRanks` times as long.
constexpr int64_t findBiasRow(const AttentionShape &shape, int64_t sample,
                              int64_t head, int64_t member, int64_t query) {
  int64_t row = 0, dim = 0;
  for (int64_t position : {sample, head, member, query}) {
    int64_t extent = shape.biasShape[dim++];
    row = row * extent + (extent > 1 ? position : 0);
  }
  return row * shape.keys;
}

} // namespace oslo::program

#endif // OSLO_RUNTIME_PROGRAM_ATTENTION_H
