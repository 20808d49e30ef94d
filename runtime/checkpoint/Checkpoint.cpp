//===- Checkpoint.cpp - Reading a checkpoint ------------------------------===//

#include "runtime/checkpoint/Checkpoint.h"

#include "runtime/support/Checksum.h"
#include "runtime/support/File.h"

#include <algorithm>

namespace oslo::runtime {
namespace {

namespace fs = std::filesystem;

/// Finds the elements of a whole tensor among its pieces.
class Gatherer {
public:
  Gatherer(const TensorRecord &record, std::shared_ptr<PartReader> reader)
      : pieces(record.pieces), reader(std::move(reader)),
        width(storedBytes(record.type, {}).value()) {
    // Merging what is not cut makes the runs long.
    for (size_t dim = 0; dim < record.view.size(); ++dim) {
      if (record.view[dim] != record.tile.at(dim)) {
        view.push_back(1);
        tile.push_back(1);
      }
      view.back() *= record.view[dim];
      tile.back() *= record.tile[dim];
    }
  }

  void operator()(int64_t first, int64_t count, char *bytes) const {
    while (count > 0) {
      int64_t position = positionOf(first), column = first % view.back();
      auto piece = std::ranges::upper_bound(pieces, position, {}, &Piece::end);
      if (piece == pieces.end() || piece->begin > position)
        throw Damage("the checkpoint's manifest leaves out part of a tensor");
      int64_t length =
          std::min({count, piece->end - position, view.back() - column,
                    tile.back() - column % tile.back()});
      reader->read(piece->part,
                   piece->offset + (position - piece->begin) * width,
                   {bytes, length * width});
      first += length;
      count -= length;
      bytes += length * width;
    }
  }

private:
  int64_t positionOf(int64_t index) const {
    int64_t tileIndex = 0, tiles = 1, within = 0, tileSize = 1;
    for (size_t dim = view.size(); dim-- > 0;) {
      int64_t coordinate = index % view[dim];
      index /= view[dim];
      tileIndex += coordinate / tile[dim] * tiles;
      tiles *= (view[dim] + tile[dim] - 1) / tile[dim];
      within += coordinate % tile[dim] * tileSize;
      tileSize *= tile[dim];
    }
    return tileIndex * tileSize + within;
  }

  std::vector<int64_t> view{1}, tile{1};
  std::vector<Piece> pieces;
  std::shared_ptr<PartReader> reader;
  uint64_t width;
};

WholeTensor openTensor(const TensorRecord &record,
                       std::shared_ptr<PartReader> reader) {
  WholeTensor tensor{record.type, record.shape, record.isComplex,
                     Gatherer(record, std::move(reader))};
  if (!record.isCount)
    return tensor;
  return computeTensor(StoredType::I64, record.shape, /*isComplex=*/false,
                       std::bind_front(&WholeTensor::read, tensor));
}

} // namespace

Checkpoint::Checkpoint(const fs::path &folder, const Hold &hold)
    : folder(folder), manifest(readManifest(folder)) {
  for (const Section *section : {&manifest.changing, &manifest.frozen}) {
    auto reader = std::make_shared<PartReader>(folder, section->parts, hold);
    for (const TensorRecord &record : section->tensors) {
      WholeTensor tensor = openTensor(record, reader);
      for (const std::string &name : record.names)
        (record.isAdapter ? adapter : model)[name] = tensor;
      if (!record.state.empty())
        states[record.state][record.parameter] = tensor;
    }
  }
}

void Checkpoint::checkParts() const {
  for (const Section *section : {&manifest.changing, &manifest.frozen})
    for (const Part &part : section->parts)
      checkSize(folder / part.name, part.fileBytes());
}

std::string Checkpoint::readFile(const std::string &name) const {
  const Manifest::SmallFile &file = manifest.files.at(name);
  checkSize(folder / name, file.bytes);
  std::string contents(MappedFile(folder / name).bytes());
  if (checksum(contents) != file.checksum)
    throw Damage(
        concat(folder / name, " is damaged: it does not match its checksum"));
  return contents;
}

bool isCheckpoint(const fs::path &path) {
  // Other programs write a manifest.json too, and ours may have been lost.
  return !holdsModel(path) && !pathExists(path / kAdapterFile) &&
         (pathExists(path / kManifestFile) ||
          pathExists(path / "rank-00000.bin"));
}

} // namespace oslo::runtime
