//===- ImportPass.h - StableHLO as --oslo-import-stablehlo ------*- C++ -*-===//

#ifndef OSLO_TOOLS_OSLO_OPT_IMPORTPASS_H
#define OSLO_TOOLS_OSLO_OPT_IMPORTPASS_H

#include "mlir/Pass/Pass.h"

namespace oslo {

/// Leaves a module that is no StableHLO as it is.
std::unique_ptr<mlir::Pass> createImportPass(llvm::StringRef dtype);

void registerImportPass();

} // namespace oslo

#endif // OSLO_TOOLS_OSLO_OPT_IMPORTPASS_H
