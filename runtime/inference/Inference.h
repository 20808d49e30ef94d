//===- Inference.h - What evaluate and predict share ------------*- C++ -*-===//

#ifndef OSLO_RUNTIME_INFERENCE_INFERENCE_H
#define OSLO_RUNTIME_INFERENCE_INFERENCE_H

#include "runtime/options/InferenceOptions.h"
#include "runtime/state/State.h"
#include "runtime/support/Stopwatch.h"
#include "runtime/train/Evaluator.h"
#include "runtime/train/Task.h"

namespace oslo::runtime {

Task evaluateTask(program::Program &program,
                  std::span<const std::string> flags);
Task predictTask(program::Program &program, std::span<const std::string> flags);

/// Leaves `program` only `entry`, and fills in all but `Task::open`.
Task startTask(program::Program &program, const InferenceOptions &options,
               program::EntryPoint entry);

/// The weights and the data, opened and checked without a device.
class Inference {
public:
  /// Also fails if `--out` cannot be written, or would replace a file unasked.
  Inference(const program::Program &program,
            std::span<const program::Input> inputs,
            const InferenceOptions &options, bool checksContents);

  Facts facts() const { return addStart(dataset.identity(), state); }
  /// Loads the weights. `doing` begins the line that says so.
  void start(const Rank &rank, std::string_view doing);
  /// Counts a batch, and now and then says how far the pass is.
  void advance(const Rank &rank, int64_t samples);

  Dataset dataset;
  /// How many the pass will take, if that is known, and has taken.
  std::optional<int64_t> rows;
  int64_t rowsDone = 0;

private:
  InferenceOptions options;
  StartingState state;
  Stopwatch sinceReport;
};

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_INFERENCE_INFERENCE_H
