//===- FinalSave.h - What a run leaves when it ends -------------*- C++ -*-===//

#ifndef OSLO_RUNTIME_SAVE_FINALSAVE_H
#define OSLO_RUNTIME_SAVE_FINALSAVE_H

#include "runtime/state/State.h"

namespace oslo::runtime {

/// Writes the model, the adapter or both, and again with any moving average.
/// `start` is as `keepConstants` left it. Every rank calls it.
void saveOutput(const Rank &rank, const StartingState &start,
                const std::filesystem::path &out);

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_SAVE_FINALSAVE_H
