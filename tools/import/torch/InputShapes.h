//===- InputShapes.h - The sizes at which an export is imported -*- C++ -*-===//

#ifndef OSLO_TOOLS_IMPORT_TORCH_INPUTSHAPES_H
#define OSLO_TOOLS_IMPORT_TORCH_INPUTSHAPES_H

#include "tools/import/ImportOptions.h"
#include "tools/import/torch/Sizes.h"

namespace oslo::torch {

/// Gives the inputs' symbols their values: from --batch, --data and --seq, and
/// else from the example. Every input's shape can then be evaluated.
llvm::Expected<Symbols> chooseSizes(const Program &program,
                                    const ImportOptions &options);

} // namespace oslo::torch

#endif // OSLO_TOOLS_IMPORT_TORCH_INPUTSHAPES_H
