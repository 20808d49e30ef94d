//===- CompilePipeline.cpp - All passes as --oslo-compile -----------------===//

#include "tools/oslo-opt/CompilePipeline.h"

#include "dialects/oslo/Files.h"
#include "passes/driver/Pipeline.h"
#include "passes/plan/cluster/Cluster.h"
#include "passes/plan/json/PlanText.h"
#include "passes/plan/json/Summary.h"
#include "passes/simplify/Simplify.h"
#include "tools/oslo-opt/ImportPass.h"
#include "tools/report/ReportFiles.h"

#include "llvm/Support/JSON.h"

using namespace mlir;
using namespace oslo;

namespace {
struct ReportPass : PassWrapper<ReportPass, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(ReportPass)

  ReportPass() = default;
  ReportPass(const ReportPass &other)
      : PassWrapper(other), inputs(other.inputs) {}

  StringRef getArgument() const override { return "oslo-report"; }
  StringRef getDescription() const override {
    return "Write the plan's report, and fail if the plan does not fit";
  }

  llvm::Error write(StringRef plan) const;
  /// Runs before any pass does, so before the search.
  LogicalResult initialize(MLIRContext *context) override;
  void runOnOperation() override;

  std::vector<NamedFile> inputs;
  Option<std::string> output{
      *this, "output",
      llvm::cl::desc("a .html, .json or .trace.json file, a text file, or - "
                     "for standard output")};
};

struct CompileOptions : PassPipelineOptions<CompileOptions> {
  Option<std::string> cluster{*this, "cluster", llvm::cl::init("local"),
                              llvm::cl::desc("as for --oslo-plan")};
  Option<std::string> memory{*this, "memory",
                             llvm::cl::desc("as for --oslo-plan")};
  Option<std::string> hostMemory{*this, "host-memory",
                                 llvm::cl::desc("as for --oslo-plan")};
  ListOption<std::string> cuts{*this, "cut",
                               llvm::cl::desc("as for --oslo-plan")};
  ListOption<std::string> keep{*this, "keep",
                               llvm::cl::desc("as for --oslo-plan")};
  ListOption<std::string> swap{*this, "swap",
                               llvm::cl::desc("as for --oslo-plan")};
  ListOption<std::string> recompute{*this, "recompute",
                                    llvm::cl::desc("as for --oslo-plan")};
  Option<std::string> policy{*this, "policy",
                             llvm::cl::desc("as for --oslo-plan")};
  Option<std::string> pins{*this, "pin", llvm::cl::desc("as for --oslo-plan")};
  Option<bool> ghostBatch{*this, "ghost-batch",
                          llvm::cl::desc("as for --oslo-plan")};
  Option<std::string> optimizer{*this, "optimizer", llvm::cl::init("adamw"),
                                llvm::cl::desc("as for --oslo-plan")};
  Option<std::string> plan{*this, "plan", llvm::cl::desc("as for --oslo-plan")};
  ListOption<std::string> freeze{*this, "freeze",
                                 llvm::cl::desc("the names of --oslo-freeze")};
  Option<bool> forwardOnly{
      *this, "forward-only",
      llvm::cl::desc("as for --oslo-segment; by default, if there is an emit")};
  Option<std::string> alone{
      *this, "to", llvm::cl::desc("as for --oslo-drop-training, if given")};
  Option<std::string> report{*this, "report",
                             llvm::cl::desc("the output of --oslo-report")};
  Option<std::string> emit{*this, "emit",
                           llvm::cl::desc("the planned binary to write")};
};
} // namespace

llvm::Error ReportPass::write(StringRef plan) const {
  if (plan.empty())
    return llvm::createStringError("there is no plan; run --oslo-plan first");
  if (!output.empty())
    if (llvm::Error error = writeReport(findReportForm(output), plan, output))
      return error;

  llvm::Expected<llvm::json::Object> object = parsePlanText(plan);
  if (!object)
    return object.takeError();
  llvm::json::Value json = std::move(*object);
  std::string problem;
  if (JsonReader root(json, problem); !root["fits"].flag())
    return llvm::createStringError(describeShortfall(root));
  return llvm::Error::success();
}

LogicalResult ReportPass::initialize(MLIRContext *context) {
  llvm::Error error = checkDistinct({{"the report", output}}, inputs);
  if (error || (error = checkWritable(output)))
    return emitError(UnknownLoc::get(context),
                     llvm::toString(std::move(error)));
  return success();
}

void ReportPass::runOnOperation() {
  if (llvm::Error error = write(getFile(getOperation(), kPlanFile))) {
    emitError(UnknownLoc::get(&getContext()), llvm::toString(std::move(error)));
    signalPassFailure();
  }
}

/// The planner reports a cluster that cannot be read.
static bool hasGpus(StringRef name) {
  std::optional<Cluster> cluster = llvm::expectedToOptional(parseCluster(name));
  return cluster && cluster->target == Target::Cuda;
}

static void buildPipeline(OpPassManager &passes,
                          const CompileOptions &options) {
  bool forGpus = hasGpus(options.cluster);
  passes.addPass(createImportPass(forGpus ? "bf16" : "f32"));
  addMetricsPass(passes);
  if (!options.freeze.empty())
    passes.addPass(createFreezePass({llvm::to_vector(options.freeze)}));
  if (!options.alone.empty())
    passes.addPass(createDropTrainingPass({options.alone}));
  addStepPasses(passes,
                options.forwardOnly.hasValue() ? options.forwardOnly
                                               : !options.emit.empty(),
                forGpus);
  passes.addPass(
      createPlanPass({.cluster = options.cluster,
                      .memory = options.memory,
                      .hostMemory = options.hostMemory,
                      .cuts = llvm::to_vector(options.cuts),
                      .keep = llvm::to_vector(options.keep),
                      .swap = llvm::to_vector(options.swap),
                      .recompute = llvm::to_vector(options.recompute),
                      .policyFile = options.policy,
                      .pins = options.pins,
                      .ghostBatch = options.ghostBatch,
                      .optimizer = options.optimizer,
                      .planFile = options.plan}));
  auto report = std::make_unique<ReportPass>();
  report->output = options.report.getValue();
  report->inputs = {{"the cluster", options.cluster},
                    {"the policies", options.policy},
                    {"the plan", options.plan}};
  passes.addPass(std::move(report));
  addProgramPasses(passes);
  if (!options.emit.empty())
    passes.addPass(createEmitPass({options.emit}));
}

void oslo::registerCompilePipeline() {
  PassRegistration<ReportPass>();
  PassPipelineRegistration<CompileOptions>(
      "oslo-compile", "Take a model to a report and a planned binary",
      buildPipeline);
}
