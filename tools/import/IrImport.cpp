//===- IrImport.cpp - Models in MLIR: model IR, or StableHLO --------------===//

#include "dialects/oslo/OsloOps.h"
#include "tools/import/Import.h"
#include "tools/import/Messages.h"
#include "tools/import/stablehlo/StableHlo.h"

#include "mlir/Parser/Parser.h"
#include "mlir/Support/DebugStringHelper.h"

using namespace mlir;
using namespace oslo;
using llvm::Error;

static Error checkShapeFlags(ModelOp model, StringRef name,
                             const ImportOptions &options) {
  auto contradicts = [&](const Twine &flag, const Twine &found) {
    return makeError(
        "{0} contradicts {1}, {2}; drop the flag, or change the IR", flag.str(),
        name, found.str());
  };
  if (!options.overrides.empty())
    return contradicts("--set", "whose graph no config describes any more");
  if (options.batch && *options.batch != model.getBatchSize())
    return contradicts("--batch " + Twine(*options.batch),
                       "whose batch is " + Twine(model.getBatchSize()));

  auto hasSequence = [&](InputOp input) {
    ArrayRef<int64_t> shape = getTensorType(input).getShape();
    return shape.size() > 1 && shape[1] == options.sequence;
  };
  if (options.sequence && llvm::none_of(model.getOps<InputOp>(), hasSequence))
    return contradicts("--seq " + Twine(*options.sequence),
                       "where no input has rows of that length");

  auto hasElement = [&](ParameterOp parameter) {
    return getTensorType(parameter).getElementType() == options.element;
  };
  if (options.element && !options.raw &&
      llvm::none_of(model.getOps<ParameterOp>(), hasElement))
    return contradicts("--dtype " + debugString(options.element),
                       "where no parameter has that type");
  return Error::success();
}

llvm::Expected<OwningOpRef<ModuleOp>>
oslo::importIr(const ModelSource &source, const ImportOptions &options,
               MLIRContext &context) {
  DialectRegistry registry;
  registerStableHloDialects(registry);
  context.appendDialectRegistry(registry);
  OwningOpRef<ModuleOp> module;
  if (Error error = catchDiagnostic(context, [&] {
        module = parseSourceString<ModuleOp>(source.getText(), &context,
                                             source.getName());
        return success(module.get() != nullptr);
      }))
    return error;
  if (isStableHlo(*module))
    if (Error error = importStableHlo(*module, options).moveInto(module))
      return error;
  auto models = llvm::to_vector(module->getOps<ModelOp>());
  if (models.size() != 1)
    return makeError("{0} holds {1} oslo.model ops, wanted 1", source.getName(),
                     models.size());
  if (Error error = checkShapeFlags(models.front(), source.getName(), options))
    return error;
  return module;
}
