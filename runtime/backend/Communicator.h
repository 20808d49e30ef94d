//===- Communicator.h - How ranks exchange tensors --------------*- C++ -*-===//

#ifndef OSLO_RUNTIME_BACKEND_COMMUNICATOR_H
#define OSLO_RUNTIME_BACKEND_COMMUNICATOR_H

#include "runtime/program/Program.h"

#include <span>

namespace oslo::runtime {

struct PeerBuffer {
  int rank = 0;
  void *data = nullptr;
  uint64_t bytes = 0;
};

/// What the `marks` of a collective hold, if it has any, in ordinary memory.
struct MarksOnHost {
  std::span<const int32_t> sent, received;
};

/// Works on arena addresses, in the queue of the rank's `Device`. Operations
/// start in the order of the calls, each after all earlier kernels. Collectives
/// run one at a time, and so do transfers, but the two kinds may overlap.
/// One with an event may run beside later work, and uses its buffers until
/// `Device::await(event)`; one without precedes all later work. Every group
/// that the rank's stage uses is connected on construction. Failures throw
/// `Error`.
class Communicator {
public:
  virtual ~Communicator() = default;

  virtual void collective(const program::Collective &collective,
                          const void *source, void *destination,
                          MarksOnHost marks = {}) = 0;

  /// A send may hold up later operations until its receive is posted.
  virtual void transfer(std::span<const PeerBuffer> sends,
                        std::span<const PeerBuffer> receives,
                        std::optional<uint32_t> event) = 0;

  /// Blocks until every rank has called it, and replaces each of a few words
  /// by its largest value on any rank.
  virtual void replaceByMax(std::span<uint64_t> words) = 0;

  uint64_t maxOverRanks(uint64_t value) {
    replaceByMax({&value, 1});
    return value;
  }

  void barrier() { maxOverRanks(0); }
};

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_BACKEND_COMMUNICATOR_H
