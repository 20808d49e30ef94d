//===- oslo-opt.cpp - Runs Oslo's passes on a file of IR ------------------===//

#include "dialects/oslo/OsloAttrs.h"
#include "passes/Passes.h"
#include "passes/codegen/Codegen.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"

int main(int argc, char **argv) {
  oslo::registerFusePass();
  oslo::registerPrintKernelsPass();
  mlir::DialectRegistry registry;
  registry.insert<oslo::OsloDialect, mlir::func::FuncDialect>();
  return mlir::asMainReturnCode(
      mlir::MlirOptMain(argc, argv, "Oslo's pass driver\n", registry));
}
