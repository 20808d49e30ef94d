//===- Manifest.h - The index of a checkpoint -------------------*- C++ -*-===//

#ifndef OSLO_RUNTIME_CHECKPOINT_MANIFEST_H
#define OSLO_RUNTIME_CHECKPOINT_MANIFEST_H

#include "runtime/checkpoint/Entries.h"
#include "runtime/checkpoint/Part.h"
#include "runtime/data/Safetensors.h"

namespace oslo::runtime {

inline constexpr const char *kManifestFile = "manifest.json";

/// The elements from `begin` to `end` of a tensor's tiles lie at `offset`.
struct Piece {
  int64_t begin, end;
  size_t part;
  uint64_t offset;
};

/// The tensor, reshaped to `view`, is cut into tiles of the shape `tile`, which
/// are padded at its edges. Pieces count through all elements of the first
/// tile, then of the next, in row-major order.
struct TensorRecord {
  /// What files call it: more than one name if it is tied, and none for state.
  std::vector<std::string> names;
  /// The program's name for the parameter, if it belongs to one.
  std::string parameter;
  /// Which of the optimizer's values it holds. Empty for the weights.
  std::string state;
  StoredType type = StoredType::F32;
  std::vector<int64_t> shape, view, tile;
  bool isComplex = false;
  /// Whether it is stored as a float, but other files hold it as i64.
  bool isCount = false;
  bool isAdapter = false;
  std::vector<Piece> pieces; ///< In order.
};

/// Tensors, and the files that hold them.
struct Section {
  std::vector<Part> parts;
  std::vector<TensorRecord> tensors;
};

struct Manifest {
  struct SmallFile {
    uint64_t bytes;
    uint32_t checksum;
  };

  int64_t step = 0;
  /// The step of the best checkpoint so far, or 0.
  int64_t bestStep = 0;
  /// What a run must share with this one to resume it, such as the seed.
  Metadata identity;
  Entries entries;
  /// A run's checkpoints share the files of what no step changes.
  Section changing, frozen;
  /// The configuration and the tokenizer.
  std::map<std::string, SmallFile> files;
};

std::string formatManifest(const Manifest &manifest);

/// Throws `Damage`, or another `Error` if it is of another version.
Manifest readManifest(const std::filesystem::path &folder);

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_CHECKPOINT_MANIFEST_H
