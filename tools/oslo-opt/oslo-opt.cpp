//===- oslo-opt.cpp - Runs Oslo's passes on a file of IR ------------------===//

#include "passes/Pipeline.h"
#include "passes/codegen/Codegen.h"
#include "passes/simplify/Simplify.h"
#include "tools/oslo-opt/CompilePipeline.h"

#include "mlir/Tools/mlir-opt/MlirOptMain.h"

int main(int argc, char **argv) {
  oslo::registerSimplifyPasses();
  oslo::registerOsloPasses();
  oslo::registerPrintKernelsPass();
  oslo::registerCompilePipeline();
  mlir::DialectRegistry registry;
  oslo::registerDialects(registry);
  return mlir::asMainReturnCode(
      mlir::MlirOptMain(argc, argv, "Oslo's pass driver\n", registry));
}
