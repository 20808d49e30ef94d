//===- Compilation.cpp - One model's way through the passes ---------------===//

#include "tools/oslo/Compilation.h"

#include "dialects/oslo/Files.h"
#include "dialects/oslo/OsloOps.h"
#include "passes/Passes.h"
#include "passes/Pipeline.h"
#include "passes/emit/Conversions.h"
#include "runtime/train/Dataset.h"
#include "tools/import/Messages.h"
#include "tools/import/System.h"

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
static Error adaptModel(const CommandLine &line, ModuleOp module) {
  PassManager passes(module.getContext());
  if (line.experts)
    passes.addPass(createMakeExpertsPass(
        {*line.experts, line.topK.value_or(MakeExpertsPassOptions().topK)}));
  if (line.capacityFactor)
    passes.addPass(createLimitExpertsPass({*line.capacityFactor}));
  if (line.balanceLoss)
    passes.addPass(createBalanceExpertsPass({*line.balanceLoss}));
  if (line.loraRank)
    passes.addPass(createLoraPass({.rank = *line.loraRank,
                                   .targets = line.loraTargets,
                                   .alpha = line.loraAlpha.value_or(0),
                                   .dropout = line.loraDropout.value_or(0)}));
  if (!line.freeze.empty())
    passes.addPass(createFreezePass({llvm::to_vector(line.freeze)}));
  return run(passes, module);
}

Expected<Compilation> Compilation::start(const CommandLine &line,
                                         const ModelSource &source,
                                         MLIRContext &context) {
  DialectRegistry registry;
  registerDialects(registry);
  context.appendDialectRegistry(registry);
  context.loadAllAvailableDialects();

  Compilation compilation(line);
  if (line.command != Command::Import)
    if (Error error = compilation.findCluster())
      return error;
  if (!line.policyFile.empty())
    if (Error error =
            readFile(line.policyFile).moveInto(compilation.policyText))
      return error;
  bool isOnGpus = compilation.cluster.target == Target::Cuda;
  ImportOptions options{
      .batch = line.batch,
      .sequence = line.sequence,
      .element = line.dtype.empty() ? Type() : parseType(line.dtype, &context),
      .defaultElement = parseType(isOnGpus ? "bf16" : "f32", &context),
      .overrides = line.overrides,
      .data = line.data,
      .importer = line.importer,
      .inEvalMode = line.mode == "eval",
      .raw = line.raw,
      .parameters = line.parameters};
  if (Error error =
          importModel(source, options, context).moveInto(compilation.module))
    return error;
  if (Error error = adaptModel(line, *compilation.module))
    return error;
  return compilation;
}

static Expected<Cluster> readPlannedCluster(StringRef planJson) {
  Expected<llvm::json::Value> plan = llvm::json::parse(planJson);
  if (!plan)
    return plan.takeError();
  const llvm::json::Object *fields = plan->getAsObject();
  const llvm::json::Value *cluster = fields ? fields->get("cluster") : nullptr;
  if (!cluster)
    return makeError("it has no cluster; write one with 'oslo plan --json'");
  return readCluster(*cluster);
}

Error Compilation::findCluster() {
  if (line.planFile.empty())
    return parseCluster(line.cluster.empty() ? PlanPassOptions().cluster
                                             : line.cluster)
        .moveInto(cluster);
  if (Error error = readFile(line.planFile).moveInto(givenPlan))
    return error;
  if (Error error = readPlannedCluster(givenPlan).moveInto(cluster))
    return makeError("\"{0}\" is no plan: {1}", line.planFile,
                     toString(std::move(error)));
  return Error::success();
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
                                  line.memory,
                                  line.hostMemory,
                                  line.pins,
                                  line.optimizer,
                                  policyText,
                                  line.ghostBatch ? "ghost-batch" : "",
                                  line.poison ? "poison" : ""};
  for (const auto *list :
       {&line.cuts, &line.keep, &line.swap, &line.recompute}) {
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
  return catchRuntimeError(
      [&] { runtime::Dataset(inputs, path).checkLeadingRows(); });
}

Expected<std::string> Compilation::plan() {
  PlanPassOptions options;
  options.memory = line.memory;
  options.hostMemory = line.hostMemory;
  options.cuts = llvm::to_vector(line.cuts);
  options.keep = llvm::to_vector(line.keep);
  options.swap = llvm::to_vector(line.swap);
  options.recompute = llvm::to_vector(line.recompute);
  options.policyFile = line.policyFile;
  options.pins = line.pins;
  options.ghostBatch = line.ghostBatch;
  options.planFile = line.planFile;
  if (!line.cluster.empty())
    options.cluster = line.cluster;
  if (!line.optimizer.empty())
    options.optimizer = line.optimizer;

  PassManager passes(module->getContext());
  addStepPasses(passes);
  passes.addPass(createPlanPass(options));
  if (Error error = run(passes, *module))
    return error;
  return getFile(*module, kPlanFile).str();
}

Error Compilation::emit(const std::string &output) {
  PassManager passes(module->getContext());
  addProgramPasses(passes);
  if (line.poison)
    passes.addPass(createPoisonPass());
  passes.addPass(createEmitPass({output}));
  return run(passes, *module);
}
