//===- Job.cpp - Everything a run reads, opened and checked ---------------===//

#include "runtime/train/Job.h"

#include "runtime/support/Text.h"
#include "runtime/train/Adapter.h"
#include "runtime/train/Checkpoint.h"

#include <algorithm>
#include <cerrno>
#include <unistd.h>

namespace oslo::runtime {
namespace {

namespace fs = std::filesystem;

StartingState resume(const program::Program &program, const Job &job,
                     const fs::path &checkpoint) {
  if (!job.options.saving.resume)
    fail(checkpoint, " belongs to an earlier run; add --resume to go on with "
                     "it, or choose another --out");
  StartingState state = openCheckpoint(program, job.identity, checkpoint);
  if (state.stepsDone > job.totalSteps)
    fail(checkpoint, " is at step ", state.stepsDone,
         ", past this run's total of ", job.totalSteps, "; raise --steps");
  return state;
}

StartingState findStart(const program::Program &program, const Job &job,
                        Job::Checks checks) {
  std::error_code ignored;
  if (fs::path checkpoint = job.options.saving.out / kCheckpointFile;
      fs::exists(checkpoint, ignored))
    return resume(program, job, checkpoint);
  const auto &[model, adapter] = job.weights;
  StartingState state;
  if (model.empty()) {
    state = stateFromSeed(program);
  } else {
    TensorMap tensors = openWeights(model);
    state = stateFromWeights(program, tensors, model);
    if (checks == Job::Checks::Contents)
      checkTiedWeights(state, tensors, model);
  }
  if (!adapter.empty())
    openAdapter(program, adapter, state);
  return state;
}

/// By default the third to the fifth of those to come, as the first ones touch
/// pages and load code. A short run gives its last steps.
StepRange chooseProfiledSteps(const Job &job) {
  int64_t next = job.start.stepsDone + 1, total = job.totalSteps;
  if (const std::optional<StepRange> &asked = job.options.run.profileSteps) {
    if (asked->first > total)
      throw UsageError(concat("--profile-steps starts at step ", asked->first,
                              ", but this run ends at step ", total));
    // The command that began a run may resume it, when those steps are done.
    return {std::max(next, asked->first), std::min(total, asked->last)};
  }
  if (!job.options.run.profile || next > total)
    return {};
  int64_t last = std::min(total, next + 4);
  return {std::min(last, std::max(next + 1, last - 2)), last};
}

void makeOutputFolder(const fs::path &folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error || ::access(folder.c_str(), W_OK) != 0)
    fail("cannot write to the folder ", folder, ": ",
         describeErrno(error ? error.value() : errno));
}

} // namespace

Job::Job(const program::Program &program, const FitOptions &options,
         Checks checks)
    : options(options), weights(findLastWeights(options.weights.paths)),
      dataset(program, program.inputs, options.data, options.run.seed),
      identity(dataset.identity()) {
  if (!options.run.steps && !dataset.stepsPerEpoch())
    throw UsageError("the data has no length; add --steps N");
  totalSteps =
      options.run.steps ? *options.run.steps : *dataset.stepsPerEpoch();
  identity["optimizer"] =
      program.optimizer == program::Optimizer::AdamW ? "adamw" : "sgd";
  if (!program.scalesLoss && !options.optimizer.scalingFlag.empty())
    throw UsageError(concat(options.optimizer.scalingFlag,
                            " is for f16, but this trainer does not scale its "
                            "loss; drop the flag, or build with --dtype f16"));
  dataset.checkFullBatches(totalSteps);
  start = findStart(program, *this, checks);
  position = dataset.positionAfter(start.stepsDone);
  profiled = chooseProfiledSteps(*this);
  if (!program.scalesLoss)
    start.scaling.scale.reset();
  else if (!start.scaling.scale)
    start.scaling.scale = options.optimizer.lossScale;
  if (checks == Checks::Contents)
    dataset.checkLeadingRows();
  makeOutputFolder(options.saving.out);
}

} // namespace oslo::runtime
