//===- CpuDevice.cpp - A rank that computes on the CPU --------------------===//

#include "runtime/cpu/CpuDevice.h"

#include "runtime/cpu/Attention.h"
#include "runtime/cpu/Convolution.h"
#include "runtime/cpu/Matmul.h"
#include "runtime/program/Walk.h"
#include "runtime/support/Pages.h"
#include "runtime/support/Pulse.h"
#include "runtime/support/Stopwatch.h"

#include <algorithm>
#include <chrono>
#include <cstring>
#include <utility>

namespace oslo::runtime::cpu {
namespace {

using namespace program;

class CpuDevice final : public Device {
public:
  CpuDevice(const Program &program, const Stage &stage, unsigned threads)
      : code(program.code), pool(threads),
        arenaPages(stage.arenaBytes, "the arena"),
        hostPages(stage.hostPoolBytes, "the plan's host pool"),
        image(code.cpuImage.size(), "the kernels") {
    std::ranges::copy(std::as_bytes(std::span(code.cpuImage)), image.data());
    image.makeExecutable();
    hostPages.populate();
    forEachInstruction<Matmul>(program, stage, [&](const Matmul &op) {
      if (op.groups && !groupedMatmuls.contains(op.shape))
        groupedMatmuls[op.shape] = prepareGroupedMatmul(op.shape, pool);
      if (!op.groups && !matmuls.contains(op.shape))
        matmuls[op.shape] = prepareMatmul(op.shape, pool);
    });
    forEachInstruction<Convolution>(program, stage, [&](const Convolution &op) {
      if (!convolutions.contains(op.shape))
        convolutions[op.shape] = prepareConvolution(op.shape, pool);
    });
    forEachInstruction<Attention>(program, stage, [&](const Attention &op) {
      if (!attentions.contains(op.shape))
        attentions[op.shape] = prepareAttention(op.shape, pool);
    });
  }

  std::byte *arena() override { return arenaPages.data(); }
  std::byte *hostPool() override { return hostPages.data(); }
  uint64_t peakBytes() override {
    return peak = std::max(peak, arenaPages.residentBytes());
  }
  uint64_t hostBytes() override { return hostPages.residentBytes(); }

  void launch(uint32_t index, std::span<void *const> buffers,
              const Settings &settings) override {
    Computing computing;
    const Kernel &kernel = code.kernels[index];
    auto function =
        reinterpret_cast<CpuKernelFn>(image.data() + kernel.entryOffset);
    pool.parallelFor(kernel.tasks, [&](int64_t begin, int64_t end, unsigned) {
      function(buffers.data(), settings.data(), begin, end);
    });
  }

  void matmul(const MatmulShape &shape, const void *a, const void *b,
              void *c) override {
    Computing computing;
    matmuls.at(shape)(a, b, c);
  }

  bool matmulAndAdd(const MatmulShape &, const void *, const void *, void *,
                    const void *, const void *) override {
    return false;
  }

  void groupedMatmul(const MatmulShape &shape, const void *a, const void *b,
                     void *c, const void *groups) override {
    Computing computing;
    groupedMatmuls.at(shape)(a, b, c, static_cast<const int32_t *>(groups));
  }

  void convolve(const ConvolutionShape &shape, const void *lhs, const void *rhs,
                void *result, void *scratch) override {
    Computing computing;
    convolutions.at(shape)(lhs, rhs, result, scratch);
  }

  void attention(const AttentionShape &shape, std::span<void *const> buffers,
                 const Settings &settings) override {
    Computing computing;
    attentions.at(shape)(buffers, settings);
  }

  void fill(void *buffer, uint64_t bytes, uint8_t value) override {
    inParallel(bytes, [&](uint64_t offset, uint64_t length) {
      std::memset(static_cast<std::byte *>(buffer) + offset, value, length);
    });
  }

  void startCopy(void *destination, const void *source, uint64_t bytes,
                 bool toHost, uint32_t event) override {
    Stopwatch stopwatch;
    copy(destination, source, bytes);
    swaps.bytes += bytes;
    swaps.stallSeconds += stopwatch.seconds();
  }
  void await(uint32_t event) override {}
  SwapTotals takeSwaps() override { return std::exchange(swaps, {}); }
  void upload(void *destination, const void *source, uint64_t bytes) override {
    copy(destination, source, bytes);
  }
  void download(void *destination, const void *source,
                uint64_t bytes) override {
    copy(destination, source, bytes);
  }

  void mark(Lane) override {
    marks.push_back(std::chrono::steady_clock::now());
  }
  std::vector<double> takeMarks() override {
    std::vector<double> times;
    times.reserve(marks.size());
    for (auto mark : marks)
      times.push_back(std::chrono::duration<double>(mark - marks[0]).count());
    marks.clear();
    return times;
  }

private:
  /// Calls `body(offset, length)` on ranges that cover `bytes`.
  template <typename Body> void inParallel(uint64_t bytes, const Body &body) {
    Computing computing;
    constexpr uint64_t kTaskBytes = uint64_t{256} << 10;
    pool.parallelFor(
        static_cast<int64_t>((bytes + kTaskBytes - 1) / kTaskBytes),
        [&](int64_t begin, int64_t end, unsigned) {
          body(begin * kTaskBytes,
               std::min(bytes, end * kTaskBytes) - begin * kTaskBytes);
        });
  }

  void copy(void *destination, const void *source, uint64_t bytes) {
    inParallel(bytes, [&](uint64_t offset, uint64_t length) {
      std::memcpy(static_cast<std::byte *>(destination) + offset,
                  static_cast<const std::byte *>(source) + offset, length);
    });
  }

  const Code &code;
  ThreadPool pool;
  Pages arenaPages, hostPages, image;
  std::map<MatmulShape, MatmulFn> matmuls;
  std::map<MatmulShape, GroupedMatmulFn> groupedMatmuls;
  std::map<ConvolutionShape, ConvolutionFn> convolutions;
  std::map<AttentionShape, AttentionFn> attentions;
  uint64_t peak = 0;
  SwapTotals swaps;
  std::vector<std::chrono::steady_clock::time_point> marks;
};

} // namespace

std::unique_ptr<Device> makeCpuDevice(const Program &program,
                                      const Stage &stage, unsigned threads) {
  return std::make_unique<CpuDevice>(program, stage, threads);
}

} // namespace oslo::runtime::cpu
