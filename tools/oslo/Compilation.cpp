//===- Compilation.cpp - One model's way through the passes ---------------===//

#include "tools/oslo/Compilation.h"

#include "dialects/oslo/Files.h"
#include "dialects/oslo/OsloOps.h"
#include "passes/Passes.h"
#include "passes/driver/Pipeline.h"
#include "passes/emit/Conversions.h"
#include "passes/plan/PlanPass.h"
#include "passes/plan/json/JsonPrinter.h"
#include "runtime/feed/Dataset.h"
#include "runtime/support/TemporaryFolder.h"
#include "tools/import/families/ConfigImport.h"
#include "tools/oslo/Output.h"
#include "tools/support/Files.h"
#include "tools/support/Messages.h"

#include "mlir/AsmParser/AsmParser.h"
#include "mlir/Pass/PassManager.h"

using namespace mlir;
using namespace oslo;
using llvm::Error;
using llvm::Expected;

static Error run(PassManager &passes, ModuleOp module) {
  return catchDiagnostic(*module.getContext(),
                         [&] { return passes.run(module); });
}

/// The model's IR then says what trains, so the build cache sees that too.
static Error adaptModel(const ModelFlags &flags, ModuleOp module) {
  PassManager passes(module.getContext());
  if (flags.experts)
    passes.addPass(createMakeExpertsPass(
        {*flags.experts, flags.topK.value_or(MakeExpertsPassOptions().topK)}));
  if (flags.capacityFactor)
    passes.addPass(createLimitExpertsPass({*flags.capacityFactor}));
  if (flags.balanceLoss)
    passes.addPass(createBalanceExpertsPass({*flags.balanceLoss}));
  if (flags.loraRank)
    passes.addPass(createLoraPass({.rank = *flags.loraRank,
                                   .targets = flags.loraTargets,
                                   .alpha = flags.loraAlpha.value_or(0),
                                   .dropout = flags.loraDropout.value_or(0)}));
  if (!flags.freeze.empty())
    passes.addPass(createFreezePass({llvm::to_vector(flags.freeze)}));
  return run(passes, module);
}

//===----------------------------------------------------------------------===//
// Importing
//===----------------------------------------------------------------------===//

Compilation::Compilation(ModelSource source, ModelFlags shape, PlanFlags flags)
    : source(std::move(source)), shape(std::move(shape)),
      flags(std::move(flags)), context(std::make_unique<MLIRContext>()) {
  DialectRegistry registry;
  registerDialects(registry);
  context->appendDialectRegistry(registry);
  context->loadAllAvailableDialects();
}

Error Compilation::readPlanFlags() {
  if (!flags.policyFile.empty())
    if (Error error = readFile(flags.policyFile).moveInto(policyText))
      return error;
  if (flags.planFile.empty())
    return parseCluster(flags.cluster.empty() ? PlanPassOptions().cluster
                                              : flags.cluster)
        .moveInto(cluster);
  Expected<PlanFile> file = PlanFile::read(flags.planFile);
  if (!file)
    return file.takeError();
  givenPlan = file->text;
  cluster = file->cluster;
  return flags.cluster.empty() ? Error::success()
                               : file->checkCluster(flags.cluster);
}

/// Replaces text in `options` by what it tells of the model. A graph has its
/// inputs already, and the text must suit those.
Error Compilation::describeText(ImportOptions &options) {
  TextFiles files = listAllTextFiles(shape.data);
  if (files.empty())
    return Error::success();
  options.data.clear();
  if (source.isIr() || source.isExport() || !shape.config.empty())
    return Error::success();
  Expected<Tokenizer> tokenizer = Tokenizer::forConfig(source, shape);
  if (!tokenizer)
    return tokenizer.takeError();
  Expected<Tokens> blank = tokenizer->cacheBlank(files);
  if (!blank)
    return blank.takeError();
  options.data = blank->path;
  llvm::append_range(options.overrides, blank->overrides);
  return Error::success();
}

Error Compilation::checkPacking() {
  std::vector<Column> columns = getColumns();
  auto takes = [&](StringRef name) {
    return std::ranges::find(columns, name, &Column::name) != columns.end();
  };
  if (!shape.pack || (takes("position_ids") && !takes("attention_mask")))
    return Error::success();
  return makeError("--pack needs a model that takes position_ids and no "
                   "attention_mask, and with this data {0} is none; drop the "
                   "flag",
                   shape.model);
}

Error Compilation::import() {
  auto getType = [&](StringRef name) {
    return name.empty() ? Type() : parseType(name, context.get());
  };
  StringRef usual = cluster.target == Target::Cuda ? "bf16" : "f32";
  ImportOptions options{
      .batch = shape.batch,
      .sequence = shape.sequence,
      .element = getType(shape.dtype),
      .defaultElement = getType(
          shape.defaultDtype.empty() ? usual : StringRef(shape.defaultDtype)),
      .overrides = shape.overrides,
      .data = shape.data,
      .importer = shape.importer,
      .inEvalMode = shape.mode == "eval",
      .raw = shape.raw,
      .parameters = shape.parameters,
      .predicts = shape.predicts,
      .rollout = shape.rollout,
      .packed = shape.pack};
  if (Error error = describeText(options))
    return error;
  std::optional<runtime::TemporaryFolder> folder;
  if (!shape.columns.empty()) {
    if (Error error = catchRuntimeError([&] { folder.emplace(); }))
      return error;
    options.data = folder->path() / "inputs.safetensors";
    if (Error error = writeBlankData(options.data, shape.columns))
      return error;
  }
  if (Error error = importModel(source, options, *context).moveInto(module))
    return error;
  if (Error error = checkPacking())
    return error;
  return adaptModel(shape, *module);
}

Expected<Compilation>
Compilation::open(const ModelFlags &shape,
                  const std::optional<PlanFlags> &planning) {
  Expected<ModelSource> source = shape.config.empty()
                                     ? ModelSource::open(shape.model)
                                     : ModelSource::fromConfig(shape.config);
  if (!source)
    return source.takeError();
  Compilation compilation(std::move(*source), shape,
                          planning.value_or(PlanFlags()));
  if (planning)
    if (Error error = compilation.readPlanFlags())
      return error;
  if (Error error = compilation.import())
    return error;
  return compilation;
}

Expected<Compilation> Compilation::startFromAny(ArrayRef<ModelFlags> shapes,
                                                const PlanFlags &planning) {
  std::string failure;
  for (const ModelFlags &shape : shapes) {
    Expected<Compilation> compilation = open(shape, planning);
    Error error =
        compilation ? compilation->plan().takeError() : compilation.takeError();
    if (!error)
      return compilation;
    // A graph's file says more about it than the config that it came from.
    std::string message = toString(std::move(error));
    if (failure.empty() || shape.config.empty())
      failure = message;
  }
  return llvm::createStringError(failure);
}

Expected<Compilation>
Compilation::start(const ModelFlags &shape,
                   const std::optional<PlanFlags> &planning) {
  if (!planning || planning->planFile.empty())
    return open(shape, planning);
  Expected<PlanFile> file = PlanFile::read(planning->planFile);
  if (!file)
    return file.takeError();
  if (shape.model.empty() && shape.config.empty()) {
    Expected<std::vector<ModelFlags>> shapes = file->listSources();
    if (!shapes)
      return shapes.takeError();
    return startFromAny(*shapes, *planning);
  }
  // Another model may not take the plan's shapes, and is better refused with
  // how it differs.
  if (file->json.get("model"))
    if (auto compilation =
            llvm::expectedToOptional(open(file->complete(shape), planning)))
      return std::move(*compilation);
  return open(shape, planning);
}

//===----------------------------------------------------------------------===//
// Questions
//===----------------------------------------------------------------------===//

std::vector<Column> Compilation::getColumns() {
  std::vector<Column> columns;
  module->walk([&](InputOp op) {
    RankedTensorType type = getTensorType(op);
    Column::Type kind = type.getElementType().isInteger(1)
                            ? Column::Type::Bool
                            : Column::Type::Integer;
    columns.push_back(
        {op.getName().str(), isFloatTensor(op) ? Column::Type::Float : kind,
         type.getShape().drop_front(), op.getLimit(), op.getIgnored()});
  });
  return columns;
}

llvm::json::Object Compilation::getCompleteConfig() {
  auto json = llvm::expectedToOptional(llvm::json::parse(shape.config));
  if (!json || !json->getAsObject())
    return {};
  llvm::json::Object config = std::move(*json->getAsObject());
  for (const auto &[key, size] : listNativeSizes(shape.config, *context))
    config[key.str()] = size;
  return config;
}

Expected<Tokenizer> Compilation::makeTokenizer() {
  std::vector<Column> columns = getColumns();
  // Only a mask tells where a prompt ends, whether or not the model takes one.
  if (shape.rollout > 0 && columns.size() == 1)
    columns.push_back(
        {"attention_mask", Column::Type::Integer, columns[0].row});
  return Tokenizer::forInputs(source, shape, getFile(*module, kConfigFile),
                              columns);
}

void Compilation::print(raw_ostream &stream) {
  module->print(stream, OpPrintingFlags().assumeVerified());
}

std::vector<std::string> Compilation::describeInputs() {
  std::string ir;
  llvm::raw_string_ostream stream(ir);
  print(stream);
  std::vector<std::string> inputs{ir,
                                  llvm::formatv("{0}", toJSON(cluster)),
                                  givenPlan,
                                  flags.memory,
                                  flags.hostMemory,
                                  flags.pins,
                                  flags.optimizer,
                                  policyText,
                                  flags.ghostBatch ? "ghost-batch" : "",
                                  flags.poison ? "poison" : ""};
  for (const auto *list :
       {&flags.cuts, &flags.keep, &flags.swap, &flags.recompute}) {
    inputs.push_back(std::to_string(list->size()));
    llvm::append_range(inputs, *list);
  }
  return inputs;
}

Error Compilation::checkData(const std::filesystem::path &path) {
  std::vector<program::Input> inputs;
  module->walk([&](InputOp op) {
    RankedTensorType type = getTensorType(op);
    program::Input &input = inputs.emplace_back();
    input.name = op.getName();
    input.sharding.shape = type.getShape();
    input.type = emit::getDType(type.getElementType());
    input.limit = op.getLimit();
    input.ignored = op.getIgnored();
  });
  // The trainer will check that it knows where documents end.
  runtime::DataOptions options{.path = path, .eosToken = 0};
  return catchRuntimeError([&] {
    runtime::Dataset({}, inputs, options, /*seed=*/0).checkLeadingRows();
  });
}

//===----------------------------------------------------------------------===//
// Planning and building
//===----------------------------------------------------------------------===//

Error Compilation::dropTraining(StringRef entry) {
  if (!givenPlan.empty())
    return Error::success();
  PassManager passes(module->getContext());
  passes.addPass(createDropTrainingPass({entry.str()}));
  return run(passes, *module);
}

std::string Compilation::withSource(StringRef plan) const {
  return withField(plan, "source", recordSource(shape, flags));
}

Expected<std::string> Compilation::plan() {
  if (!planText.empty())
    return planText;
  PlanPassOptions options;
  options.memory = flags.memory;
  options.hostMemory = flags.hostMemory;
  options.cuts = llvm::to_vector(flags.cuts);
  options.keep = llvm::to_vector(flags.keep);
  options.swap = llvm::to_vector(flags.swap);
  options.recompute = llvm::to_vector(flags.recompute);
  options.policyFile = flags.policyFile;
  options.pins = flags.pins;
  if (!flags.trainer.empty()) {
    if (source.isIr() && getFile(*module, kConfigFile).empty())
      return makeError("--for {0} is for models of PyTorch, but {1} is IR with "
                       "no config; give a config.json or a .pt2, or drop --for",
                       flags.trainer, source.getName());
    options.pins += ",for=" + flags.trainer;
  }
  options.ghostBatch = flags.ghostBatch;
  options.planFile = flags.planFile;
  if (!flags.cluster.empty())
    options.cluster = flags.cluster;
  if (!flags.optimizer.empty())
    options.optimizer = flags.optimizer;

  PassManager passes(module->getContext());
  addStepPasses(passes, /*withForwardOnly=*/flags.builds,
                /*forGpus=*/cluster.target == Target::Cuda);
  passes.addPass(createPlanPass(options, flags.withDetail));
  if (Error error = run(passes, *module))
    return error;
  planText = withSource(getFile(*module, kPlanFile));
  setFile(*module, kPlanFile, planText);
  return planText;
}

Expected<llvm::json::Object> Compilation::planAsObject() {
  Expected<std::string> text = plan();
  if (!text)
    return text.takeError();
  return parseWithoutDetail(*text);
}

Error Compilation::emit(const std::string &output) {
  PassManager passes(module->getContext());
  addProgramPasses(passes);
  if (flags.poison)
    passes.addPass(createPoisonPass());
  passes.addPass(createEmitPass({output}));
  return run(passes, *module);
}
