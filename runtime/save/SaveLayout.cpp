//===- SaveLayout.cpp - Which rank writes what of a checkpoint ------------===//

#include "runtime/save/SaveLayout.h"

#include "runtime/execute/Shard.h"

#include <algorithm>
#include <iomanip>

namespace oslo::runtime {
namespace {

using namespace program;

/// Smaller shares would only lengthen the manifest.
constexpr int64_t kLeastShare = int64_t{1} << 18;

/// One rank's piece of the weights or of one state of a parameter.
struct Share {
  uint32_t parameter;
  /// Null for the weights.
  const StateSlot *state;
  DType type;
  /// As in a `Piece`.
  int64_t begin, end;
  Extent extent;
};

/// Nothing if the rank's tile is all padding.
std::optional<int64_t> findTile(const Mesh &mesh, const Sharding &sharding,
                                const Coordinates &coordinates) {
  std::vector<int64_t> offsets = shardOffsets(mesh, sharding, coordinates);
  int64_t tile = 0;
  for (size_t dim = 0; dim < offsets.size(); ++dim) {
    int64_t size = sharding.shape[dim], local = sharding.localShape[dim];
    if (offsets[dim] >= size)
      return std::nullopt;
    tile = tile * ((size + local - 1) / local) + offsets[dim] / local;
  }
  return tile;
}

/// The elements of `part` that this rank writes for all that hold the same.
std::pair<int64_t, int64_t> chooseElements(const Program &program,
                                           const ParameterSlot &slot,
                                           const StoredPart &part,
                                           Coordinates coordinates) {
  AxisSet copies = copyingAxes(program, slot);
  int64_t copy = indexOver(copies, program.mesh, coordinates);
  for (unsigned axis = 0; axis < kNumAxes; ++axis)
    coordinates[axis] = program.mesh[axis] - 1;
  int64_t numCopies = indexOver(copies, program.mesh, coordinates) + 1;
  int64_t size = part.end - part.begin;
  int64_t shares = std::clamp<int64_t>(size / kLeastShare, 1, numCopies);
  // Small tensors go to each copy in turn.
  int64_t share = std::min(shares, (copy + slot.parameter) % numCopies);
  return {part.begin + size * share / shares,
          part.begin + size * std::min(shares, share + 1) / shares};
}

class Sharer {
public:
  Sharer(const Program &program, const StartingState &start)
      : program(program) {
    for (uint32_t index = 0; index < program.parameters.size(); ++index)
      if (!start.parameters[index].names.empty() && !isConstant(program, index))
        written.push_back(firstSlot(program, index));
    std::ranges::sort(written);
  }

  void forEachShare(int rank, const std::function<void(Share)> &visit) const {
    for (const ParameterSlot &slot : stageAt(program, rank).parameters)
      if (std::ranges::binary_search(written, &slot))
        visitSlot(slot, coordinatesOf(program.mesh, rank), visit);
  }

private:
  void visitSlot(const ParameterSlot &slot, const Coordinates &coordinates,
                 const std::function<void(Share)> &visit) const {
    const Parameter &parameter = program.parameters[slot.parameter];
    StoredPart part(program, slot, coordinates);
    auto tile = findTile(program.mesh, parameter.sharding, coordinates);
    auto [begin, end] = chooseElements(program, slot, part, coordinates);
    auto visitElements = [&](const StateSlot *state, Ref ref, DType type) {
      if (!tile || begin == end)
        return;
      int64_t origin = *tile * part.shard.size();
      uint64_t width = byteWidth(type);
      visit({slot.parameter, state, type, origin + begin, origin + end,
             Extent{ref, part.position(begin) * width, (end - begin) * width}});
    };
    visitElements(nullptr, slot.master, masterType(parameter, slot));
    for (const StateSlot &state : statesOf(program, slot))
      if (!state.isScalar)
        visitElements(&state, state.ref, DType::F32);
      else if (indexOver(~bitOf(Axis::Pipeline), program.mesh, coordinates) ==
               0)
        visit({slot.parameter, &state, DType::F32, 0, 1,
               Extent{state.ref, 0, sizeof(float)}});
  }

  const Program &program;
  std::vector<const ParameterSlot *> written;
};

TensorRecord describe(const Program &program, const StartingState &start,
                      uint32_t index, const StateSlot *state, DType type) {
  const Parameter &parameter = program.parameters[index];
  TensorRecord record;
  record.parameter = parameter.name;
  record.type = type == DType::BF16  ? StoredType::BF16
                : type == DType::F16 ? StoredType::F16
                                     : StoredType::F32;
  record.isAdapter = isOfAdapter(program, parameter);
  if (state)
    record.state = state->name;
  else
    record.names = start.parameters[index].names;
  if (state && state->isScalar)
    return record;
  record.shape = parameter.storedShape;
  record.view = parameter.sharding.shape;
  record.tile = parameter.sharding.localShape;
  record.isComplex = parameter.isComplex;
  record.isCount = parameter.isInteger;
  return record;
}

} // namespace

std::string nameOfPart(std::string_view kind, int index) {
  return concat(kind, "-", std::setfill('0'), std::setw(5), index, ".bin");
}

std::vector<Extent> listExtents(const Program &program,
                                const StartingState &start, int index) {
  std::vector<Extent> extents;
  Sharer(program, start).forEachShare(index, [&](const Share &share) {
    extents.push_back(share.extent);
  });
  return extents;
}

Section layOutChanging(const Program &program, const StartingState &start) {
  Section section;
  std::map<std::pair<uint32_t, std::string>, size_t> places;
  auto recordOf = [&](uint32_t parameter, const StateSlot *state,
                      DType type) -> TensorRecord & {
    auto [place, isNew] = places.try_emplace(
        {parameter, state ? state->name : ""}, section.tensors.size());
    if (isNew)
      section.tensors.push_back(
          describe(program, start, parameter, state, type));
    return section.tensors[place->second];
  };
  Sharer sharer(program, start);
  for (int rank = 0; rank < numRanks(program.mesh); ++rank) {
    Part &part = section.parts.emplace_back(Part{nameOfPart("rank", rank)});
    sharer.forEachShare(rank, [&](const Share &share) {
      recordOf(share.parameter, share.state, share.type)
          .pieces.push_back({share.begin, share.end, size_t(rank), part.bytes});
      part.bytes += share.extent.bytes;
    });
  }
  for (TensorRecord &record : section.tensors)
    std::ranges::sort(record.pieces, {}, &Piece::begin);
  return section;
}

Section layOutFrozen(const Program &program, const StartingState &start,
                     std::vector<WholeTensor> &sources) {
  Section section;
  auto add = [&](std::vector<std::string> names, const WholeTensor &tensor) {
    if (int count = std::ssize(section.parts); count < numRanks(program.mesh))
      section.parts.push_back({nameOfPart("frozen", count)});
    auto part = std::ranges::min_element(section.parts, {}, &Part::bytes);
    TensorRecord &record = section.tensors.emplace_back();
    record.names = std::move(names);
    record.type = tensor.type;
    record.shape = record.view = record.tile = tensor.shape;
    record.isComplex = tensor.isComplex;
    record.pieces = {
        {0, tensor.size(), size_t(part - section.parts.begin()), part->bytes}};
    part->bytes += tensor.size() * tensor.elementBytes();
    sources.push_back(tensor);
  };
  for (const ParameterSource &source : start.parameters)
    if (source.weights)
      add(source.names, *source.weights);
  for (const auto &[name, tensor] : start.carried)
    add({name}, tensor);
  return section;
}

} // namespace oslo::runtime
