//===- Adapter.h - Adapters in files of their own ---------------*- C++ -*-===//
//
// Where `trainsAdapter`, the trained parameters are stored as PEFT stores them,
// apart from the model that they adapt.
//
//===----------------------------------------------------------------------===//

#ifndef OSLO_RUNTIME_TRAIN_ADAPTER_H
#define OSLO_RUNTIME_TRAIN_ADAPTER_H

#include "runtime/train/Save.h"
#include "runtime/train/State.h"

namespace oslo::runtime {

/// Has the trained parameters start from `path`. Fails unless it holds just
/// those, and its configuration, if it has one, scales them as the program
/// does.
void openAdapter(const program::Program &program,
                 const std::filesystem::path &path, StartingState &state);

/// Writes the adapter's tensors to `folder`, and takes them out of `weights`.
/// Every rank calls it.
void saveAdapter(const Rank &rank, std::vector<SavedTensor> &weights,
                 const std::filesystem::path &folder);

/// Removes that of an earlier run, which readers would apply to the new model.
void removeAdapter(const std::filesystem::path &folder);

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_TRAIN_ADAPTER_H
