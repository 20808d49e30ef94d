//===- DataFile.h - What a file of training data holds ----------*- C++ -*-===//

#ifndef OSLO_RUNTIME_DATA_DATAFILE_H
#define OSLO_RUNTIME_DATA_DATAFILE_H

#include "runtime/data/StoredTensor.h"

#include <filesystem>

namespace oslo::runtime {

/// Maps a .npy or a .safetensors and reads its header alone, so it is a cheap
/// way to ask for the inputs' names, types and shapes. The array of a .npy has
/// the empty name. There is at least one tensor, each has a readable type, and
/// all have the same number of rows along dimension 0, which is not zero.
/// Throws `Error`.
TensorMap openDataFile(const std::filesystem::path &path);

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_DATA_DATAFILE_H
