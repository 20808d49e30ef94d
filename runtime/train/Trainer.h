//===- Trainer.h - The training loop of one rank ----------------*- C++ -*-===//

#ifndef OSLO_RUNTIME_TRAIN_TRAINER_H
#define OSLO_RUNTIME_TRAIN_TRAINER_H

#include "runtime/execute/Rank.h"
#include "runtime/launch/Signals.h"
#include "runtime/train/Job.h"

namespace oslo::runtime {

/// Loads the rank's shards, runs the job's remaining steps and saves the model.
/// Every rank calls it. `terminalColumns` is 0 if standard output is a pipe.
Ending fit(const Rank &rank, Job &job, int terminalColumns);

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_TRAIN_TRAINER_H
