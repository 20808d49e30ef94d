//===- MpiLink.h - Messages between CPU ranks -------------------*- C++ -*-===//

#ifndef OSLO_RUNTIME_CPU_MPILINK_H
#define OSLO_RUNTIME_CPU_MPILINK_H

#include "runtime/program/Program.h"

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

namespace oslo::runtime::cpu {

/// All that the runtime uses of MPI. It starts MPI on construction and ends it
/// on destruction, which waits for every rank; a process can do so only once.
/// Messages between two ranks match in order, and may have any size.
class MpiLink {
public:
  /// With `sharesCores`, a rank that has waited long sleeps between polls.
  MpiLink(const program::Program &program, bool sharesCores);
  ~MpiLink();

  /// These return at once; the buffer is in use until `finish` returns.
  void send(int rank, std::span<const std::byte> bytes);
  void receive(int rank, std::span<std::byte> bytes);
  void replaceByMax(std::span<uint64_t> words);

  /// Blocks until everything that was posted has ended.
  void finish();

private:
  struct Requests;
  std::unique_ptr<Requests> requests;
  /// MPI's number for each rank of the mesh.
  std::vector<int> processes;
  bool sharesCores;
};

} // namespace oslo::runtime::cpu

#endif // OSLO_RUNTIME_CPU_MPILINK_H
