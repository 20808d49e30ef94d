//===- Save.cpp - Merging shards into files -------------------------------===//

#include "runtime/train/Save.h"

#include "runtime/support/File.h"
#include "runtime/support/Text.h"
#include "runtime/train/Narrow.h"
#include "runtime/train/Shard.h"

#include <algorithm>
#include <cmath>
#include <fcntl.h>
#include <fnmatch.h>
#include <iomanip>

namespace oslo::runtime {
namespace {

namespace fs = std::filesystem;
using namespace program;

const ParameterSlot *findSlot(const Stage &stage, uint32_t parameter) {
  auto slot =
      std::ranges::find(stage.parameters, parameter, &ParameterSlot::parameter);
  return slot == stage.parameters.end() ? nullptr : &*slot;
}

NamedShape describe(const Program &program, const SavedTensor &tensor) {
  if (tensor.original)
    return {tensor.name, tensor.original->shape, tensor.original->type,
            tensor.original->isComplex};
  const Parameter &parameter = program.parameters[tensor.parameter];
  return {tensor.name, parameter.storedShape,
          parameter.isInteger ? StoredType::I64 : StoredType::F32,
          parameter.isComplex};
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
  DType type =
      slot->master == slot->compute ? parameter.computeType : DType::F32;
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

void writeOriginal(const StoredTensor &tensor, File &file,
                   uint64_t fileOffset) {
  constexpr uint64_t kPieceBytes = kStagingElements * sizeof(float);
  std::string_view bytes = tensor.file->bytes().substr(
      tensor.offset, storedBytes(tensor.type, tensor.shape).value());
  for (uint64_t done = 0; done < bytes.size(); done += kPieceBytes) {
    file.writeAt(fileOffset + done, bytes.substr(done, kPieceBytes));
    tensor.file->dropPages();
  }
}

/// Hidden, and the same in every run, so that the next run reuses what an
/// interrupted one left.
fs::path partialPath(const fs::path &path) {
  return path.parent_path() / ("." + path.filename().string() + ".partial");
}

/// Returns once all ranks have written `partialPath(path)`.
void writePartial(const Rank &rank, std::span<const SavedTensor> tensors,
                  const Metadata &metadata, const fs::path &path) {
  std::vector<NamedShape> shapes;
  for (const SavedTensor &tensor : tensors)
    shapes.push_back(describe(rank.program, tensor));
  SafetensorsLayout layout = layOutSafetensors(shapes, metadata);
  if (rank.isLeader())
    File(partialPath(path), O_WRONLY | O_CREAT | O_TRUNC)
        .writeAt(0, layout.header);
  rank.communicator.barrier();
  File file(partialPath(path), O_WRONLY);
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (const std::optional<StoredTensor> &original = tensors[i].original;
        !original)
      writeShard(rank, tensors[i], file, layout.offsets[i]);
    else if (int(i) % numRanks(rank.program.mesh) == rank.index)
      writeOriginal(*original, file, layout.offsets[i]);
  }
  file.sync();
  rank.communicator.barrier();
}

struct WeightsFile {
  std::string name = kWeightsFile;
  std::vector<SavedTensor> tensors;
  uint64_t bytes = 0;
};

std::vector<WeightsFile> splitIntoFiles(const Program &program,
                                        std::span<const SavedTensor> weights,
                                        uint64_t maxFileBytes) {
  std::vector<WeightsFile> files(1);
  for (const SavedTensor &tensor : weights) {
    NamedShape stored = describe(program, tensor);
    uint64_t bytes = storedBytes(stored.type, stored.shape).value();
    if (files.back().bytes > 0 && files.back().bytes + bytes > maxFileBytes)
      files.emplace_back();
    files.back().tensors.push_back(tensor);
    files.back().bytes += bytes;
  }
  if (files.size() > 1)
    for (size_t i = 0; i < files.size(); ++i)
      files[i].name =
          concat(std::setfill('0'), "model-", std::setw(5), i + 1, "-of-",
                 std::setw(5), files.size(), ".safetensors");
  return files;
}

void writeIndex(const std::vector<WeightsFile> &files, const fs::path &folder) {
  std::map<std::string, std::string> fileByTensor;
  uint64_t totalBytes = 0;
  for (const WeightsFile &file : files) {
    totalBytes += file.bytes;
    for (const SavedTensor &tensor : file.tensors)
      fileByTensor[tensor.name] = file.name;
  }
  writeFileAtomically(folder / kWeightsIndexFile,
                      formatWeightsIndex(fileByTensor, totalBytes));
}

/// The index goes first, so that it never names a shard of another run.
void removeShardedWeights(const fs::path &folder) {
  fs::remove(folder / kWeightsIndexFile);
  for (const fs::directory_entry &entry : fs::directory_iterator(folder))
    if (::fnmatch("model-[0-9]*-of-[0-9]*.safetensors",
                  entry.path().filename().c_str(), 0) == 0)
      fs::remove(entry);
}

} // namespace

const ParameterSlot *firstSlot(const Program &program, uint32_t parameter) {
  for (const Stage &stage : program.stages)
    if (const ParameterSlot *slot = findSlot(stage, parameter))
      return slot;
  return nullptr;
}

const ParameterSlot *ownedSlot(const Rank &rank, uint32_t parameter) {
  const ParameterSlot *slot = findSlot(rank.stage(), parameter);
  if (!slot || slot != firstSlot(rank.program, parameter))
    return nullptr;
  AxisSet distinct = bitOf(Axis::Pipeline) | slot->spread |
                     rank.program.parameters[parameter].heldAlong;
  for (AxisSet axes : rank.program.parameters[parameter].sharding.splits)
    distinct |= axes;
  bool isFirst =
      indexOver(~distinct, rank.program.mesh, rank.coordinates()) == 0;
  return isFirst ? slot : nullptr;
}

void saveTensors(const Rank &rank, std::span<const SavedTensor> tensors,
                 const Metadata &metadata, const fs::path &path) {
  writePartial(rank, tensors, metadata, path);
  if (rank.isLeader())
    renameFile(partialPath(path), path);
}

void saveModel(const Rank &rank, std::span<const SavedTensor> weights,
               const fs::path &folder, uint64_t maxFileBytes) {
  std::vector<WeightsFile> files =
      splitIntoFiles(rank.program, weights, maxFileBytes);
  for (const WeightsFile &file : files)
    writePartial(rank, file.tensors, {{"format", "pt"}}, folder / file.name);
  if (!rank.isLeader())
    return;
  removeShardedWeights(folder);
  for (const WeightsFile &file : files)
    renameFile(partialPath(folder / file.name), folder / file.name);
  if (files.size() > 1) {
    writeIndex(files, folder);
    fs::remove(folder / kWeightsFile);
  }
}

void removeModel(const fs::path &folder) {
  removeShardedWeights(folder);
  fs::remove(folder / kWeightsFile);
}

void saveFiles(const Rank &rank, const fs::path &folder) {
  if (rank.isLeader())
    for (const auto &[name, contents] : rank.program.files)
      writeFileAtomically(folder / name, contents);
}

} // namespace oslo::runtime
