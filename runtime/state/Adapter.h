//===- Adapter.h - Adapters in files of their own ---------------*- C++ -*-===//
//
// Where `trainsAdapter`, the trained parameters are stored as PEFT stores them,
// apart from the model that they adapt.
//
//===----------------------------------------------------------------------===//

#ifndef OSLO_RUNTIME_STATE_ADAPTER_H
#define OSLO_RUNTIME_STATE_ADAPTER_H

#include "runtime/state/State.h"

namespace oslo::runtime {

/// Has the trained parameters start from `path`. Fails unless it holds just
/// those, and its configuration, if it has one, scales them as the program
/// does.
void openAdapter(const program::Program &program,
                 const std::filesystem::path &path, StartingState &state);

/// The same for `tensors` and the text of their `config`, which came from
/// `path`.
void takeAdapter(const program::Program &program, WholeTensors tensors,
                 const std::optional<std::string> &config,
                 const std::filesystem::path &path, StartingState &state);

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_STATE_ADAPTER_H
