//===- StableHlo.h - From StableHLO to model IR -----------------*- C++ -*-===//

#ifndef OSLO_TOOLS_IMPORT_STABLEHLO_STABLEHLO_H
#define OSLO_TOOLS_IMPORT_STABLEHLO_STABLEHLO_H

#include "tools/import/ImportOptions.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"
#include "llvm/Support/Error.h"

namespace oslo {

/// Lets the generic form of the dialects that JAX prints be parsed, as
/// unregistered ops with opaque attributes.
void registerStableHloDialects(mlir::DialectRegistry &registry);

/// Whether `module` has a function and no op of Oslo's.
bool isStableHlo(mlir::ModuleOp module);

/// Translates the function `main`, which gives the loss, to a new module.
llvm::Expected<mlir::OwningOpRef<mlir::ModuleOp>>
importStableHlo(mlir::ModuleOp source, const ImportOptions &options);

} // namespace oslo

#endif // OSLO_TOOLS_IMPORT_STABLEHLO_STABLEHLO_H
