//===- Import.cpp - From a model's source to model IR ---------------------===//

#include "tools/import/dispatch/Import.h"

#include "dialects/oslo/OsloOps.h"
#include "dialects/oslo/Segment.h"
#include "passes/simplify/Simplify.h"
#include "runtime/data/DataFile.h"
#include "tools/import/families/ConfigImport.h"
#include "tools/import/stablehlo/StableHlo.h"
#include "tools/import/torch/Pt2Import.h"
#include "tools/support/IrLimits.h"
#include "tools/support/Messages.h"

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

/// Model IR, or StableHLO.
static llvm::Expected<OwningOpRef<ModuleOp>>
importIr(const ModelSource &source, const ImportOptions &options,
         MLIRContext &context) {
  if (Error error = catchRuntimeError(
          [&] { checkIrLimits(source.getText(), source.getName()); }))
    return error;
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
  if (getForm(models.front()) != Form::Model)
    return makeError("{0} is what a pass has made of a model; give the model "
                     "itself, or go on with oslo-opt",
                     source.getName());
  if (Error error = checkShapeFlags(models.front(), source.getName(), options))
    return error;
  return module;
}

/// Token files tell nothing of the inputs. Whoever needs the data reports its
/// faults.
static bool holdsFlatTokens(const std::filesystem::path &data) {
  bool isFlat = false;
  if (!data.empty())
    consumeError(catchRuntimeError(
        [&] { isFlat = runtime::describeData(data).empty(); }));
  return isFlat;
}

static llvm::Expected<OwningOpRef<ModuleOp>>
importByKind(const ModelSource &source, const ImportOptions &given,
             MLIRContext &context) {
  ImportOptions options = given;
  if (holdsFlatTokens(options.data))
    options.data.clear();
  if (source.isExport() && !options.overrides.empty())
    return makeError("--set contradicts {0}, whose graph no config describes "
                     "any more; drop the flag, or export it again",
                     source.getName());
  if (source.isExport())
    return importPt2(source.getName().str(), options, context);
  if (options.inEvalMode)
    return makeError("--mode eval needs a .pt2 from oslo_opt.export, and {0} "
                     "is none; drop the flag",
                     source.getName());
  if (source.isIr())
    return importIr(source, options, context);
  return importConfig(source, options, context);
}

llvm::Expected<OwningOpRef<ModuleOp>>
oslo::importModel(const ModelSource &source, const ImportOptions &options,
                  MLIRContext &context) {
  auto module = importByKind(source, options, context);
  if (!module || options.raw)
    return module;
  PassManager passes(&context);
  addMetricsPass(passes);
  if (Error error =
          catchDiagnostic(context, [&] { return passes.run(**module); }))
    return error;
  return module;
}
