//===- SimulatePass.cpp - The simulator as --exec-simulate ----------------===//

#include "tools/oslo-opt/SimulatePass.h"

#include "dialects/exec/Programs.h"
#include "passes/plan/simulate/Recording.h"
#include "passes/plan/simulate/Simulator.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace oslo;
using llvm::formatv;

namespace {
struct SimulatePass : PassWrapper<SimulatePass, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(SimulatePass)

  SimulatePass() = default;
  SimulatePass(const SimulatePass &other) : PassWrapper(other) {}

  StringRef getArgument() const override { return "exec-simulate"; }
  StringRef getDescription() const override {
    return "Print the predicted time of a program's step on a cluster";
  }

  FailureOr<Simulation> run(exec::ProgramOp program) const;
  void runOnOperation() override;

  Option<std::string> cluster{*this, "cluster", llvm::cl::init("local"),
                              llvm::cl::desc("as for --oslo-plan")};
  Option<bool> timeline{*this, "timeline",
                        llvm::cl::desc("also print what each lane does")};
};
} // namespace

static std::string inMilliseconds(double seconds) {
  return formatv("{0:f3} ms", 1e3 * seconds);
}

static std::string spellAxes(AxisSet axes) {
  return llvm::join(llvm::map_to_vector(listAxes(axes), stringifyAxis), ", ");
}

static void print(const StageSimulation &stage) {
  raw_ostream &out = llvm::outs();
  for (const TimeTerm &term : kTimeTerms)
    if (double seconds = stage.time.*term.seconds; seconds > 0)
      out << formatv("  {0}: {1}\n", term.key, inMilliseconds(seconds));
  if (stage.bubbleSeconds > 0)
    out << "  of which bubble: " << inMilliseconds(stage.bubbleSeconds) << "\n";
  for (const Traffic &traffic : stage.traffic)
    out << formatv("  {0:f0} {1}{2}: {3:f0} bytes in {4}, exposed {5}\n",
                   traffic.count, traffic.kind,
                   traffic.axes ? " over " + spellAxes(traffic.axes) : "",
                   traffic.bytes, inMilliseconds(traffic.seconds),
                   inMilliseconds(traffic.exposedSeconds));
}

/// The compute lane and then the others, of a body that begins at `origin`.
static void print(const Recording &timeline, const Recording::Body &body,
                  int64_t origin, unsigned depth) {
  raw_ostream &out = llvm::outs();
  for (const Slice &slice :
       llvm::concat<const Slice>(body.parts, body.traffic)) {
    const Activity &activity = timeline.activities[slice.activity];
    int64_t start = origin + slice.start;
    out.indent(2 * depth) << formatv(
        "{0} to {1}: {2}", inMilliseconds(double(start) * kTick),
        inMilliseconds(double(start + slice.ticks) * kTick),
        activity.getKindName());
    if (!activity.name.empty())
      out << " " << activity.name;
    if (activity.axes)
      out << " over " << spellAxes(activity.axes);
    for (int64_t stage : activity.to)
      out << " to " << stage;
    for (int64_t stage : activity.from)
      out << " from " << stage;
    if (slice.microbatch)
      out << " of micro-batch " << *slice.microbatch;
    out << "\n";
    if (slice.body)
      print(timeline, *timeline.bodies[*slice.body], start, depth + 1);
  }
}

FailureOr<Simulation> SimulatePass::run(exec::ProgramOp program) const {
  llvm::Expected<Cluster> devices = parseCluster(cluster);
  if (!devices)
    return emitError(program.getLoc(), toString(devices.takeError()));
  int64_t ranks =
      program.getMesh().getSize(kStageAxes) * program.getMesh().getPp();
  if (devices->target != program.getTarget() || devices->devices < ranks)
    return emitError(program.getLoc())
           << "the cluster has " << devices->devices << " "
           << stringifyTarget(devices->target) << " devices, wanted " << ranks
           << " for " << stringifyTarget(program.getTarget());
  return simulate(program, *devices, timeline);
}

void SimulatePass::runOnOperation() {
  auto programs = exec::getPrograms(getOperation(), exec::Offsets::Either);
  if (failed(programs))
    return signalPassFailure();
  for (exec::ProgramOp program : *programs) {
    FailureOr<Simulation> simulation = run(program);
    if (failed(simulation))
      return signalPassFailure();
    llvm::outs() << formatv("{0}: {1}\n", program.getSymName(),
                            inMilliseconds(simulation->seconds));
    for (auto [index, stage] : llvm::enumerate(simulation->stages)) {
      llvm::outs() << "stage " << index << "\n";
      print(stage);
      if (const Recording *played = simulation->timeline.get())
        print(*played, played->stages[index], /*origin=*/0, /*depth=*/1);
    }
  }
  markAllAnalysesPreserved();
}

void oslo::registerSimulatePass() { PassRegistration<SimulatePass>(); }
