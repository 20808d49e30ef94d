//===- Stepper.h - One step, from upload to metrics -------------*- C++ -*-===//

#ifndef OSLO_RUNTIME_TRAIN_STEPPER_H
#define OSLO_RUNTIME_TRAIN_STEPPER_H

#include "runtime/train/Executor.h"
#include "runtime/train/Job.h"
#include "runtime/train/Statistics.h"

namespace oslo::runtime {

/// Runs steps without allocating.
class Stepper {
public:
  Stepper(const Rank &rank, Job &job);

  /// `step` counts from 0. `withMarks` is for a profile. The record has this
  /// rank's times, and no memory.
  StepRecord run(int64_t step, double rate, const LossScaling &scaling,
                 bool withMarks);

private:
  /// Consecutive positions of the batch, for one input.
  struct Microbatch {
    uint32_t input;
    int64_t firstPosition, rows;
    uint64_t offset;
    Shard tile;
    uint64_t tileBytes;
  };

  void addMicrobatches(const program::InputSlot &slot);
  void upload(const Microbatch &microbatch, int64_t step);
  double download(uint64_t offset);

  const Rank &rank;
  Job &job;
  Executor executor;
  Statistics statistics;
  std::vector<Microbatch> microbatches;
  std::vector<std::byte> staging;
};

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_TRAIN_STEPPER_H
