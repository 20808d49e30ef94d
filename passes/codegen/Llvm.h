//===- Llvm.h - Running LLVM's optimiser and back ends ----------*- C++ -*-===//

#ifndef OSLO_PASSES_CODEGEN_LLVM_H
#define OSLO_PASSES_CODEGEN_LLVM_H

#include "llvm/IR/Module.h"
#include "llvm/Target/TargetMachine.h"

namespace oslo::codegen {

/// By LLVM's names.
struct Processor {
  std::string triple, name, features;
};

/// Also sets the triple and the data layout of `module`. The machine never
/// joins a product and a sum, which would make rounding depend on fusion.
llvm::Expected<std::unique_ptr<llvm::TargetMachine>>
createTargetMachine(const Processor &processor, llvm::Module &module);

/// `pipeline` is written as for `opt -passes`.
llvm::Error optimize(llvm::Module &module, llvm::TargetMachine &machine,
                     llvm::StringRef pipeline);

llvm::Expected<std::string> emitFile(llvm::Module &module,
                                     llvm::TargetMachine &machine,
                                     llvm::CodeGenFileType type);

} // namespace oslo::codegen

#endif // OSLO_PASSES_CODEGEN_LLVM_H
