//===- Files.h - Texts that travel with a module ----------------*- C++ -*-===//
//
// The module's `oslo.files` attribute holds texts by name. They pass through
// every form, and the trainer writes them beside the trained weights.
//
//===----------------------------------------------------------------------===//

#ifndef OSLO_DIALECTS_OSLO_FILES_H
#define OSLO_DIALECTS_OSLO_FILES_H

#include "mlir/IR/BuiltinOps.h"

namespace oslo {

inline constexpr llvm::StringLiteral kFilesAttr = "oslo.files";
inline constexpr llvm::StringLiteral kConfigFile = "config.json";
inline constexpr llvm::StringLiteral kPlanFile = "plan.json";

/// Empty if there is none.
inline llvm::StringRef getFile(mlir::ModuleOp module, llvm::StringRef name) {
  auto files = module->getAttrOfType<mlir::DictionaryAttr>(kFilesAttr);
  auto text = files ? files.getAs<mlir::StringAttr>(name) : nullptr;
  return text ? text.getValue() : "";
}

inline void setFile(mlir::ModuleOp module, llvm::StringRef name,
                    llvm::StringRef text) {
  mlir::NamedAttrList files(
      module->getAttrOfType<mlir::DictionaryAttr>(kFilesAttr));
  files.set(name, mlir::StringAttr::get(module.getContext(), text));
  module->setAttr(kFilesAttr, files.getDictionary(module.getContext()));
}

} // namespace oslo

#endif // OSLO_DIALECTS_OSLO_FILES_H
