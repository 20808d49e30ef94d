//===- State.h - The weights and moments a run starts from ------*- C++ -*-===//

#ifndef OSLO_RUNTIME_STATE_STATE_H
#define OSLO_RUNTIME_STATE_STATE_H

#include "runtime/checkpoint/ModelFolder.h"
#include "runtime/execute/Rank.h"

#include <filesystem>

namespace oslo::runtime {

struct ParameterSource {
  /// What the source calls it; a tied weight may be stored under several names.
  /// Empty for what no file holds.
  std::vector<std::string> names;
  /// Drawn from the seed if absent.
  std::optional<WholeTensor> weights;
  /// The optimizer's, by name. An average that is absent starts as the weights,
  /// and anything else as zeros.
  WholeTensors states;
};

struct StartingState {
  int64_t stepsDone = 0;
  /// Empty unless the run resumes.
  Entries entries;
  /// In the order of `Program::parameters`.
  std::vector<ParameterSource> parameters;
  /// The source's tensors that are no parameters. They are saved unchanged.
  WholeTensors carried;
  /// What `--weights` names, even if a checkpoint takes its place.
  WeightPaths given;
  std::shared_ptr<const Checkpoint> checkpoint;
  /// The configuration and the tokenizer. Only the leader has them.
  Files files;
};

/// Where a stage keeps one of the optimizer's states of a parameter.
struct StateSlot {
  std::string name;
  program::Ref ref;
  /// Whether it is one f32 that every rank of the stage has. Else it is laid
  /// out as the master copy.
  bool isScalar = false;
};

std::vector<StateSlot> statesOf(const program::Program &program,
                                const program::ParameterSlot &slot);

/// Its index in `ParameterSlot::optimizerState`, if the program keeps one.
std::optional<size_t> findAverage(const program::Program &program);

inline program::DType masterType(const program::Parameter &parameter,
                                 const program::ParameterSlot &slot) {
  return slot.master == slot.compute ? parameter.computeType
                                     : program::DType::F32;
}

/// The slot of the first stage that holds a parameter, or null.
const program::ParameterSlot *firstSlot(const program::Program &program,
                                        uint32_t parameter);

/// Those along which a stage's ranks hold the same elements of a parameter.
program::AxisSet copyingAxes(const program::Program &program,
                             const program::ParameterSlot &slot);

/// Whether no step changes the parameter.
bool isConstant(const program::Program &program, uint32_t parameter);

/// A logged value is not, nor is a table, whose values the program holds.
inline bool isInFiles(const program::Parameter &parameter) {
  return parameter.logKey.empty() && parameter.values.bytes.empty();
}

/// Whether the trained parameters are an adapter to the others.
bool trainsAdapter(const program::Program &program);
bool isOfAdapter(const program::Program &program,
                 const program::Parameter &parameter);

/// Fills the weights and optimizer state that the rank stores, and reads no
/// others.
void loadState(const Rank &rank, const StartingState &state, uint64_t seed);

/// Once they are loaded, lets go of the sources of all tensors that change.
/// What does not is saved from its source, where it has all its bits.
void keepConstants(const program::Program &program, uint64_t seed,
                   StartingState &state);

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_STATE_STATE_H
