//===- Import.h - From a model's source to model IR -------------*- C++ -*-===//

#ifndef OSLO_TOOLS_IMPORT_DISPATCH_IMPORT_H
#define OSLO_TOOLS_IMPORT_DISPATCH_IMPORT_H

#include "tools/import/ImportOptions.h"
#include "tools/import/ModelSource.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"

namespace oslo {

/// Gives a verified module with one `oslo.model`, by the importer for its
/// kind of source.
llvm::Expected<mlir::OwningOpRef<mlir::ModuleOp>>
importModel(const ModelSource &source, const ImportOptions &options,
            mlir::MLIRContext &context);

} // namespace oslo

#endif // OSLO_TOOLS_IMPORT_DISPATCH_IMPORT_H
