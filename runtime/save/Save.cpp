//===- Save.cpp - Merging shards into files -------------------------------===//

#include "runtime/save/Save.h"

#include "runtime/execute/Narrow.h"
#include "runtime/execute/Shard.h"
#include "runtime/execute/Together.h"

#include <algorithm>
#include <cmath>
#include <fcntl.h>

namespace oslo::runtime {
namespace {

namespace fs = std::filesystem;
using namespace program;

NamedShape describe(const Program &program, const SavedTensor &tensor) {
  if (tensor.original)
    return {tensor.name, tensor.original->shape, tensor.original->type,
            tensor.original->isComplex};
  const Parameter &parameter = program.parameters[tensor.parameter];
  return {tensor.name, parameter.storedShape,
          parameter.isInteger ? StoredType::I64 : StoredType::F32,
          parameter.isComplex};
}

std::vector<NamedShape> describe(const Program &program,
                                 std::span<const SavedTensor> tensors) {
  std::vector<NamedShape> shapes;
  for (const SavedTensor &tensor : tensors)
    shapes.push_back(describe(program, tensor));
  return shapes;
}

template <typename T>
void writeElements(File &file, uint64_t offset, int64_t first,
                   std::span<const T> values) {
  file.writeAt(
      offset + first * sizeof(T),
      {reinterpret_cast<const char *>(values.data()), values.size_bytes()});
}

void writeShard(const Rank &rank, const SavedTensor &tensor, File &file,
                uint64_t fileOffset) {
  const ParameterSlot *slot = ownedSlot(rank, tensor.parameter);
  if (!slot)
    return;
  const Parameter &parameter = rank.program.parameters[tensor.parameter];
  const std::byte *source = rank.address(
      tensor.moment ? slot->optimizerState.at(*tensor.moment) : slot->master);
  DType type = masterType(parameter, *slot);
  StoredPart part(rank.program, *slot, rank.coordinates());
  std::vector<std::byte> bytes;
  std::vector<float> values;
  for (int64_t begin = part.begin; begin < part.end;
       begin += kStagingElements) {
    int64_t end = std::min(part.end, begin + kStagingElements);
    values.resize(end - begin);
    bytes.resize(values.size() * byteWidth(type));
    rank.device.download(bytes.data(),
                         source + part.position(begin) * byteWidth(type),
                         bytes.size());
    loadFloats(bytes.data(), type, values);
    part.shard.forEachRun(begin, end, [&](Shard::Run run) {
      auto floats = std::span(values).subspan(run.local - begin, run.length);
      if (!parameter.isInteger)
        return writeElements<float>(file, fileOffset, run.global, floats);
      std::vector<int64_t> integers;
      for (float value : floats)
        integers.push_back(std::llround(value));
      writeElements<int64_t>(file, fileOffset, run.global, integers);
    });
  }
}

/// Returns once all ranks have written `partialPath(path)`.
void writePartial(const Rank &rank, std::span<const SavedTensor> tensors,
                  const fs::path &path) {
  SafetensorsLayout layout =
      layOutSafetensors(describe(rank.program, tensors), {{"format", "pt"}});
  runTogether(rank, [&] {
    if (!rank.isLeader())
      return;
    makeFolder(path.parent_path());
    File(partialPath(path), O_WRONLY | O_CREAT | O_TRUNC)
        .writeAt(0, layout.header);
  });
  runTogether(rank, [&] {
    File file(partialPath(path), O_WRONLY);
    for (size_t i = 0; i < tensors.size(); ++i) {
      if (const std::optional<WholeTensor> &original = tensors[i].original;
          !original)
        writeShard(rank, tensors[i], file, layout.offsets[i]);
      else if (int(i) % numRanks(rank.program.mesh) == rank.index)
        writeTensor(*original, file, layout.offsets[i]);
    }
    file.sync();
  });
}

/// Leaves nothing behind if it fails, as on a full disk.
void writePartials(const Rank &rank, std::span<const SavedTensor> tensors,
                   const fs::path &folder, std::span<const WeightsFile> files) {
  try {
    for (const WeightsFile &file : files)
      writePartial(rank, tensors.subspan(file.first, file.count),
                   folder / file.name);
  } catch (const Error &) {
    std::error_code ignored;
    for (const WeightsFile &file : files)
      fs::remove(partialPath(folder / file.name), ignored);
    throw;
  }
}

} // namespace

const ParameterSlot *ownedSlot(const Rank &rank, uint32_t parameter) {
  const std::vector<ParameterSlot> &slots = rank.stage().parameters;
  auto slot = std::ranges::find(slots, parameter, &ParameterSlot::parameter);
  if (slot == slots.end() || &*slot != firstSlot(rank.program, parameter))
    return nullptr;
  bool isFirst = indexOver(copyingAxes(rank.program, *slot), rank.program.mesh,
                           rank.coordinates()) == 0;
  return isFirst ? &*slot : nullptr;
}

void saveTensors(const Rank &rank, std::span<const SavedTensor> tensors,
                 const fs::path &path) {
  WeightsFile file{path.filename(), 0, tensors.size()};
  writePartials(rank, tensors, path.parent_path(), {&file, 1});
  if (rank.isLeader()) {
    renameFile(partialPath(path), path);
    syncPath(path.parent_path());
  }
}

void saveModel(const Rank &rank, std::span<const SavedTensor> weights,
               const fs::path &folder, uint64_t maxFileBytes) {
  std::vector<NamedShape> shapes = describe(rank.program, weights);
  std::vector<WeightsFile> files = splitIntoFiles(shapes, maxFileBytes);
  writePartials(rank, weights, folder, files);
  if (rank.isLeader())
    publishModel(folder, shapes, files);
}

} // namespace oslo::runtime
