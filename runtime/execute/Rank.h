//===- Rank.h - What one process trains with --------------------*- C++ -*-===//

#ifndef OSLO_RUNTIME_EXECUTE_RANK_H
#define OSLO_RUNTIME_EXECUTE_RANK_H

#include "runtime/backend/Communicator.h"
#include "runtime/backend/Device.h"
#include "runtime/program/Mesh.h"

namespace oslo::runtime {

struct Rank {
  const program::Program &program;
  int index;
  Device &device;
  Communicator &communicator;

  /// The leader prints, and writes whatever is not sharded.
  bool isLeader() const { return index == 0; }
  program::Coordinates coordinates() const {
    return program::coordinatesOf(program.mesh, index);
  }
  const program::Stage &stage() const {
    return program::stageAt(program, index);
  }
  /// Of a buffer that the stage binds.
  std::byte *address(const program::Ref &ref) const {
    bool isOnHost = ref.base == program::Ref::Base::HostPool;
    return (isOnHost ? device.hostPool() : device.arena()) + ref.offset;
  }
  /// The f32 at `offset` in the arena. Blocks as `Device::download` does.
  double downloadScalar(uint64_t offset) const {
    float value = 0;
    device.download(&value, device.arena() + offset, sizeof(value));
    return value;
  }
};

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_EXECUTE_RANK_H
