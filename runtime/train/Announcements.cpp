//===- Announcements.cpp - What a run says at its start and end -----------===//

#include "runtime/train/Announcements.h"

#include "runtime/checkpoint/RunFolder.h"
#include "runtime/profile/Profiler.h"
#include "runtime/support/Text.h"

#include <iostream>

namespace oslo::runtime {

using Reason = Outcome::Reason;

std::string describeWeights(const WeightPaths &weights, uint64_t seed) {
  const auto &[model, adapter] = weights;
  return (model.empty() ? concat("random weights (seed ", seed, ")")
                        : model.string()) +
         (adapter.empty() ? "" : " and " + adapter.string());
}

void announce(std::string_view doing, const program::Program &program,
              const std::string &start) {
  int ranks = program::numRanks(program.mesh);
  std::cout << doing << " " << program.model << " on " << ranks
            << (program.target == program::Target::Cpu ? " CPU rank" : " GPU")
            << (ranks == 1 ? "" : "s") << " from " << start << std::endl;
}

void announceStart(const program::Program &program, const Job &job,
                   const Steering &steering, bool isFinished) {
  announce("training", program,
           job.start.stepsDone > 0
               ? concat("the checkpoint of step ", job.start.stepsDone)
               : describeWeights(job.weights, job.options.run.seed));
  std::cout << (isFinished ? "no steps are left\n" : job.groups.summary());
  if (const std::string &metric = steering.droppedMetric(); !metric.empty())
    std::cerr << concat("warning: the best step so far was that of ", metric,
                        ", which this run does not watch, so --keep-best and "
                        "--keep-last may delete it; pass the earlier --monitor "
                        "to go on with it\n");
  if (job.start.checkpoint && !findAverage(program) &&
      job.start.checkpoint->states.contains(kAverageState))
    std::cerr << "warning: the checkpoint has a moving average, which this run "
                 "drops; to keep it, stop and add --ema-decay, or build with "
                 "+ema\n";
  if (std::optional<double> held = steering.rate.heldRate())
    std::cout << "the rate stays at " << *held
              << ", as a callback set it; another --lr ends that\n";
  std::cout << std::flush;
}

static void announceProfile(const Job &job, int64_t stepsDone) {
  StepRange traced{job.profiled.first, std::min(job.profiled.last, stepsDone)};
  if (job.profiled.size() == 0)
    std::cout << "profiled nothing, as those steps were done before this run "
                 "resumed\n";
  else if (traced.size() == 0)
    std::cout << "profiled nothing, as the run ended before step "
              << traced.first << "\n";
  else
    std::cout << "wrote the trace of "
              << (traced.size() == 1
                      ? concat("step ", traced.first)
                      : concat("steps ", traced.first, " to ", traced.last))
              << " to " << (job.options.saving.out / kProfileFile).string()
              << ", which Perfetto opens\n";
}

void announceEnd(const Job &job, const Outcome &outcome,
                 const Steering &steering, const LossScaling &scaling) {
  const FitOptions &options = job.options;
  RunFolder folder(options.saving.out);
  if (scaling.skippedSteps > 0)
    std::cout << scaling.skippedSteps << " of " << outcome.step
              << " steps were skipped, as their gradients overflowed\n";
  if (options.run.profile || options.run.profileSteps)
    announceProfile(job, outcome.step);
  if (outcome.reason != Reason::Finished)
    std::cout << "stopped after step " << outcome.step << ": "
              << outcome.message << "\n";
  if (outcome.isResumable())
    std::cout << "saved " << folder.checkpointAt(outcome.step).string()
              << "; add --resume to go on\n";
  if (std::optional<Steering::Best> best = steering.best())
    std::cout << "the best " << options.monitor.key << " was " << best->value
              << ", and is kept in " << folder.checkpointAt(best->step).string()
              << (options.optimizer.validatesAverage
                      ? "; it is that of the average, so export it with "
                        "--average\n"
                      : "\n");
  std::cout << std::flush;
}

Outcome describeEnding(Reason reason, int64_t step, const FitOptions &options) {
  Outcome outcome{reason, step, "it took all its steps"};
  if (int64_t checks = options.monitor.patience; reason == Reason::EarlyStop)
    outcome.message = concat(options.monitor.key, " did not improve in ",
                             checks, checks == 1 ? " check" : " checks");
  else if (reason == Reason::Callback)
    outcome.message = "a callback asked for it";
  else if (reason == Reason::Signal)
    outcome.message = "a signal asked for it";
  else if (reason == Reason::TimeLimit)
    outcome.message = "it reached its --time-limit";
  return outcome;
}

Outcome describeDivergence(const StepRecord &record,
                           const std::optional<Checkpoints::Saved> &kept) {
  bool lossIsFinite = std::isfinite(record.loss);
  std::optional<float> scale = record.lossScale;
  return {Reason::Diverged, record.step,
          concat("the ", lossIsFinite ? "gradient norm" : "loss", " of step ",
                 record.step, " is ",
                 std::isnan(lossIsFinite ? record.gradNorm : record.loss)
                     ? "not a number"
                     : "infinite",
                 lossIsFinite && scale
                     ? concat(" even at a loss scale of ", *scale)
                     : "",
                 kept ? concat(", so training stopped; --resume goes on from ",
                               kept->folder)
                      : ", so training stopped without saving",
                 kept && kept->step + 1 == record.step
                     ? ", whose weights gave that value; if they are at fault "
                       "and not the batch, delete it to go further back"
                     : "",
                 record.step == 1 ? "; check the weights and the data"
                                  : "; try a lower --lr, or a --warmup",
                 scale ? ", or build with --dtype bf16, whose range is wider"
                       : "")};
}

} // namespace oslo::runtime
