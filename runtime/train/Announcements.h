//===- Announcements.h - What a run says at its start and end ---*- C++ -*-===//

#ifndef OSLO_RUNTIME_TRAIN_ANNOUNCEMENTS_H
#define OSLO_RUNTIME_TRAIN_ANNOUNCEMENTS_H

#include "runtime/control/Steering.h"
#include "runtime/optim/LossScaling.h"
#include "runtime/save/Checkpoints.h"
#include "runtime/train/Job.h"
#include "runtime/train/Outcome.h"

namespace oslo::runtime {

std::string describeWeights(const WeightPaths &weights, uint64_t seed);

/// As in "training gpt2 on 4 GPUs from run".
void announce(std::string_view doing, const program::Program &program,
              const std::string &start);

void announceStart(const program::Program &program, const Job &job,
                   const Steering &steering, bool isFinished);

/// Of a run that ends well: why, and what it leaves beside the model.
void announceEnd(const Job &job, const Outcome &outcome,
                 const Steering &steering, const LossScaling &scaling);

/// `reason` is any but a failure's.
Outcome describeEnding(Outcome::Reason reason, int64_t step,
                       const FitOptions &options);

Outcome describeDivergence(const StepRecord &record,
                           const std::optional<Checkpoints::Saved> &kept);

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_TRAIN_ANNOUNCEMENTS_H
