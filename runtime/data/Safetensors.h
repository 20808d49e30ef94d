//===- Safetensors.h - Reading and laying out safetensors -------*- C++ -*-===//
//
// Failures throw an `Error` that names the file.
//
//===----------------------------------------------------------------------===//

#ifndef OSLO_RUNTIME_DATA_SAFETENSORS_H
#define OSLO_RUNTIME_DATA_SAFETENSORS_H

#include "runtime/data/StoredTensor.h"

#include <filesystem>

namespace oslo::runtime {

using Metadata = std::map<std::string, std::string>;

struct Safetensors {
  TensorMap tensors;
  Metadata metadata;
};

inline constexpr const char *kWeightsFile = "model.safetensors";
inline constexpr const char *kWeightsIndexFile = "model.safetensors.index.json";
/// As PEFT names them.
inline constexpr const char *kAdapterFile = "adapter_model.safetensors";
inline constexpr const char *kAdapterConfigFile = "adapter_config.json";

/// Maps one file, and checks that its tensors exactly tile its data.
Safetensors openSafetensors(const std::filesystem::path &path);

/// `path` is a safetensors file, an index of shards, or a folder that holds
/// `kWeightsFile` or `kWeightsIndexFile`.
TensorMap openWeights(const std::filesystem::path &path);

bool holdsModel(const std::filesystem::path &folder);

/// As safetensors spells types; `StoredType::Other` has no name.
std::string_view typeName(StoredType type);
StoredType parseType(std::string_view name);

struct NamedShape {
  std::string name;
  std::vector<int64_t> shape;
  StoredType type = StoredType::F32;
  bool isComplex = false; ///< As for a `StoredTensor`.
};

/// A file that is yet to be written.
struct SafetensorsLayout {
  std::string header;            ///< The file's first bytes.
  std::vector<uint64_t> offsets; ///< Of each tensor, from the file's start.
};

SafetensorsLayout layOutSafetensors(std::span<const NamedShape> tensors,
                                    const Metadata &metadata);

/// The contents of `kWeightsIndexFile`.
std::string
formatWeightsIndex(const std::map<std::string, std::string> &fileByTensor,
                   uint64_t totalBytes);

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_DATA_SAFETENSORS_H
