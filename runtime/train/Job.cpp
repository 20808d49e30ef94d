//===- Job.cpp - Everything a run reads, opened and checked ---------------===//

#include "runtime/train/Job.h"

#include "runtime/control/Schedule.h"
#include "runtime/control/Steering.h"
#include "runtime/save/Restore.h"
#include "runtime/support/Text.h"
#include "runtime/train/Evaluator.h"

#include <algorithm>

namespace oslo::runtime {

/// By default the third to the fifth of those to come, as the first ones touch
/// pages and load code. A short run gives its last steps.
static StepRange chooseProfiledSteps(const Job &job) {
  int64_t next = job.start.stepsDone + 1,
          total = job.totalSteps.value_or(INT64_MAX);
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

static std::optional<int64_t> countSteps(const RunOptions &options,
                                         std::optional<int64_t> stepsPerEpoch) {
  if (options.steps || !stepsPerEpoch)
    return options.steps;
  int64_t epochs = options.epochs.value_or(1), steps = 0;
  if (__builtin_mul_overflow(epochs, *stepsPerEpoch, &steps))
    throw UsageError(concat(epochs, " epochs of ", *stepsPerEpoch,
                            " steps are too many to count; lower --epochs"));
  return steps;
}

/// --drop-last holds for it only where a short batch cannot be run.
static Dataset openValidation(const program::Program &program,
                              const FitOptions &options, bool checksContents) {
  DataOptions data = options.data;
  data.path = options.validation.data;
  data.completesTokens = true;
  data.dropLast &= !program.needsFullBatches.empty();
  return openInOrder(program, program.evaluate.inputs, data, options.run.seed,
                     options.validation.batches, checksContents);
}

void Job::followStart() {
  std::optional<std::string> stored =
      start.entries.get<std::string>(kPositionEntry);
  position = stored ? DataPosition::parse(*stored) : DataPosition{};
  hasData = !start.entries.get<int64_t>(kDataEndEntry);
  profiled = chooseProfiledSteps(*this);
}

Job::Job(const program::Program &program, const FitOptions &options,
         Checks checks)
    : options(options), groups(program, options.optimizer, options.rate.peak),
      weights(findLastWeights(options.weights.paths)),
      dataset(program, program.inputs, options.data, options.run.seed),
      identity(dataset.identity()) {
  totalSteps = countSteps(options.run, dataset.stepsPerEpoch());
  checkSchedule(options.rate, totalSteps);
  std::vector<std::string> validationKeys;
  if (options.validation.isOn()) {
    validation = openValidation(program, options, checks == Checks::Contents);
    validationKeys = listMetrics(program, kValidationPrefix);
  }
  checkMetric(options.monitor, options.rate, validationKeys);
  identity["optimizer"] = optimizerName(program.optimizer);
  if (!program.scalesLoss && !options.optimizer.scalingFlag.empty())
    throw UsageError(concat(options.optimizer.scalingFlag,
                            " is for f16, but this trainer does not scale its "
                            "loss; drop the flag, or build with --dtype f16"));
  dataset.checkFullBatches(totalSteps);
  start = findStart(program, weights, options.saving, identity,
                    checks == Checks::Contents);
  if (totalSteps && start.stepsDone > *totalSteps)
    fail(start.checkpoint->folder, " is at step ", start.stepsDone,
         ", past this run's total of ", *totalSteps, "; raise ",
         options.run.epochs ? "--epochs" : "--steps");
  followStart();
  if (checks == Checks::Contents)
    dataset.checkLeadingRows();
  makeFolder(options.saving.out);
}

} // namespace oslo::runtime
