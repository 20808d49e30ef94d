//===- Stepper.cpp - One step, from upload to metrics ---------------------===//

#include "runtime/train/Stepper.h"

#include "runtime/optim/StepSettings.h"
#include "runtime/support/Stopwatch.h"

#include <cmath>

namespace oslo::runtime {

Stepper::Stepper(const Rank &rank, Job &job)
    : rank(rank), job(job), executor(rank), statistics(rank),
      feed(job.dataset, rank, rank.stage().inputs) {
  if (!job.hasData)
    return;
  feed.start(job.position, job.totalSteps ? std::optional(*job.totalSteps -
                                                          job.start.stepsDone)
                                          : std::nullopt);
}

StepRecord Stepper::run(int64_t step, double rate, const LossScaling &scaling,
                        bool withMarks) {
  Stopwatch stopwatch;
  StepRecord record;
  Batch batch = feed.next();
  record.samples = batch.samples;
  record.dataStall = batch.waitSeconds;
  record.epoch = batch.epoch;
  record.endsEpoch = batch.endsEpoch;
  record.endsData = batch.isLast;
  if (withMarks)
    rank.device.mark(Lane::Compute);
  executor.runStep(stepSettings(job.options, rank.program.optimizer, step, rate,
                                record.samples, scaling),
                   withMarks);
  record.step = step + 1;
  record.loss = rank.downloadScalar(rank.stage().loss);
  record.gradNorm =
      std::sqrt(rank.downloadScalar(rank.stage().squaredGradNorm));
  record.statistics = statistics.collect();
  if (withMarks)
    rank.device.mark(Lane::Compute);
  record.seconds = stopwatch.seconds();
  record.learningRate = rate;
  record.lossScale = scaling.scale;
  return record;
}

} // namespace oslo::runtime
