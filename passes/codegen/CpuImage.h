//===- CpuImage.h - From LLVM IR to a flat image ----------------*- C++ -*-===//

#ifndef OSLO_PASSES_CODEGEN_CPUIMAGE_H
#define OSLO_PASSES_CODEGEN_CPUIMAGE_H

#include "llvm/IR/Module.h"
#include "llvm/Support/Error.h"

namespace oslo::codegen {

/// The features that kernels cannot do without, by LLVM's names.
std::vector<std::string> getLeastFeatures();

/// The features of this processor that kernels use, by LLVM's names.
llvm::Expected<std::vector<std::string>> getHostFeatures();

/// Code and constants that run from any address aligned to `kImageAlignment`.
/// `module` has one function, and the image starts with it.
llvm::Expected<std::vector<uint8_t>>
compileCpuImage(llvm::Module &module, llvm::ArrayRef<std::string> features);

inline constexpr uint64_t kImageAlignment = 64;

} // namespace oslo::codegen

#endif // OSLO_PASSES_CODEGEN_CPUIMAGE_H
