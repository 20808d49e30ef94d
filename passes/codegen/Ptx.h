//===- Ptx.h - From LLVM IR to PTX and cubins -------------------*- C++ -*-===//
//
// The toolkit is found by CUDA_HOME, CUDA_PATH, the `ptxas` on PATH, or at
// /usr/local/cuda, in that order.
//
//===----------------------------------------------------------------------===//

#ifndef OSLO_PASSES_CODEGEN_PTX_H
#define OSLO_PASSES_CODEGEN_PTX_H

#include "runtime/program/Program.h"

#include "llvm/ADT/ArrayRef.h"
#include "llvm/IR/Module.h"
#include "llvm/Support/Error.h"

namespace oslo {

/// The path of the toolkit's assembler.
llvm::Expected<std::string> findPtxas();

/// Links what `module` needs of libdevice, optimises it in place, and gives PTX
/// for sm_80 and later, with a cubin for each of `architectures`, such as 90.
llvm::Expected<program::CudaModule>
compileCudaModule(llvm::Module &module, llvm::ArrayRef<uint32_t> architectures);

inline constexpr uint32_t kHopper = 90;

/// The same for a module that uses instructions which only Hopper has.
llvm::Expected<program::CudaModule> compileHopperModule(llvm::Module &module);

} // namespace oslo

#endif // OSLO_PASSES_CODEGEN_PTX_H
