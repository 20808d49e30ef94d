//===- CpuCommunicator.h - Collectives between CPU ranks --------*- C++ -*-===//

#ifndef OSLO_RUNTIME_CPU_CPUCOMMUNICATOR_H
#define OSLO_RUNTIME_CPU_CPUCOMMUNICATOR_H

#include "runtime/backend/Communicator.h"
#include "runtime/cpu/Link.h"

namespace oslo::runtime::cpu {

/// Every operation blocks, and gives the same bits over any link. A lone rank
/// needs none.
std::unique_ptr<Communicator>
makeCpuCommunicator(const program::Program &program, const Placement &placement,
                    std::unique_ptr<Link> link);

} // namespace oslo::runtime::cpu

#endif // OSLO_RUNTIME_CPU_CPUCOMMUNICATOR_H
