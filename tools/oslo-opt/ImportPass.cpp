//===- ImportPass.cpp - StableHLO as --oslo-import-stablehlo --------------===//

#include "tools/oslo-opt/ImportPass.h"

#include "passes/driver/Pipeline.h"
#include "tools/import/stablehlo/StableHlo.h"
#include "tools/support/Messages.h"

#include "mlir/AsmParser/AsmParser.h"

using namespace mlir;
using namespace oslo;

namespace {
struct ImportPass : PassWrapper<ImportPass, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(ImportPass)

  ImportPass() = default;
  ImportPass(const ImportPass &other) : PassWrapper(other) {}

  StringRef getArgument() const override { return "oslo-import-stablehlo"; }
  StringRef getDescription() const override {
    return "Make a model of a StableHLO function that gives a loss";
  }
  void getDependentDialects(DialectRegistry &registry) const override {
    registerDialects(registry);
  }

  llvm::Error import(ModuleOp module);
  void runOnOperation() override {
    if (!isStableHlo(getOperation()))
      return;
    if (llvm::Error error = import(getOperation())) {
      emitError(UnknownLoc::get(&getContext()), toString(std::move(error)));
      signalPassFailure();
    }
  }

  Option<std::string> dtype{*this, "dtype", llvm::cl::init("f32"),
                            llvm::cl::desc("the type to compute in")};
  Option<std::string> parameters{
      *this, "parameters",
      llvm::cl::desc("a pattern of the arguments to train")};
  Option<bool> raw{*this, "raw", llvm::cl::desc("do not simplify the model")};
};
} // namespace

llvm::Error ImportPass::import(ModuleOp module) {
  if (!llvm::is_contained({"f32", "bf16", "f16"}, StringRef(dtype)))
    return makeError("dtype is '{0}', wanted f32, bf16 or f16",
                     dtype.getValue());
  ImportOptions options;
  options.element = parseType(dtype, &getContext());
  options.parameters = parameters;
  options.raw = raw;
  OwningOpRef<ModuleOp> imported;
  if (llvm::Error error = importStableHlo(module, options).moveInto(imported))
    return error;
  module.getBodyRegion().takeBody(imported->getBodyRegion());
  module->setDiscardableAttrs(imported.get()->getDiscardableAttrDictionary());
  module.removeSymNameAttr();
  return llvm::Error::success();
}

std::unique_ptr<Pass> oslo::createImportPass(StringRef dtype) {
  auto pass = std::make_unique<ImportPass>();
  pass->dtype = dtype.str();
  return pass;
}

void oslo::registerImportPass() { PassRegistration<ImportPass>(); }
