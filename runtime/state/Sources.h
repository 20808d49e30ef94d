//===- Sources.h - Finding where each parameter starts from -----*- C++ -*-===//
//
// That is the seed, a model's files or an adapter. Where `trainsAdapter`, the
// trained parameters are stored as PEFT stores them, apart from the model.
//
//===----------------------------------------------------------------------===//

#ifndef OSLO_RUNTIME_STATE_SOURCES_H
#define OSLO_RUNTIME_STATE_SOURCES_H

#include "runtime/state/State.h"

namespace oslo::runtime {

StartingState stateFromSeed(const program::Program &program);

/// Finds every parameter among `tensors`, which came from `path`, and checks
/// its shape and type. Only an adapter, and what has origins, may be missing.
StartingState stateFromWeights(const program::Program &program,
                               const WholeTensors &tensors,
                               const std::filesystem::path &path);

/// Fails if the names of one parameter hold different values.
void checkTiedWeights(const StartingState &state, const WholeTensors &tensors,
                      const std::filesystem::path &path);

/// Of the model and the adapter that are given; the rest is drawn from the
/// seed. `checksContents` compares tied weights.
StartingState stateFromFiles(const program::Program &program,
                             const WeightPaths &weights, bool checksContents);

/// Has the trained parameters start from `tensors`, which came from `path`.
/// Fails unless it holds just those, and the text of its `config`, if it has
/// one, scales them as the program does.
void takeAdapter(const program::Program &program, WholeTensors tensors,
                 const std::optional<std::string> &config,
                 const std::filesystem::path &path, StartingState &state);

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_STATE_SOURCES_H
