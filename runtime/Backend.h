//===- Backend.h - How a kind of hardware plugs in --------------*- C++ -*-===//
//
// A runtime executable is `trainerMain` (runtime/train/Main.h) and one back
// end.
//
//===----------------------------------------------------------------------===//

#ifndef OSLO_RUNTIME_BACKEND_H
#define OSLO_RUNTIME_BACKEND_H

#include "runtime/Communicator.h"
#include "runtime/Device.h"
#include "runtime/launch/Placement.h"

#include <memory>

namespace oslo::runtime {

/// Failures throw `Error`. `program` outlives whatever is made from it. A rank
/// that fails exits without destroying its device or communicator, so their
/// destructors may wait for other ranks.
class Backend {
public:
  virtual ~Backend() = default;

  /// Fails unless this machine can run `localRanks` ranks of `program`. It is
  /// called before any rank starts, or by each rank under an outside launcher.
  virtual void checkMachine(const program::Program &program,
                            int localRanks) = 0;

  /// The words to put before a command so that it runs as `ranks` local ranks,
  /// such as `mpirun -np 4`; `scratch` is a folder for its files. With none,
  /// the trainer starts each rank itself. A lone rank runs in the first
  /// process.
  virtual std::vector<std::string>
  launchPrefix(int ranks, const std::filesystem::path &scratch) = 0;

  virtual std::unique_ptr<Device> makeDevice(const program::Program &program,
                                             const Placement &placement) = 0;

  /// Called on every rank, a lone one included. `device` came from `makeDevice`
  /// and outlives the result.
  virtual std::unique_ptr<Communicator>
  makeCommunicator(const program::Program &program, const Placement &placement,
                   Device &device) = 0;
};

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_BACKEND_H
