//===- Lowering.h - From emitted kernels to LLVM IR -------------*- C++ -*-===//

#ifndef OSLO_PASSES_CODEGEN_LOWERING_H
#define OSLO_PASSES_CODEGEN_LOWERING_H

#include "dialects/oslo/OsloAttrs.h"

#include "mlir/IR/BuiltinOps.h"

namespace llvm {
class LLVMContext;
class Module;
} // namespace llvm

namespace oslo::codegen {

/// Lowers `module` in place and translates it. Gives null after a diagnostic.
std::unique_ptr<llvm::Module> lowerToLlvm(mlir::ModuleOp module, Target target,
                                          llvm::LLVMContext &context);

} // namespace oslo::codegen

#endif // OSLO_PASSES_CODEGEN_LOWERING_H
