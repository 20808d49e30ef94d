//===- TransformersImport.cpp - Any family, through the exporter ----------===//

#include "tools/import/families/TransformersImport.h"

#include "runtime/data/DataFile.h"
#include "tools/import/torch/Pt2Import.h"
#include "tools/support/Messages.h"
#include "tools/support/Python.h"

#include "llvm/Support/JSON.h"

using namespace llvm;
using namespace oslo;

static StringRef describe(runtime::StoredType type) {
  if (type == runtime::StoredType::Bool)
    return "bool";
  return isInteger(type) ? "integer" : "float";
}

/// The type of each tensor, and the shape of a row. Null without data.
static Expected<json::Value>
describeColumns(const std::filesystem::path &data) {
  if (data.empty())
    return nullptr;
  runtime::TensorMap tensors;
  if (Error error =
          catchRuntimeError([&] { tensors = runtime::describeData(data); }))
    return error;
  json::Object columns;
  for (const auto &[name, tensor] : tensors)
    columns[name] =
        json::Object{{"type", describe(tensor.type)},
                     {"shape", json::Array(drop_begin(tensor.shape))}};
  return json::Value(std::move(columns));
}

Expected<mlir::OwningOpRef<mlir::ModuleOp>>
oslo::importThroughTransformers(const Config &config, ImportOptions options,
                                mlir::MLIRContext &context) {
  Expected<json::Value> columns = describeColumns(options.data);
  if (!columns)
    return columns.takeError();
  json::Value request = json::Object{{"config", config.printForSavedWeights()},
                                     {"set", config.getSetKeys()},
                                     {"added", config.getAddedKeys()},
                                     {"columns", std::move(*columns)},
                                     {"packed", options.packed},
                                     {"sequence", options.sequence},
                                     {"predicts", options.predicts}};
  Expected<std::filesystem::path> archive =
      runExporter(formatv("{0}", request).str());
  if (!archive)
    return archive.takeError();

  // The archive has taken in all but the batch.
  options.batch = options.batch.value_or(ImportOptions::kDefaultBatch);
  options.sequence.reset();
  options.overrides.clear();
  options.data.clear();
  return importPt2(*archive, options, context);
}
