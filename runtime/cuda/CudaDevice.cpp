//===- CudaDevice.cpp - A rank's GPU --------------------------------------===//

#include "runtime/cuda/CudaDevice.h"

#include "runtime/program/Mesh.h"
#include "runtime/program/Walk.h"
#include "runtime/support/Text.h"

#include <cstring>

namespace oslo::runtime::cuda {

static constexpr const char *kHostPool = "the plan's host pool";

CudaDevice::CudaDevice(const program::Program &program, int rank, int ordinal)
    : context(openGpu(ordinal)), streams(program.numEvents),
      workspace(allocateOnDevice(program::kCudaWorkspaceBytes, "cuBLASLt")),
      hostPages(program::stageAt(program, rank).hostPoolBytes, kHostPool),
      staging(streams),
      swaps(streams, program.numEvents,
            /*hasCopies=*/program::stageAt(program, rank).hostPoolBytes > 0),
      kernels(program.code, computeCapability(ordinal), streams),
      matmuls(streams, workspace.get()),
      convolutions(streams, workspace.get()) {
  const program::Stage &stage = program::stageAt(program, rank);
  program::forEachInstruction<program::Launch>(
      program, stage, [&](const auto &op) { kernels.load(op.kernel); });
  program::forEachInstruction<program::Matmul>(
      program, stage, [&](const auto &op) { matmuls.prepare(op); });
  program::forEachInstruction<program::Convolution>(
      program, stage, [&](const auto &op) { convolutions.prepare(op.shape); });

  arenaMemory = allocateOnDevice(stage.arenaBytes, "the plan's arena");
  hostPages.populate();
  pinnedPages = pin(hostPool(), stage.hostPoolBytes, kHostPool);
  fill(arena(), stage.arenaBytes, /*value=*/0);
}

uint64_t CudaDevice::peakBytes() {
  return peak = std::max(peak, deviceBytesInUse());
}

void CudaDevice::launch(uint32_t kernel, std::span<void *const> buffers,
                        const program::Settings &settings) {
  kernels.launch(kernel, buffers, settings);
}

void CudaDevice::matmul(const program::MatmulShape &shape, const void *a,
                        const void *b, void *c) {
  matmuls.run(shape, a, b, c);
}

bool CudaDevice::matmulAndAdd(const program::MatmulShape &shape, const void *a,
                              const void *b, void *c, const void *bias,
                              const void *addend) {
  return matmuls.run(shape, a, b, c, bias, addend);
}

void CudaDevice::groupedMatmul(const program::MatmulShape &shape, const void *a,
                               const void *b, void *c, const void *groups) {
  groupsOnHost.resize(shape.transposeA ? shape.k : shape.m);
  download(groupsOnHost.data(), groups, groupsOnHost.size() * sizeof(int32_t));
  matmuls.runGrouped(shape, a, b, c, groupsOnHost);
}

void CudaDevice::convolve(const program::ConvolutionShape &shape,
                          const void *lhs, const void *rhs, void *result,
                          void *scratch) {
  convolutions.run(shape, lhs, rhs, result, scratch);
}

void CudaDevice::attention(const program::AttentionShape &,
                           std::span<void *const>, const program::Settings &) {
  fail("found the CPU's attention instruction in a CUDA program");
}

void CudaDevice::fill(void *buffer, uint64_t bytes, uint8_t value) {
  if (bytes != 0)
    streams.submit([&](CUstream stream) {
      driver().cuMemsetD8Async(addressOf(buffer), value, bytes, stream);
    });
}

void CudaDevice::startCopy(void *destination, const void *source,
                           uint64_t bytes, bool toHost, uint32_t event) {
  swaps.noteCopy(event, bytes);
  streams.submitBeside(toHost ? Lane::ToHost : Lane::ToDevice, event,
                       [&](CUstream stream) {
                         enqueueCopy(destination, source, bytes, stream);
                       });
}

std::shared_ptr<std::byte> CudaDevice::allocateSource(uint64_t bytes) {
  return bytes < Staging::kSectorBytes ? Device::allocateSource(bytes)
                                       : staging.allocateDirect(bytes);
}

void CudaDevice::upload(void *destination, const void *source, uint64_t bytes) {
  if (hostPages.contains(destination))
    return copyOnHost(destination, source, bytes);
  staging.upload(static_cast<std::byte *>(destination),
                 static_cast<const std::byte *>(source), bytes);
}

void CudaDevice::download(void *destination, const void *source,
                          uint64_t bytes) {
  if (hostPages.contains(source))
    return copyOnHost(destination, source, bytes);
  staging.download(static_cast<std::byte *>(destination),
                   static_cast<const std::byte *>(source), bytes);
}

void CudaDevice::copyOnHost(void *destination, const void *source,
                            uint64_t bytes) {
  streams.drain();
  std::memcpy(destination, source, bytes);
}

} // namespace oslo::runtime::cuda
