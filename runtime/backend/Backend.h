//===- Backend.h - How a kind of hardware plugs in --------------*- C++ -*-===//
//
// A runtime executable is `trainerMain` and one back end.
//
//===----------------------------------------------------------------------===//

#ifndef OSLO_RUNTIME_BACKEND_BACKEND_H
#define OSLO_RUNTIME_BACKEND_BACKEND_H

#include "runtime/backend/Communicator.h"
#include "runtime/backend/Device.h"
#include "runtime/launch/Placement.h"
#include "runtime/support/Needs.h"

#include <memory>

namespace oslo::runtime {

/// Failures throw `Error`. `program` outlives whatever is made from it. A rank
/// that fails exits without destroying its device or communicator. Otherwise
/// they are destroyed once all ranks have finished with theirs.
class Backend {
public:
  virtual ~Backend() = default;

  /// Fails unless this machine can run `localRanks` ranks of `program`. It is
  /// called before any rank starts, or by each rank if the launcher cannot.
  virtual void checkMachine(const program::Program &program,
                            int localRanks) = 0;

  /// Those of `program`, or if it is null, all that a program may have.
  virtual std::vector<Need> listNeeds(const program::Program *program) {
    return {};
  }

  virtual std::unique_ptr<Device> makeDevice(const program::Program &program,
                                             const Placement &placement) = 0;

  /// Called on every rank, a lone one included. `device` came from `makeDevice`
  /// and outlives the result. Waits for other ranks are told to the
  /// placement's channel, and end when that has a verdict.
  virtual std::unique_ptr<Communicator>
  makeCommunicator(const program::Program &program, const Placement &placement,
                   Device &device) = 0;
};

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_BACKEND_BACKEND_H
