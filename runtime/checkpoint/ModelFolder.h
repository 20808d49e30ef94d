//===- ModelFolder.h - Models as transformers stores them -------*- C++ -*-===//

#ifndef OSLO_RUNTIME_CHECKPOINT_MODELFOLDER_H
#define OSLO_RUNTIME_CHECKPOINT_MODELFOLDER_H

#include "runtime/checkpoint/Checkpoint.h"

namespace oslo::runtime {

inline constexpr const char *kConfigFile = "config.json";
/// In a run's folder, the model or the adapter with the moving average.
inline constexpr const char *kAverageFolder = "average";
inline constexpr uint64_t kMaxWeightsFileBytes = 5'000'000'000;

//===----------------------------------------------------------------------===//
// Reading
//===----------------------------------------------------------------------===//

/// Either may be empty.
struct WeightPaths {
  std::filesystem::path model, adapter;
};

/// The last model and the last adapter among files, folders and checkpoints,
/// of which one may hold both. A run's folder stands for its newest checkpoint
/// until the run has saved its model.
WeightPaths findLastWeights(std::span<const std::filesystem::path> paths);

/// Of `WeightPaths::model`. A checkpoint is not pruned while its tensors live.
WholeTensors openModel(const std::filesystem::path &path);
/// Of `WeightPaths::adapter`.
WholeTensors openAdapterTensors(const std::filesystem::path &path);

/// Where the configuration and the tokenizer of either lie. Empty for a file
/// whose name does not say that its folder is a model's.
std::filesystem::path folderOf(const std::filesystem::path &weights);

/// Its tokenizer, chat templates and settings for generation, if it has any.
Files readTokenizer(const std::filesystem::path &folder);
/// Fails if it has none.
Files readTokenizerFlag(const std::filesystem::path &folder);

//===----------------------------------------------------------------------===//
// Writing
//===----------------------------------------------------------------------===//

/// The tensors from `first` on, `count` of them.
struct WeightsFile {
  std::string name;
  size_t first = 0, count = 0;
};

/// One `kWeightsFile`, or shards if they take more than `maxFileBytes`.
std::vector<WeightsFile> splitIntoFiles(std::span<const NamedShape> tensors,
                                        uint64_t maxFileBytes);

/// Makes `files`, which are synced under their `partialPath`, the weights of
/// `folder`. A reader never sees a mix of old and new ones.
void publishModel(const std::filesystem::path &folder,
                  std::span<const NamedShape> tensors,
                  std::span<const WeightsFile> files);

void writeTensor(const WholeTensor &tensor, File &file, uint64_t offset);

/// Each is replaced atomically, and synced.
void writeFiles(const std::filesystem::path &folder, const Files &files);

/// The files that make up its model; an index comes before its shards.
std::vector<std::filesystem::path>
listModelFiles(const std::filesystem::path &folder);

void removeModel(const std::filesystem::path &folder);
void removeAdapter(const std::filesystem::path &folder);
/// Removes the files of another tokenizer, which readers would mix in.
void removeTokenizer(const std::filesystem::path &folder, const Files &kept);

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_CHECKPOINT_MODELFOLDER_H
