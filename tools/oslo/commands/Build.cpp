//===- Build.cpp - `oslo build` -------------------------------------------===//

#include "tools/oslo/BatchScript.h"
#include "tools/oslo/Bundle.h"
#include "tools/oslo/Compilation.h"
#include "tools/oslo/Output.h"
#include "tools/support/Files.h"

using namespace llvm;
using namespace oslo;

namespace {
struct BuildCommand : Command {
  BuildCommand();
  Error check() override;
  Error run() override;

  ModelFlags shape;
  PlanFlags planning;
  std::string output;
  bool writesScript = false, bundles = false;
};
} // namespace

BuildCommand::BuildCommand() {
  name = "build";
  usage = "MODEL [flags] -o trainer";
  summary = "Plan, and compile a binary that trains the model";
  examples = {
      "oslo build gpt2/ --batch 8 --seq 128 --cluster local:4 -o trainer",
      "oslo build --plan plan.json -o trainer --slurm"};
  configSections = {"plan", "build"};
  shape.addTo(*this);
  planning.addBuildFlagsTo(*this);
  flags.push_back(
      {"-o", "FILE", storeText(output), "where the binary goes (required)"});
  flags.push_back({"--slurm", "", storeSwitch(writesScript),
                   "also write FILE.sbatch, a job that saves before its\ntime "
                   "limit, requeues and resumes"});
  flags.push_back({"--bundle", "", storeSwitch(bundles),
                   "copy the libraries that it needs, such as cuBLASLt and\n"
                   "NCCL, into oslo-libs beside it"});
}

Error BuildCommand::check() {
  if (Error error = planning.check(*this, shape))
    return error;
  return output.empty() ? lacks("output") : Error::success();
}

Error BuildCommand::run() {
  std::string script = output + ".sbatch";
  SmallVector<NamedFile> outputs{{"-o", output}};
  if (writesScript)
    outputs.push_back({"--slurm", script});
  if (Error error = planning.checkFiles(shape, outputs))
    return error;
  Expected<Compilation> compilation = Compilation::start(shape, planning);
  if (!compilation)
    return compilation.takeError();
  if (Error error = createParentFolders(output))
    return error;
  if (Error error = reportPlan(planning.report, compilation->plan()))
    return error;
  if (Error error = compilation->emit(output))
    return error;
  if (bundles)
    if (Error error = bundleLibraries(output))
      return error;
  if (!writesScript)
    return Error::success();
  Expected<json::Object> plan = compilation->planAsObject();
  if (!plan)
    return plan.takeError();
  return writeFile(script,
                   formatBatchScript(output, compilation->getCluster(), *plan));
}

std::unique_ptr<Command> oslo::makeBuildCommand() {
  return std::make_unique<BuildCommand>();
}
