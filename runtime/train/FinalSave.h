//===- FinalSave.h - What a run leaves when it ends -------------*- C++ -*-===//

#ifndef OSLO_RUNTIME_TRAIN_FINALSAVE_H
#define OSLO_RUNTIME_TRAIN_FINALSAVE_H

#include "runtime/train/Job.h"
#include "runtime/train/Save.h"

namespace oslo::runtime {

/// What never changes is copied from its source, where it has all its bits.
std::vector<SavedTensor> weightsToSave(const program::Program &program,
                                       const StartingState &start);

/// Beside an adapter, the model is saved only if no file holds it as it is now.
void saveOutput(const Rank &rank, const Job &job,
                std::vector<SavedTensor> weights);

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_TRAIN_FINALSAVE_H
