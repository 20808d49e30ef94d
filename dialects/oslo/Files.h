//===- Files.h - Texts that travel with a module ----------------*- C++ -*-===//
//
// The module's `oslo.files` attribute holds texts by name. They pass through
// every form, and the trainer writes them beside the trained weights. The
// plan quotes IR, so it is held as bytes: those print as hex, where no search
// of a printed module finds them.
//
//===----------------------------------------------------------------------===//

#ifndef OSLO_DIALECTS_OSLO_FILES_H
#define OSLO_DIALECTS_OSLO_FILES_H

#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinOps.h"

namespace oslo {

inline constexpr llvm::StringLiteral kFilesAttr = "oslo.files";
inline constexpr llvm::StringLiteral kConfigFile = "config.json";
inline constexpr llvm::StringLiteral kPlanFile = "plan.json";

/// Empty if there is none.
inline llvm::StringRef getFile(mlir::ModuleOp module, llvm::StringRef name) {
  auto files = module->getAttrOfType<mlir::DictionaryAttr>(kFilesAttr);
  mlir::Attribute file = files ? files.get(name) : nullptr;
  if (auto bytes = llvm::dyn_cast_if_present<mlir::DenseIntElementsAttr>(file))
    return {bytes.getRawData().data(), bytes.getRawData().size()};
  auto text = llvm::dyn_cast_if_present<mlir::StringAttr>(file);
  return text ? text.getValue() : "";
}

inline void setFile(mlir::ModuleOp module, llvm::StringRef name,
                    llvm::StringRef text) {
  mlir::NamedAttrList files(
      module->getAttrOfType<mlir::DictionaryAttr>(kFilesAttr));
  mlir::Builder b(module.getContext());
  if (name == kPlanFile)
    files.set(name,
              mlir::DenseElementsAttr::get(
                  mlir::RankedTensorType::get(std::ssize(text), b.getI8Type()),
                  llvm::ArrayRef(text.data(), text.size())));
  else
    files.set(name, b.getStringAttr(text));
  module->setAttr(kFilesAttr, files.getDictionary(module.getContext()));
}

} // namespace oslo

#endif // OSLO_DIALECTS_OSLO_FILES_H
