//===- KeptNvvm.h - The IR behind each piece of GPU code --------*- C++ -*-===//
//
// If OSLO_KEEP_NVVM names a folder, each module is written there as it goes to
// the PTX back end, to be read or to be run without a GPU.
//
//===----------------------------------------------------------------------===//

#ifndef OSLO_PASSES_CODEGEN_KEPTNVVM_H
#define OSLO_PASSES_CODEGEN_KEPTNVVM_H

#include "runtime/support/Hash.h"
#include "runtime/support/Text.h"

namespace oslo {

inline constexpr const char *kKeepNvvmVariable = "OSLO_KEEP_NVVM";

/// `image` is the module's PTX, or one of its cubins.
inline std::string keptNvvmPath(std::string_view folder,
                                std::string_view image) {
  return runtime::concat(folder, '/', std::hex, runtime::hashBytes(image),
                         ".ll");
}

} // namespace oslo

#endif // OSLO_PASSES_CODEGEN_KEPTNVVM_H
