//===- NcclCommunicator.h - Collectives between GPUs ------------*- C++ -*-===//

#ifndef OSLO_RUNTIME_CUDA_NCCLCOMMUNICATOR_H
#define OSLO_RUNTIME_CUDA_NCCLCOMMUNICATOR_H

#include "runtime/Communicator.h"
#include "runtime/cuda/CudaDevice.h"
#include "runtime/launch/Placement.h"

struct ncclComm;

namespace oslo::runtime::cuda {

inline constexpr const char *kTimeoutVariable = "OSLO_NCCL_TIMEOUT";

/// NCCL runs in its non-blocking mode, the only one that can be aborted safely.
/// A lone rank never loads it.
class NcclCommunicator final : public Communicator {
public:
  /// Any wait of the device that outlasts `timeout` aborts NCCL and throws.
  NcclCommunicator(const program::Program &program, const Placement &placement,
                   CudaDevice &device, std::chrono::duration<double> timeout);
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

  void connectAll(const program::Program &program);
  const Team &connect(const std::vector<int> &members, size_t index,
                      bool carriesTensors);
  void warmTransfers(const program::Program &program);
  void warmExchanges(const program::Program &program);
  void maxOver(const Team &team, std::span<uint64_t> words);
  void meet(const Team &team);

  /// Runs the NCCL calls that `post(stream)` makes as one operation.
  template <typename Post>
  void submit(const Team &team, std::optional<uint32_t> event, Post post,
              Lane lane = Lane::Collectives);
  void awaitEnqueued(const Team &team);
  void watch(std::chrono::duration<double> waited);
  void abortAll();

  Placement placement;
  CudaDevice &device;
  std::chrono::duration<double> timeout;
  /// By members, so that groups of the same ranks share NCCL's buffers.
  std::map<std::vector<int>, Team> teams;
  const Team *world = nullptr;
  /// By index into `Program::groups`; null for those that this stage never
  /// uses.
  std::vector<const Team *> groups;
};

} // namespace oslo::runtime::cuda

#endif // OSLO_RUNTIME_CUDA_NCCLCOMMUNICATOR_H
