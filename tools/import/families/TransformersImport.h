//===- TransformersImport.h - Any family, through the exporter --*- C++ -*-===//

#ifndef OSLO_TOOLS_IMPORT_FAMILIES_TRANSFORMERSIMPORT_H
#define OSLO_TOOLS_IMPORT_FAMILIES_TRANSFORMERSIMPORT_H

#include "tools/import/Config.h"
#include "tools/import/ImportOptions.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"

namespace oslo {

/// `config` has the overrides already.
llvm::Expected<mlir::OwningOpRef<mlir::ModuleOp>>
importThroughTransformers(const Config &config, ImportOptions options,
                          mlir::MLIRContext &context);

} // namespace oslo

#endif // OSLO_TOOLS_IMPORT_FAMILIES_TRANSFORMERSIMPORT_H
