//===- Payloads.h - The data of an export's tensors -------------*- C++ -*-===//

#ifndef OSLO_TOOLS_IMPORT_TORCH_PAYLOADS_H
#define OSLO_TOOLS_IMPORT_TORCH_PAYLOADS_H

#include "tools/import/torch/Export.h"

namespace oslo::torch {

/// In row-major order.
llvm::Expected<std::vector<double>> readValues(const Archive &archive,
                                               const State &state);

/// Whether the parameters in the archive at `path` have data.
llvm::Expected<bool> hasWeights(const std::filesystem::path &path);

/// Writes its parameters and buffers as safetensors, with one of them in memory
/// at a time.
llvm::Error saveWeights(const std::filesystem::path &path,
                        const std::filesystem::path &output);

} // namespace oslo::torch

#endif // OSLO_TOOLS_IMPORT_TORCH_PAYLOADS_H
