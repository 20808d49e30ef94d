//===- oslo-opt.cpp - Runs Oslo's passes on a file of IR ------------------===//

#include "passes/Pipeline.h"
#include "passes/codegen/Codegen.h"
#include "passes/simplify/Simplify.h"
#include "tools/import/stablehlo/StableHlo.h"
#include "tools/oslo-opt/CompilePipeline.h"
#include "tools/oslo-opt/ImportPass.h"
#include "tools/oslo-opt/SimulatePass.h"

#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "llvm/Support/CommandLine.h"

/// LLVM's back ends register hundreds of options as they load, which are left
/// to --help-hidden. MLIR's and the passes' come later.
static void hideOptionsOfLlvm() {
  for (auto &[name, option] : llvm::cl::getRegisteredOptions())
    if (!name.starts_with("help") && name != "version")
      option->setHiddenFlag(llvm::cl::Hidden);
}

int main(int argc, char **argv) {
  hideOptionsOfLlvm();
  llvm::cl::extrahelp examples(
      "\nA pass's options follow its name, as in --oslo-plan='cluster=h100:8 "
      "pin=tp=2'.\n"
      "\nExamples:\n"
      "  oslo-opt model.mlir --oslo-print-rules\n"
      "  oslo-opt model.mlir --oslo-segment --oslo-autodiff -o step.mlir\n"
      "  oslo-opt model.mlir --oslo-compile='cluster=local:2 report=-' -o "
      "program.mlir\n");
  oslo::registerImportPass();
  oslo::registerSimplifyPasses();
  oslo::registerOsloExpertsPasses();
  oslo::registerOsloPasses();
  oslo::registerPrintKernelsPass();
  oslo::registerSimulatePass();
  oslo::registerCompilePipeline();
  mlir::DialectRegistry registry;
  oslo::registerDialects(registry);
  oslo::registerStableHloDialects(registry);
  return mlir::asMainReturnCode(
      mlir::MlirOptMain(argc, argv, "Oslo's pass driver\n", registry));
}
