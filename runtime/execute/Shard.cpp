//===- Shard.cpp - Where a shard lies in its tensor -----------------------===//

#include "runtime/execute/Shard.h"

#include <algorithm>

namespace oslo::runtime {

Shard::Shard(const program::Mesh &mesh, const program::Sharding &sharding,
             const program::Coordinates &coordinates)
    : Shard(sharding.shape, sharding.localShape,
            program::shardOffsets(mesh, sharding, coordinates)) {}

Shard::Shard(const std::vector<int64_t> &whole,
             const std::vector<int64_t> &extents,
             const std::vector<int64_t> &starts) {
  for (size_t dim = 0; dim < starts.size(); ++dim) {
    int64_t size = whole[dim];
    if (starts[dim] == 0 && extents[dim] == size) {
      shape.back() *= size;
      localShape.back() *= size;
      offsets.back() *= size;
    } else {
      shape.push_back(size);
      localShape.push_back(extents[dim]);
      offsets.push_back(starts[dim]);
    }
  }
}

std::optional<int64_t> Shard::globalIndex(int64_t local) const {
  int64_t global = 0, stride = 1;
  for (size_t dim = shape.size(); dim-- > 0;) {
    int64_t position = offsets[dim] + local % localShape[dim];
    if (position >= shape[dim])
      return std::nullopt;
    global += position * stride;
    stride *= shape[dim];
    local /= localShape[dim];
  }
  return global;
}

void Shard::forEachRun(int64_t begin, int64_t end,
                       const std::function<void(Run)> &visit) const {
  int64_t rowLength = localShape.back();
  int64_t validLength = std::min(rowLength, shape.back() - offsets.back());
  for (int64_t local = begin; local < end;) {
    int64_t rowStart = local - local % rowLength;
    if (std::optional<int64_t> global = globalIndex(local))
      visit({local, *global, std::min(end, rowStart + validLength) - local});
    local = rowStart + rowLength;
  }
}

StoredPart::StoredPart(const program::Program &program,
                       const program::ParameterSlot &slot,
                       const program::Coordinates &coordinates)
    : shard(program.mesh, program.parameters.at(slot.parameter).sharding,
            coordinates),
      end(shard.size()) {
  const program::Parameter &parameter = program.parameters[slot.parameter];
  if (program::indexOver(parameter.heldAlong, program.mesh, coordinates) !=
      parameter.holder) {
    end = 0;
    return;
  }
  if (slot.held == 0)
    return;
  origin =
      slot.first -
      program::indexOver(slot.spread, program.mesh, coordinates) * slot.held;
  begin = std::clamp<int64_t>(-origin, 0, shard.size());
  end = std::clamp<int64_t>(slot.held - origin, begin, shard.size());
}

} // namespace oslo::runtime
