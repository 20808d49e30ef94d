//===- Activation.h - Activations, by transformers' names -------*- C++ -*-===//

#ifndef OSLO_TOOLS_IMPORT_FAMILIES_ACTIVATION_H
#define OSLO_TOOLS_IMPORT_FAMILIES_ACTIVATION_H

#include "dialects/oslo/Scalar.h"
#include "tools/import/Config.h"

namespace oslo {

using Activation = Scalar (*)(Scalar);

Activation readActivation(Config &config, llvm::StringRef key,
                          llvm::StringRef fallback);

} // namespace oslo

#endif // OSLO_TOOLS_IMPORT_FAMILIES_ACTIVATION_H
