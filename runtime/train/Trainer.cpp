//===- Trainer.cpp - The training loop of one rank ------------------------===//

#include "runtime/train/Trainer.h"

#include "runtime/support/Text.h"
#include "runtime/train/Agreement.h"
#include "runtime/train/Checkpoint.h"
#include "runtime/train/FinalSave.h"
#include "runtime/train/Profiler.h"
#include "runtime/train/Progress.h"
#include "runtime/train/RunFile.h"
#include "runtime/train/StepSettings.h"
#include "runtime/train/Stepper.h"

#include <cmath>
#include <iostream>

namespace oslo::runtime {
namespace {

using namespace program;

/// Lets an overflow pass while the loss scale can be lowered.
void checkFinite(const StepRecord &record, RunFile &runFile) {
  bool lossIsFinite = std::isfinite(record.loss);
  if (lossIsFinite && (!record.isSkipped() || record.scaling.canBackOff()))
    return;
  std::optional<float> scale = record.scaling.scale;
  std::string message = concat(
      "the ", lossIsFinite ? "gradient norm" : "loss", " of step ", record.step,
      " is ",
      std::isnan(lossIsFinite ? record.gradNorm : record.loss) ? "not a number"
                                                               : "infinite",
      lossIsFinite && scale ? concat(" even at a loss scale of ", *scale) : "",
      ", so training stopped without saving; ",
      record.step == 1 ? "check the weights and the data"
                       : "try a lower --lr, or a --warmup",
      scale ? ", or build with --dtype bf16, whose range is wider" : "");
  runFile.noteDivergence(record.step, message);
  fail(message);
}

std::string describeStart(const Job &job) {
  if (job.start.stepsDone > 0)
    return concat("the checkpoint of step ", job.start.stepsDone);
  const auto &[model, adapter] = job.weights;
  return (model.empty()
              ? concat("random weights (seed ", job.options.run.seed, ")")
              : model.string()) +
         (adapter.empty() ? "" : " and " + adapter.string());
}

void announce(const Program &program, const Job &job) {
  int ranks = numRanks(program.mesh);
  std::cout << "training " << program.model << " on " << ranks
            << (program.target == Target::Cpu ? " CPU rank" : " GPU")
            << (ranks == 1 ? "" : "s") << " from " << describeStart(job)
            << std::endl;
}

void announceProfile(const Job &job) {
  auto [first, last] = job.profiled;
  if (job.profiled.size() == 0)
    std::cout
        << "profiled nothing, as those steps were done before this run resumed";
  else
    std::cout << "wrote the trace of "
              << (first == last ? concat("step ", first)
                                : concat("steps ", first, " to ", last))
              << " to " << (job.options.saving.out / kProfileFile).string()
              << ", which Perfetto opens";
  std::cout << std::endl;
}

bool wantsCheckpoint(const Job &job, int64_t stepsDone) {
  int64_t every = job.options.saving.every;
  return every > 0 && (stepsDone % every == 0 || stepsDone == job.totalSteps);
}

} // namespace

void fit(const Rank &rank, Job &job, int terminalColumns) {
  const std::filesystem::path &out = job.options.saving.out;
  std::optional<StepLog> log;
  if (rank.isLeader()) {
    log.emplace(out / "log.jsonl", job.start.stepsDone);
    announce(rank.program, job);
  }
  RunFile runFile(rank, job);
  loadState(rank, job.start, job.options.run.seed);
  std::vector<SavedTensor> weights = weightsToSave(rank.program, job.start);
  // Unmapping lets the disk take back a checkpoint once it is replaced.
  job.start.parameters.clear();
  job.start.carried.clear();

  LossScaling scaling = job.start.scaling;
  Stepper stepper(rank, job);
  Progress progress(stdout, terminalColumns, job.totalSteps);
  std::optional<Profiler> profiler;
  if (job.profiled.size() > 0)
    profiler.emplace(rank, job.profiled, out);
  // Otherwise the first step's time would include the slowest rank's loading.
  uint64_t hostBytes = rank.communicator.maxOverRanks(rank.device.hostBytes());
  for (int64_t step = job.start.stepsDone; step < job.totalSteps; ++step) {
    bool isProfiled = profiler && job.profiled.contains(step + 1);
    StepRecord record =
        stepper.run(step, learningRate(job.options, step, job.totalSteps),
                    scaling, isProfiled && profiler->begin());
    Agreement agreed = agree(rank.communicator,
                             Agreement{.peakBytes = rank.device.peakBytes()});
    record.peakBytes = agreed.peakBytes;
    record.hostBytes = hostBytes;
    if (isProfiled)
      runFile.noteProfile(profiler->end(record.step));
    if (step == job.start.stepsDone || record.step == job.totalSteps)
      runFile.noteMemory();
    checkFinite(record, runFile);
    scaling.update(record.isSkipped(), job.options.optimizer.growthInterval);
    record.scaling.goodSteps = scaling.goodSteps;
    record.scaling.skippedSteps = scaling.skippedSteps;
    if (log) {
      log->append(record);
      progress.show(record);
    }
    if (wantsCheckpoint(job, record.step))
      saveCheckpoint(rank, weights, record.step, scaling, job.identity,
                     out / kCheckpointFile);
  }
  if (rank.isLeader() && scaling.skippedSteps > 0)
    std::cout << scaling.skippedSteps << " of " << job.totalSteps
              << " steps were skipped, as their gradients overflowed"
              << std::endl;
  if (rank.isLeader() &&
      (job.options.run.profile || job.options.run.profileSteps))
    announceProfile(job);
  if (!job.options.saving.savesModel)
    return rank.communicator.barrier();
  saveOutput(rank, job, std::move(weights));
}

} // namespace oslo::runtime
