//===- Pt2Import.h - Models that torch.export has traced --------*- C++ -*-===//

#ifndef OSLO_TOOLS_IMPORT_TORCH_PT2IMPORT_H
#define OSLO_TOOLS_IMPORT_TORCH_PT2IMPORT_H

#include "tools/import/ImportOptions.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"
#include "llvm/Support/Error.h"

namespace oslo {

llvm::Expected<mlir::OwningOpRef<mlir::ModuleOp>>
importPt2(const std::filesystem::path &path, const ImportOptions &options,
          mlir::MLIRContext &context);

} // namespace oslo

#endif // OSLO_TOOLS_IMPORT_TORCH_PT2IMPORT_H
