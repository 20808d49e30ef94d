//===- Output.h - Taking over the folder of --out ---------------*- C++ -*-===//

#ifndef OSLO_RUNTIME_SAVE_OUTPUT_H
#define OSLO_RUNTIME_SAVE_OUTPUT_H

#include "runtime/options/SaveOptions.h"
#include "runtime/state/State.h"

namespace oslo::runtime {

inline constexpr const char *kRunFile = "run.json", *kPlanFile = "plan.json";

/// For a run that starts afresh: fails if it would replace, unasked, what the
/// folder holds. Changes nothing.
void checkOutputIsFree(const program::Program &program,
                       const SaveOptions &options, const StartingState &start);

/// Clears the way for such a run. The caller holds the `RunLock`, and has
/// checked the folder under it.
void clearOutput(const SaveOptions &options, const StartingState &start);

/// For a model without an average: one that lies there is of an earlier model.
void setOldAverageAside(const std::filesystem::path &out);

/// Whether `weights` are the model or the adapter of `folder`.
bool areWeightsOf(const std::filesystem::path &weights,
                  const std::filesystem::path &folder);

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_SAVE_OUTPUT_H
