//===- Pipeline.cpp - The passes, in order --------------------------------===//

#include "passes/Pipeline.h"

#include "dialects/exec/ExecOps.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

void oslo::registerDialects(mlir::DialectRegistry &registry) {
  registry.insert<OsloDialect, exec::ExecDialect, mlir::func::FuncDialect>();
}
