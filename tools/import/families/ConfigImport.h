//===- ConfigImport.h - Models described by a config.json -------*- C++ -*-===//

#ifndef OSLO_TOOLS_IMPORT_FAMILIES_CONFIGIMPORT_H
#define OSLO_TOOLS_IMPORT_FAMILIES_CONFIGIMPORT_H

#include "tools/import/ImportOptions.h"
#include "tools/import/ModelSource.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"

namespace oslo {

llvm::Expected<mlir::OwningOpRef<mlir::ModuleOp>>
importConfig(const ModelSource &source, const ImportOptions &options,
             mlir::MLIRContext &context);

/// The sizes that a native importer reads from `config`, with its defaults.
/// Empty if none takes it.
llvm::StringMap<int64_t> listNativeSizes(llvm::StringRef config,
                                         mlir::MLIRContext &context);

} // namespace oslo

#endif // OSLO_TOOLS_IMPORT_FAMILIES_CONFIGIMPORT_H
