//===- Restore.h - Where a run starts ---------------------------*- C++ -*-===//

#ifndef OSLO_RUNTIME_SAVE_RESTORE_H
#define OSLO_RUNTIME_SAVE_RESTORE_H

#include "runtime/options/SaveOptions.h"
#include "runtime/state/State.h"

namespace oslo::runtime {

/// The newest checkpoint that seems whole if the run resumes, and else
/// `weights`. Needs no device and changes no file, so that bad input is found
/// before any rank starts. A checkpoint must have been saved with `identity`.
/// `checksContents` is for one process of a run.
StartingState findStart(const program::Program &program,
                        const WeightPaths &weights, const SaveOptions &options,
                        const Metadata &identity, bool checksContents);

/// Loads the device, and readies the folder of `--out`, whose lock the leader
/// holds. `start` comes from `findStart`, and becomes an earlier checkpoint if
/// any rank finds that one damaged. Every rank calls it.
void restore(const Rank &rank, const SaveOptions &options,
             const Metadata &identity, uint64_t seed, StartingState &start);

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_SAVE_RESTORE_H
