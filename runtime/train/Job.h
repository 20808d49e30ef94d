//===- Job.h - Everything a run reads, opened and checked -------*- C++ -*-===//

#ifndef OSLO_RUNTIME_TRAIN_JOB_H
#define OSLO_RUNTIME_TRAIN_JOB_H

#include "runtime/data/Safetensors.h"
#include "runtime/feed/Dataset.h"
#include "runtime/optim/Groups.h"
#include "runtime/options/FitOptions.h"
#include "runtime/state/State.h"
#include "runtime/support/Stopwatch.h"

namespace oslo::runtime {

inline constexpr const char *kPositionEntry = "data_position";
inline constexpr const char *kDataEndEntry = "data_end";
inline constexpr const char *kValidationPrefix = "val_";

/// Needs no device, so bad input is found before any rank starts.
struct Job {
  enum class Checks : uint8_t {
    Headers,
    /// Reads values too; once for a run is enough.
    Contents,
  };

  /// Makes the output folder, but changes nothing in it.
  Job(const program::Program &program, const FitOptions &options,
      Checks checks);

  /// Sets `position`, `hasData` and `profiled` by `start`.
  void followStart();

  Stopwatch age;
  FitOptions options;
  ParameterGroups groups;
  WeightPaths weights;
  Dataset dataset;
  std::optional<Dataset> validation;
  /// Unknown for epochs of data that has no length.
  std::optional<int64_t> totalSteps;
  /// What must not change when the run is resumed.
  Metadata identity;
  StartingState start;
  /// Of the first batch to come.
  DataPosition position;
  /// False if an iterator had run out by the checkpoint.
  bool hasData = true;
  /// Those of the steps to come that are to be profiled.
  StepRange profiled;
};

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_TRAIN_JOB_H
