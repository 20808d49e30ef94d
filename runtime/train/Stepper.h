//===- Stepper.h - One step, from upload to metrics -------------*- C++ -*-===//

#ifndef OSLO_RUNTIME_TRAIN_STEPPER_H
#define OSLO_RUNTIME_TRAIN_STEPPER_H

#include "runtime/execute/Executor.h"
#include "runtime/feed/Feed.h"
#include "runtime/optim/LossScaling.h"
#include "runtime/train/Job.h"
#include "runtime/train/Statistics.h"

namespace oslo::runtime {

/// Runs steps without allocating.
class Stepper {
public:
  Stepper(const Rank &rank, Job &job);

  /// Takes the next batch. `step` counts from 0. `withMarks` is for a profile.
  /// The record has this rank's times, and no memory.
  StepRecord run(int64_t step, double rate, const LossScaling &scaling,
                 bool withMarks);

  /// Where the next step's batch lies.
  DataPosition position() const { return feed.position(); }

private:
  const Rank &rank;
  Job &job;
  Executor executor;
  Statistics statistics;
  Feed feed;
};

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_TRAIN_STEPPER_H
