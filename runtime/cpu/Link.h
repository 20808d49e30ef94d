//===- Link.h - Messages between CPU ranks ----------------------*- C++ -*-===//

#ifndef OSLO_RUNTIME_CPU_LINK_H
#define OSLO_RUNTIME_CPU_LINK_H

#include "runtime/launch/Placement.h"
#include "runtime/program/Program.h"
#include "runtime/support/SharedLibrary.h"

#include <cstddef>
#include <memory>
#include <span>

namespace oslo::runtime::cpu {

/// Messages between two ranks match in order, and may have any size. A send may
/// wait for its receive.
class Link {
public:
  virtual ~Link() = default;

  /// Makes ready to send to `rank`, which the first message would do otherwise.
  virtual void connect(int rank) = 0;

  /// These return at once; the buffer is in use until `finish` returns.
  virtual void send(int rank, std::span<const std::byte> bytes) = 0;
  virtual void receive(int rank, std::span<std::byte> bytes) = 0;

  /// Blocks until everything that was posted has ended, or the run has.
  virtual void finish() = 0;
};

// Every rank makes the same kind. `placement` has the rank in the mesh, and a
// channel. With `sharesCores`, a waiting rank soon sleeps.

/// Through shared memory, for ranks on one machine.
std::unique_ptr<Link> makeMemoryLink(const Placement &placement,
                                     bool sharesCores);
std::unique_ptr<Link> makeTcpLink(const Placement &placement);
/// All that the runtime uses of MPI, which it starts, and ends on destruction.
/// A process can do so only once.
std::unique_ptr<Link> makeMpiLink(const program::Program &program,
                                  const Placement &placement, bool sharesCores);

const SharedLibrary &loadMpi();

} // namespace oslo::runtime::cpu

#endif // OSLO_RUNTIME_CPU_LINK_H
