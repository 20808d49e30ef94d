//===- CpuBackend.h - Ranks on CPUs -----------------------------*- C++ -*-===//

#ifndef OSLO_RUNTIME_CPU_CPUBACKEND_H
#define OSLO_RUNTIME_CPU_CPUBACKEND_H

#include "runtime/backend/Backend.h"

namespace oslo::runtime::cpu {

class CpuBackend final : public Backend {
public:
  void checkMachine(const program::Program &program, int localRanks) override;
  std::vector<Need> listNeeds(const program::Program *program) override;
  std::unique_ptr<Device> makeDevice(const program::Program &program,
                                     const Placement &placement) override;
  std::unique_ptr<Communicator>
  makeCommunicator(const program::Program &program, const Placement &placement,
                   Device &device) override;
};

} // namespace oslo::runtime::cpu

#endif // OSLO_RUNTIME_CPU_CPUBACKEND_H
