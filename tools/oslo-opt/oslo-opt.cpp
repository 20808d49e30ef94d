//===- oslo-opt.cpp - Runs Oslo's passes on a file of IR ------------------===//

#include "passes/codegen/Codegen.h"
#include "passes/driver/Pipeline.h"
#include "passes/simplify/Simplify.h"
#include "runtime/support/Limits.h"
#include "runtime/support/SavedText.h"
#include "runtime/support/Text.h"
#include "tools/import/stablehlo/StableHlo.h"
#include "tools/oslo-opt/CompilePipeline.h"
#include "tools/oslo-opt/ImportPass.h"
#include "tools/oslo-opt/SimulatePass.h"
#include "tools/support/IrLimits.h"

#include "mlir/Bytecode/BytecodeReader.h"
#include "mlir/Support/FileUtilities.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "llvm/Config/llvm-config.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/ToolOutputFile.h"

/// LLVM's back ends register hundreds of options as they load, which are left
/// to --help-hidden. MLIR's and the passes' come later.
static void hideOptionsOfLlvm() {
  for (auto &[name, option] : llvm::cl::getRegisteredOptions())
    if (!name.starts_with("help") && name != "version")
      option->setHiddenFlag(llvm::cl::Hidden);
}

/// MLIR's driver would parse a file of any size and depth, and only UTF-8.
static std::unique_ptr<llvm::MemoryBuffer> readInput(const std::string &path) {
  using namespace oslo::runtime;
  auto file = llvm::MemoryBuffer::getFileOrSTDIN(
      path, /*IsText=*/false, /*RequiresNullTerminator=*/false);
  std::string subject = path == "-" ? "the input" : '"' + path + '"';
  if (!file)
    fail("cannot read ", subject, ": ", describeErrno(file.getError().value()));
  checkTextSize((*file)->getBufferSize(), subject);
  std::string text = decodeText((*file)->getBuffer());
  if (!mlir::isBytecode(**file))
    oslo::checkIrLimits(text, subject);
  return llvm::MemoryBuffer::getMemBufferCopy(text,
                                              (*file)->getBufferIdentifier());
}

static mlir::LogicalResult run(const std::string &input,
                               const std::string &output,
                               mlir::DialectRegistry &registry) {
  auto config = mlir::MlirOptMainConfig::createFromCLOptions();
  // These two print a list, and must not wait for input.
  auto text = config.shouldShowDialects() || config.shouldListPasses()
                  ? llvm::MemoryBuffer::getMemBuffer("")
                  : readInput(input);
  std::string problem;
  auto file = mlir::openOutputFile(output, &problem);
  if (!file)
    oslo::runtime::fail(problem);
  if (failed(mlir::MlirOptMain(file->os(), std::move(text), registry, config)))
    return mlir::failure();
  file->keep();
  return mlir::success();
}

int main(int argc, char **argv) {
  llvm::InitLLVM init(argc, argv);
  hideOptionsOfLlvm();
  llvm::cl::SetVersionPrinter([](llvm::raw_ostream &out) {
    out << "oslo-opt " OSLO_VERSION ", with MLIR " LLVM_VERSION_STRING "\n";
  });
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
  auto [input, output] = mlir::registerAndParseCLIOptions(
      argc, argv, "Oslo's pass driver\n", registry);
  try {
    return mlir::asMainReturnCode(run(input, output, registry));
  } catch (const oslo::runtime::Error &error) {
    llvm::errs() << "oslo-opt: error: " << error.what() << "\n";
    return EXIT_FAILURE;
  }
}
