//===- NcclCommunicator.h - Collectives between GPUs ------------*- C++ -*-===//

#ifndef OSLO_RUNTIME_CUDA_NCCLCOMMUNICATOR_H
#define OSLO_RUNTIME_CUDA_NCCLCOMMUNICATOR_H

#include "runtime/backend/Communicator.h"
#include "runtime/cuda/CudaDevice.h"
#include "runtime/cuda/Trail.h"
#include "runtime/launch/Placement.h"

struct ncclComm;

namespace oslo::runtime::cuda {

/// NCCL runs in its non-blocking mode, the only one that can be aborted safely.
/// A lone rank never loads it.
class NcclCommunicator final : public Communicator, Queue::Watchdog {
public:
  /// Once the run has a verdict, any wait of the device aborts NCCL and throws.
  NcclCommunicator(const program::Program &program, const Placement &placement,
                   CudaDevice &device);
  ~NcclCommunicator() override;

  void collective(const program::Collective &collective, const void *source,
                  void *destination, MarksOnHost marks) override;
  void transfer(std::span<const PeerBuffer> sends,
                std::span<const PeerBuffer> receives,
                std::optional<uint32_t> event) override;
  void replaceByMax(std::span<uint64_t> words) override;

private:
  /// Some ranks, connected. One rank or none need no `comm`.
  struct Team {
    Owned<ncclComm *> comm;
    int size = 0, self = 0;
  };

  void connectAll();
  const Team &connect(const std::vector<int> &members, size_t index,
                      bool carriesTensors);
  void warmTransfers();
  void warmExchanges();
  void maxOver(const Team &team, std::span<uint64_t> words);

  /// Runs the NCCL calls that `post(stream)` makes as one operation.
  template <typename Post>
  void submit(const Team &team, Operation operation,
              std::optional<uint32_t> event, Post post);
  bool isIdle(const Team &team);
  void awaitIdle(const Team &team, Operation operation);
  void look(std::chrono::duration<double> waited) override;
  void noteEnd() override;
  void abortAll();

  const program::Program &program;
  Placement placement;
  CudaDevice &device;
  Trail trail;
  /// What NCCL has yet to hand to the device.
  std::optional<Operation> onHost;
  std::chrono::duration<double> lastLook{};
  /// By members, so that groups of the same ranks share NCCL's buffers.
  std::map<std::vector<int>, Team> teams;
  const Team *world = nullptr;
  /// By index into `Program::groups`; null for those that this stage never
  /// uses.
  std::vector<const Team *> groups;
};

} // namespace oslo::runtime::cuda

#endif // OSLO_RUNTIME_CUDA_NCCLCOMMUNICATOR_H
