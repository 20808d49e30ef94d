//===- Export.h - Reading the programs of an archive ------------*- C++ -*-===//

#ifndef OSLO_TOOLS_IMPORT_TORCH_EXPORT_H
#define OSLO_TOOLS_IMPORT_TORCH_EXPORT_H

#include "tools/import/torch/Archive.h"
#include "tools/import/torch/Program.h"

namespace oslo::torch {

struct Export {
  /// Reads no tensor's data. Each input and the loss are in `graph.tensors`.
  static llvm::Expected<Export> open(const std::filesystem::path &path,
                                     bool inEvalMode);

  /// Nothing if the archive holds one mode alone.
  llvm::Expected<std::optional<Program>> readEvaluation() const;

  Archive archive;
  Program program;
};

} // namespace oslo::torch

#endif // OSLO_TOOLS_IMPORT_TORCH_EXPORT_H
