//===- CudaAttention.h - Attention kernels for one shape --------*- C++ -*-===//
//
// The kernels are CUDA C++ under device/, compiled to bitcode with the project.
// Here a shape's fields become constants in a copy of that bitcode.
//
//===----------------------------------------------------------------------===//

#ifndef OSLO_PASSES_CODEGEN_ATTENTION_CUDAATTENTION_H
#define OSLO_PASSES_CODEGEN_ATTENTION_CUDAATTENTION_H

#include "runtime/program/Program.h"

#include "llvm/ADT/StringRef.h"
#include "llvm/IR/Module.h"
#include "llvm/Support/Error.h"

#include <memory>
#include <vector>

namespace oslo {

struct CudaAttention {
  /// For nvptx64 from sm_80 on, or for sm_90a. Only `kernels` are visible
  /// outside it. It is specialised but not yet optimised, and needs -O3 and no
  /// libdevice.
  std::unique_ptr<llvm::Module> module;
  /// To be launched in this order. Each takes the shape's `AttentionBuffer`
  /// pointers, then the settings. The caller fills in `Kernel::module`.
  std::vector<program::Kernel> kernels;
};

/// Says why `shape` has no CUDA kernels, if so. Cheap enough for the planner.
llvm::Error checkCudaAttention(const program::AttentionShape &shape);

/// The kernels' names start with `namePrefix`, which must be a C identifier.
/// Those `forHopper` run on sm_90 alone, and need `attention::suitsGroups`.
llvm::Expected<CudaAttention>
buildCudaAttention(const program::AttentionShape &shape,
                   llvm::StringRef namePrefix, llvm::LLVMContext &context,
                   bool forHopper = false);

/// Compiles the kernels into `code`, with cubins for `architectures` and with
/// any variants. Gives the indices of those to launch.
llvm::Expected<std::vector<uint32_t>>
addCudaAttention(const program::AttentionShape &shape,
                 llvm::StringRef namePrefix,
                 llvm::ArrayRef<uint32_t> architectures, program::Code &code);

} // namespace oslo

#endif // OSLO_PASSES_CODEGEN_ATTENTION_CUDAATTENTION_H
