//===- Job.cpp - Everything a run reads, opened and checked ---------------===//

#include "runtime/train/Job.h"

#include "runtime/support/Text.h"
#include "runtime/train/Restore.h"

#include <algorithm>

namespace oslo::runtime {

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
  start = findStart(program, weights, options.saving, identity,
                    checks == Checks::Contents);
  if (start.stepsDone > totalSteps)
    fail(start.checkpoint->folder, " is at step ", start.stepsDone,
         ", past this run's total of ", totalSteps, "; raise --steps");
  profiled = chooseProfiledSteps(*this);
  if (checks == Checks::Contents)
    dataset.checkLeadingRows();
  makeFolder(options.saving.out);
}

} // namespace oslo::runtime
