//===- oslo-opt.cpp - Runs Oslo's passes on a file of IR ------------------===//

#include "dialects/exec/ExecOps.h"
#include "dialects/oslo/OsloAttrs.h"
#include "passes/Passes.h"
#include "passes/codegen/Codegen.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"

int main(int argc, char **argv) {
  oslo::registerFusePass();
  oslo::registerPrintKernelsPass();
  mlir::DialectRegistry registry;
  registry.insert<oslo::OsloDialect, oslo::exec::ExecDialect,
                  mlir::func::FuncDialect>();
  oslo::registerAllocatePass();
  oslo::registerCheckPass();
  oslo::registerEmitPass();
  return mlir::asMainReturnCode(
      mlir::MlirOptMain(argc, argv, "Oslo's pass driver\n", registry));
}
