//===- CudaBackend.h - One rank per NVIDIA GPU ------------------*- C++ -*-===//
//
// For tests, OSLO_SHARE_GPU=1 runs all ranks on the first GPU.
//
//===----------------------------------------------------------------------===//

#ifndef OSLO_RUNTIME_CUDA_CUDABACKEND_H
#define OSLO_RUNTIME_CUDA_CUDABACKEND_H

#include "runtime/backend/Backend.h"

namespace oslo::runtime::cuda {

class CudaBackend final : public Backend {
public:
  void checkMachine(const program::Program &program, int localRanks) override;
  std::vector<Need> listNeeds(const program::Program *program) override;

  std::unique_ptr<Device> makeDevice(const program::Program &program,
                                     const Placement &placement) override;

  std::unique_ptr<Communicator>
  makeCommunicator(const program::Program &program, const Placement &placement,
                   Device &device) override;
};

} // namespace oslo::runtime::cuda

#endif // OSLO_RUNTIME_CUDA_CUDABACKEND_H
