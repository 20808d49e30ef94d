//===- State.h - The weights and moments a run starts from ------*- C++ -*-===//

#ifndef OSLO_RUNTIME_TRAIN_STATE_H
#define OSLO_RUNTIME_TRAIN_STATE_H

#include "runtime/data/StoredTensor.h"
#include "runtime/train/LossScaling.h"
#include "runtime/train/Rank.h"

#include <filesystem>

namespace oslo::runtime {

struct ParameterSource {
  /// What the source calls it; a tied weight may be stored under several names.
  /// Empty for what no file holds.
  std::vector<std::string> names;
  /// Drawn from the seed if absent.
  std::optional<StoredTensor> weights;
  /// Zero if empty.
  std::vector<StoredTensor> optimizerState;
};

struct StartingState {
  int64_t stepsDone = 0;
  LossScaling scaling;
  /// In the order of `Program::parameters`.
  std::vector<ParameterSource> parameters;
  /// The source's tensors that are no parameters. They are saved unchanged.
  TensorMap carried;
};

/// Begins the names of a checkpoint's moments.
inline constexpr std::string_view kOptimizerPrefix = "optimizer/";

/// A logged value is not, nor is a table, whose values the program holds.
inline bool isInFiles(const program::Parameter &parameter) {
  return parameter.logKey.empty() && parameter.values.bytes.empty();
}

/// Whether the trained parameters are an adapter to the others.
bool trainsAdapter(const program::Program &program);

StartingState stateFromSeed(const program::Program &program);

/// Finds every parameter among `tensors`, which came from `path`, and checks
/// its shape and type. Only an adapter, and what has origins, may be missing.
StartingState stateFromWeights(const program::Program &program,
                               const TensorMap &tensors,
                               const std::filesystem::path &path);

/// The tensor `name`, checked to be a possible value of `parameter`.
const StoredTensor &findTensor(const TensorMap &tensors,
                               const std::string &name,
                               const program::Parameter &parameter,
                               const std::filesystem::path &path);

/// Fails if the names of one parameter hold different values.
void checkTiedWeights(const StartingState &state, const TensorMap &tensors,
                      const std::filesystem::path &path);

/// Fills the weights and optimizer state that the rank stores, and reads no
/// others.
void loadState(const Rank &rank, const StartingState &state, uint64_t seed);

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_TRAIN_STATE_H
