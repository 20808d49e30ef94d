//===- Import.cpp - From a model's source to model IR ---------------------===//

#include "tools/import/Import.h"

#include "passes/simplify/Simplify.h"
#include "runtime/data/DataFile.h"
#include "tools/import/Messages.h"

using namespace mlir;
using namespace oslo;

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
  if (llvm::Error error =
          catchDiagnostic(context, [&] { return passes.run(**module); }))
    return error;
  return module;
}
