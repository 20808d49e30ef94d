//===- InferenceOptions.h - The flags of evaluate and predict ---*- C++ -*-===//

#ifndef OSLO_RUNTIME_OPTIONS_INFERENCEOPTIONS_H
#define OSLO_RUNTIME_OPTIONS_INFERENCEOPTIONS_H

#include "runtime/options/DataOptions.h"
#include "runtime/options/LaunchOptions.h"
#include "runtime/options/WeightOptions.h"

namespace oslo::runtime {

struct InferenceOptions {
  DataOptions data;
  WeightOptions weights;
  LaunchOptions launch;
  std::filesystem::path out;
  bool overwrites = false;
  std::optional<int64_t> batches;
  uint64_t seed = 0;
  /// The flags that were given, with those of any `--config`.
  std::vector<std::string> words;

protected:
  /// `own` gains the flags that both commands have.
  std::vector<FlagGroup> flagsWith(FlagGroup own);
};

struct EvaluateOptions : InferenceOptions {
  std::vector<FlagGroup> flags();
};

struct PredictOptions : InferenceOptions {
  struct Feed {
    std::string output, input;
  };

  /// Empty for those that are not optional.
  std::vector<std::string> outputs;
  std::optional<int64_t> rollout, promptLength;
  std::vector<Feed> feeds;

  std::vector<FlagGroup> flags();
};

/// Both throw `UsageError`.
EvaluateOptions parseEvaluateOptions(std::span<const std::string> words);
PredictOptions parsePredictOptions(std::span<const std::string> words);

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_OPTIONS_INFERENCEOPTIONS_H
