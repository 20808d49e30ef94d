//===- CudaDevice.h - A rank's GPU ------------------------------*- C++ -*-===//

#ifndef OSLO_RUNTIME_CUDA_CUDADEVICE_H
#define OSLO_RUNTIME_CUDA_CUDADEVICE_H

#include "runtime/backend/Device.h"
#include "runtime/cuda/Convolutions.h"
#include "runtime/cuda/Kernels.h"
#include "runtime/cuda/Matmuls.h"
#include "runtime/cuda/Staging.h"
#include "runtime/cuda/SwapMeter.h"
#include "runtime/support/Pages.h"

namespace oslo::runtime::cuda {

/// To be used by the thread that made it.
class CudaDevice final : public Device {
public:
  CudaDevice(const program::Program &program, int rank, int ordinal);

  Queue &queue() { return streams; }
  /// Device memory that any one submission to `queue` may overwrite.
  std::byte *scratch() { return workspace.get(); }

  std::byte *arena() override { return arenaMemory.get(); }
  std::byte *hostPool() override { return hostPages.data(); }
  /// The driver counts the whole GPU: the context, NCCL's buffers, and any
  /// other process on it.
  uint64_t peakBytes() override;
  uint64_t hostBytes() override { return hostPages.residentBytes(); }

  void launch(uint32_t kernel, std::span<void *const> buffers,
              const program::Settings &settings) override;
  void matmul(const program::MatmulShape &shape, const void *a, const void *b,
              void *c) override;
  bool matmulAndAdd(const program::MatmulShape &shape, const void *a,
                    const void *b, void *c, const void *bias,
                    const void *addend) override;
  void groupedMatmul(const program::MatmulShape &shape, const void *a,
                     const void *b, void *c, const void *groups) override;
  void convolve(const program::ConvolutionShape &shape, const void *lhs,
                const void *rhs, void *result, void *scratch) override;
  void attention(const program::AttentionShape &shape,
                 std::span<void *const> buffers,
                 const program::Settings &settings) override;
  void fill(void *buffer, uint64_t bytes, uint8_t value) override;
  void startCopy(void *destination, const void *source, uint64_t bytes,
                 bool toHost, uint32_t event) override;
  void await(uint32_t event) override { swaps.await(event); }
  SwapTotals takeSwaps() override { return swaps.take(); }
  std::shared_ptr<std::byte> allocateSource(uint64_t bytes) override;
  void upload(void *destination, const void *source, uint64_t bytes) override;
  void download(void *destination, const void *source, uint64_t bytes) override;
  void mark(Lane lane) override { streams.mark(lane); }
  std::vector<double> takeMarks() override { return streams.takeMarks(); }

private:
  void copyOnHost(void *destination, const void *source, uint64_t bytes);

  Owned<CUcontext> context;
  Queue streams;
  Owned<std::byte *> workspace, arenaMemory;
  Pages hostPages;
  Owned<std::byte *> pinnedPages;
  Staging staging;
  SwapMeter swaps;
  Kernels kernels;
  Matmuls matmuls;
  std::vector<int32_t> groupsOnHost;
  Convolutions convolutions;
  uint64_t peak = 0;
};

} // namespace oslo::runtime::cuda

#endif // OSLO_RUNTIME_CUDA_CUDADEVICE_H
