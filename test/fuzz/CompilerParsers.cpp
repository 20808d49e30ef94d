//===- CompilerParsers.cpp - What the compiler reads ----------------------===//

#include "dialects/exec/ExecOps.h"
#include "dialects/oslo/Segment.h"
#include "passes/plan/json/PlanJson.h"
#include "passes/plan/problem/PolicyFile.h"
#include "passes/plan/text/Bytes.h"
#include "runtime/Error.h"
#include "test/fuzz/Parser.h"
#include "tools/import/dispatch/Import.h"

#include "mlir/Parser/Parser.h"

#include <zip.h>

using namespace mlir;
using namespace oslo;
using InputFiles = std::span<const fuzz::InputFile>;

static void require(llvm::Error error) {
  if (error)
    throw runtime::Error(toString(std::move(error)));
}

template <typename T> static T require(llvm::Expected<T> value) {
  require(value.takeError());
  return std::move(*value);
}

/// A context keeps every type and attribute, so it is renewed now and then.
static MLIRContext &getFreshContext() {
  static std::optional<MLIRContext> context;
  static int uses = 0;
  if (uses++ % 200 == 0) {
    context.emplace(MLIRContext::Threading::DISABLED);
    context->loadDialect<OsloDialect, exec::ExecDialect, func::FuncDialect>();
    context->getDiagEngine().registerHandler([](Diagnostic &) {});
  }
  return *context;
}

/// A cluster, and then perhaps a policy, pins and a size.
static void readSettings(InputFiles files) {
  Cluster cluster = require(parseCluster(files[0].name));
  require(readCluster(toJSON(cluster)));
  Policies policies;
  std::string pins = files.size() > 2 ? files[2].bytes : "";
  if (files.size() > 1)
    require(readPolicyFile("policy.json", cluster, policies, pins));
  require(parsePins(pins));
  if (files.size() > 3)
    require(parseBytes(files[3].bytes));
}

/// A plan, and then the step that it is for.
static void readPlan(InputFiles files) {
  auto module =
      parseSourceString<ModuleOp>(files.back().bytes, &getFreshContext());
  FailureOr<ModelOp> step;
  if (module)
    step = getModel(*module, Form::Step);
  if (failed(step))
    throw runtime::Error("the input has no step");
  require(readPlanJson(files[0].bytes, *step));
}

static void readModel(InputFiles files) {
  ImportOptions options;
  // Any other would start Python.
  options.importer = "native";
  MLIRContext &context = getFreshContext();
  options.defaultElement = Float32Type::get(&context);
  require(importModel(require(ModelSource::open("./" + files[0].name)), options,
                      context));
}

/// The members of an archive, which libzip reads.
static void readExport(InputFiles files) {
  zip_t *archive = zip_open("model.pt2", ZIP_CREATE | ZIP_TRUNCATE, nullptr);
  for (const auto &[name, bytes] : files) {
    zip_source_t *source =
        zip_source_buffer(archive, bytes.data(), bytes.size(), /*freep=*/0);
    int64_t index = zip_file_add(archive, ("model/" + name).c_str(), source, 0);
    if (index < 0)
      zip_source_free(source);
    else
      zip_set_file_compression(archive, index, ZIP_CM_STORE, 0);
  }
  if (zip_close(archive) != 0)
    zip_discard(archive);
  readModel(std::array{fuzz::InputFile{"model.pt2", ""}});
}

std::span<const fuzz::Parser> fuzz::getParsers() {
  static constexpr Parser kParsers[] = {
      {"settings", "cluster.json", readSettings},
      {"plan", "plan.json", readPlan},
      {"config", "config.json", readModel},
      {"ir", "model.mlir", readModel},
      {"pt2", "models/model.json", readExport},
  };
  return kParsers;
}
