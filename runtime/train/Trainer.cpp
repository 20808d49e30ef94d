//===- Trainer.cpp - The training loop of one rank ------------------------===//

#include "runtime/train/Trainer.h"

#include "runtime/support/Text.h"
#include "runtime/train/Agreement.h"
#include "runtime/train/Checkpoints.h"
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
void checkFinite(const StepRecord &record, RunFile &runFile,
                 Checkpoints &checkpoints) {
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
  checkpoints.dropAfter(record.step - 2);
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

} // namespace

void fit(const Rank &rank, Job &job, int terminalColumns) {
  const std::filesystem::path &out = job.options.saving.out;
  Checkpoints checkpoints(rank, job.options.saving, job.identity, job.start,
                          job.options.run.seed);
  // The checkpoint may have turned out to be damaged.
  job.profiled = chooseProfiledSteps(job);
  std::optional<StepLog> log;
  if (rank.isLeader()) {
    log.emplace(out / "log.jsonl", job.start.stepsDone);
    announce(rank.program, job);
  }
  RunFile runFile(rank, job);

  LossScaling scaling;
  if (rank.program.scalesLoss)
    scaling.scale = job.options.optimizer.lossScale;
  scaling.restore(job.start.entries);
  if (auto position = job.start.entries.get<std::string>("data_position"))
    job.position = DataPosition::parse(*position);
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
                             Agreement{.peakBytes = rank.device.peakBytes(),
                                       .wantsSave = checkpoints.isDue(step + 1),
                                       .saveStatus = checkpoints.status()});
    record.peakBytes = agreed.peakBytes;
    record.hostBytes = hostBytes;
    if (isProfiled)
      runFile.noteProfile(profiler->end(record.step));
    if (step == job.start.stepsDone || record.step == job.totalSteps)
      runFile.noteMemory();
    checkFinite(record, runFile, checkpoints);
    scaling.update(record.isSkipped(), job.options.optimizer.growthInterval);
    record.scaling.goodSteps = scaling.goodSteps;
    record.scaling.skippedSteps = scaling.skippedSteps;
    if (log) {
      log->append(record);
      progress.show(record);
    }
    checkpoints.settle(agreed.saveStatus);
    if (agreed.wantsSave ||
        (record.step == job.totalSteps && checkpoints.isEnabled())) {
      Entries entries;
      scaling.save(entries);
      entries.put("data_position", stepper.position().format());
      checkpoints.save(record.step, entries);
    }
  }
  checkpoints.finish();
  if (rank.isLeader() && scaling.skippedSteps > 0)
    std::cout << scaling.skippedSteps << " of " << job.totalSteps
              << " steps were skipped, as their gradients overflowed"
              << std::endl;
  if (rank.isLeader() &&
      (job.options.run.profile || job.options.run.profileSteps))
    announceProfile(job);
  if (!job.options.saving.savesModel)
    return rank.communicator.barrier();
  checkpoints.saveOutput();
}

} // namespace oslo::runtime
