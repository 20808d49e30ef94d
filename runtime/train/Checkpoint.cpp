//===- Checkpoint.cpp - Stopping and resuming a run -----------------------===//

#include "runtime/train/Checkpoint.h"

#include "runtime/support/Text.h"

#include <iomanip>
#include <limits>

namespace oslo::runtime {

static constexpr const char *kVersionKey = "oslo_checkpoint";
static constexpr const char *kVersion = "1";
static constexpr const char *kStepKey = "step";
static constexpr const char *kScaleKey = "loss_scale";
static constexpr const char *kGoodStepsKey = "good_steps";
static constexpr const char *kSkippedStepsKey = "skipped_steps";

static void writeScaling(const LossScaling &scaling, Metadata &metadata) {
  if (scaling.scale) {
    metadata[kScaleKey] =
        concat(std::setprecision(std::numeric_limits<float>::max_digits10),
               *scaling.scale);
    metadata[kGoodStepsKey] = std::to_string(scaling.goodSteps);
  }
  // Adam's count needs it even if the run goes on in another type.
  if (scaling.scale || scaling.skippedSteps > 0)
    metadata[kSkippedStepsKey] = std::to_string(scaling.skippedSteps);
}

static LossScaling readScaling(const Metadata &metadata, int64_t stepsDone,
                               const std::filesystem::path &path) {
  auto read = [&]<typename T>(const char *key, T least,
                              T most) -> std::optional<T> {
    auto entry = metadata.find(key);
    if (entry == metadata.end())
      return std::nullopt;
    std::optional<T> value = parseNumber<T>(entry->second);
    if (!value || !(*value >= least && *value <= most))
      fail(path, " has the ", key, " '", entry->second,
           "', but it must be from ", least, " to ", most);
    return value;
  };
  return {read(kScaleKey, LossScaling::kLeastScale,
               std::numeric_limits<float>::max()),
          read(kGoodStepsKey, int64_t{0}, stepsDone).value_or(0),
          read(kSkippedStepsKey, int64_t{0}, stepsDone).value_or(0)};
}

static std::vector<SavedTensor>
optimizerTensors(const program::Program &program) {
  std::vector<SavedTensor> tensors;
  for (uint32_t parameter = 0; parameter < program.parameters.size();
       ++parameter) {
    const program::ParameterSlot *slot = firstSlot(program, parameter);
    for (size_t i = 0; slot && i < slot->optimizerState.size(); ++i)
      tensors.push_back(
          {concat(kOptimizerPrefix, i, "/", program.parameters[parameter].name),
           parameter, i});
  }
  return tensors;
}

void saveCheckpoint(const Rank &rank, std::span<const SavedTensor> weights,
                    int64_t stepsDone, const LossScaling &scaling,
                    const Metadata &identity,
                    const std::filesystem::path &path) {
  std::vector<SavedTensor> tensors = optimizerTensors(rank.program);
  tensors.insert(tensors.begin(), weights.begin(), weights.end());
  Metadata metadata = identity;
  metadata[kVersionKey] = kVersion;
  metadata[kStepKey] = std::to_string(stepsDone);
  writeScaling(scaling, metadata);
  saveTensors(rank, tensors, metadata, path);
}

StartingState openCheckpoint(const program::Program &program,
                             const Metadata &identity,
                             const std::filesystem::path &path) {
  Safetensors file = openSafetensors(path);
  std::optional<int64_t> step = parseNumber<int64_t>(file.metadata[kStepKey]);
  if (file.metadata[kVersionKey] != kVersion || !step || *step < 0)
    fail(path, " is not a checkpoint of version ", kVersion);
  for (const auto &[key, value] : identity)
    if (file.metadata[key] != value)
      fail("cannot resume: ", path, " was saved with ", key, " ",
           file.metadata[key], ", but this run has ", key, " ", value,
           "; to start a new run from its weights, pass it as --weights");

  StartingState state = stateFromWeights(program, file.tensors, path);
  for (const ParameterSource &source : state.parameters)
    if (!source.weights && !source.names.empty())
      fail("cannot resume: ", path, " has no ",
           trainsAdapter(program) ? "adapter '" : "tensor '",
           source.names.front(),
           "'; to start a new run from its weights, pass it as --weights");
  state.stepsDone = *step;
  state.scaling = readScaling(file.metadata, *step, path);
  for (const SavedTensor &moment : optimizerTensors(program))
    state.parameters[moment.parameter].optimizerState.push_back(findTensor(
        file.tensors, moment.name, program.parameters[moment.parameter], path));
  return state;
}

} // namespace oslo::runtime
