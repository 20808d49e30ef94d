//===- Save.h - Merging shards into files -----------------------*- C++ -*-===//
//
// Every rank calls these together. Each writes its own part of a file, so no
// process holds more than a staging buffer, and all must see the same folder.
//
//===----------------------------------------------------------------------===//

#ifndef OSLO_RUNTIME_SAVE_SAVE_H
#define OSLO_RUNTIME_SAVE_SAVE_H

#include "runtime/state/State.h"

namespace oslo::runtime {

struct SavedTensor {
  std::string name;
  uint32_t parameter = 0;
  /// An index into `ParameterSlot::optimizerState`; the weights if absent.
  std::optional<size_t> moment;
  /// If present, it is copied as it is, and `parameter` means nothing.
  std::optional<WholeTensor> original = std::nullopt;
};

/// Null unless `rank` is the first of those that hold equal copies of its
/// elements of the parameter.
const program::ParameterSlot *ownedSlot(const Rank &rank, uint32_t parameter);

/// Replaces `path` atomically with a safetensors file of whole tensors. What
/// comes from the device is f32, or i64 if it counts.
void saveTensors(const Rank &rank, std::span<const SavedTensor> tensors,
                 const std::filesystem::path &path);

/// Replaces the weights in `folder`, as transformers lays them out.
/// Weights beyond `maxFileBytes` are sharded with an index. A
/// reader never sees a mix of old and new weights.
void saveModel(const Rank &rank, std::span<const SavedTensor> weights,
               const std::filesystem::path &folder,
               uint64_t maxFileBytes = kMaxWeightsFileBytes);

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_SAVE_SAVE_H
