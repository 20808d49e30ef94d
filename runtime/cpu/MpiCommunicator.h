//===- MpiCommunicator.h - Collectives between CPU ranks --------*- C++ -*-===//

#ifndef OSLO_RUNTIME_CPU_MPICOMMUNICATOR_H
#define OSLO_RUNTIME_CPU_MPICOMMUNICATOR_H

#include "runtime/Communicator.h"
#include "runtime/launch/Placement.h"

#include <memory>

namespace oslo::runtime::cpu {

/// Every operation blocks. A lone rank does not start MPI. `sharesCores` says
/// that ranks outnumber this machine's cores.
std::unique_ptr<Communicator>
makeMpiCommunicator(const program::Program &program, const Placement &placement,
                    bool sharesCores);

} // namespace oslo::runtime::cpu

#endif // OSLO_RUNTIME_CPU_MPICOMMUNICATOR_H
