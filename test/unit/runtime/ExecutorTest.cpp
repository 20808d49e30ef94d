//===- ExecutorTest.cpp - Instructions on the CPU device ------------------===//

#include "runtime/execute/Executor.h"
#include "runtime/cpu/CpuDevice.h"
#include "runtime/train/Trainer.h"
#include "test/unit/runtime/Meshes.h"
#include "test/unit/runtime/Testing.h"
#include "test/unit/runtime/ToyModel.h"

#include <algorithm>
#include <atomic>

static std::atomic<int64_t> allocations = 0;

// Weak, since ThreadSanitizer must have its own. Nothing is counted then.
[[gnu::weak]] void *operator new(size_t bytes) {
  ++allocations;
  if (void *memory = std::malloc(bytes))
    return memory;
  throw std::bad_alloc();
}
[[gnu::weak]] void operator delete(void *memory) noexcept { std::free(memory); }
[[gnu::weak]] void operator delete(void *memory, size_t) noexcept {
  std::free(memory);
}

namespace oslo::runtime {
namespace {

using namespace program;
using testing::ElementsAre;

Ref frame(uint64_t offset) { return {Ref::Base::Frame, 0, offset}; }
Ref argument(uint32_t index, uint64_t offset = 0) {
  return {Ref::Base::Argument, index, offset};
}

/// Notes the peers of transfers.
struct Recorder final : Communicator {
  void collective(const Collective &, const void *, void *,
                  MarksOnHost) override {}
  void transfer(std::span<const PeerBuffer> sends,
                std::span<const PeerBuffer> receives,
                std::optional<uint32_t>) override {
    peers = {sends[0].rank, receives[0].rank};
  }
  void replaceByMax(std::span<uint64_t>) override {}

  std::vector<int> peers;
};

class Instructions : public testing::Test {
protected:
  void start(std::vector<Instruction> body) {
    // Stores the settings of the micro-batch and the tensor axis in buffer 0:
    // mov rax, [rdi]; mov ecx, [rsi + kFirst]; mov [rax], ecx;
    // mov ecx, [rsi + kSecond]; mov [rax + 4], ecx; ret
    constexpr uint8_t kFirst = 4 * uint8_t(Setting::Microbatch),
                      kSecond = 4 * uint8_t(Setting::Tensor);
    program.code.cpuImage = {0x48,    0x8B, 0x07, 0x8B, 0x4E,
                             kFirst,  0x89, 0x08, 0x8B, 0x4E,
                             kSecond, 0x89, 0x48, 0x04, 0xC3};
    program.code.kernels.resize(1);
    program.mesh = meshOf(3, 1, 4, 2);
    program.stages.assign(
        3, {8 << 20, 1024, {}, {}, 0, 0, {"step", std::move(body)}});
    device = cpu::makeCpuDevice(program, program.stages[1], /*threads=*/2);
  }
  void run() {
    Executor({program, /*index=*/3, *device, recorder}).runStep({});
  }
  template <typename T> std::span<T> at(uint64_t offset, size_t count) {
    return {reinterpret_cast<T *>(device->arena() + offset), count};
  }
  template <typename T> std::vector<T> copyOf(uint64_t offset, size_t count) {
    return {at<T>(offset, count).begin(), at<T>(offset, count).end()};
  }

  Program program;
  std::unique_ptr<Device> device;
  Recorder recorder;
};

TEST_F(Instructions, CallsNestFramesArgumentsAndSettings) {
  program.routines = {
      {"inner", {Launch{0, {frame(0)}}, Launch{0, {argument(0, 256)}}}},
      {"outer", {Call{0, {frame(0)}, 1024, 3, {}}, Launch{0, {argument(0)}}}}};
  start({Call{1, {frame(256)}, 1024, 2, {}}, Launch{0, {frame(0)}}});
  run();
  EXPECT_THAT(copyOf<int32_t>(2048, 2), ElementsAre(3, 1));
  EXPECT_THAT(copyOf<int32_t>(1280, 2), ElementsAre(3, 1));
  EXPECT_THAT(copyOf<int32_t>(256, 2), ElementsAre(2, 1));
  EXPECT_THAT(copyOf<int32_t>(0, 2), ElementsAre(0, 1));
}

TEST_F(Instructions, ASwappedTensorComesBack) {
  Ref host{Ref::Base::HostPool, 0, 256};
  start({Copy{frame(0), host, 8, true, 0}, Await{0}, Fill{frame(0), 4},
         Copy{host, frame(256), 8, false, 0}, Await{0},
         Matmul{{.m = 1, .n = 1, .k = 2}, frame(0), frame(256), frame(512)}});
  std::ranges::copy(std::array{2.F, 3.F}, at<float>(0, 2).begin());
  run();
  EXPECT_THAT(copyOf<float>(256, 2), ElementsAre(2, 3));
  EXPECT_THAT(copyOf<float>(512, 1), ElementsAre(9));
}

TEST_F(Instructions, MessagesGoToTheSameCoordinatesOfAnotherStage) {
  start({Transfer{{{2, frame(0), 4}}, {{0, frame(256), 4}}}});
  run();
  EXPECT_THAT(recorder.peers, ElementsAre(5, 1));
}

TEST_F(Instructions, ThePeakIsWhatWasTouched) {
  start({Fill{frame(0), 4 << 20}});
  EXPECT_EQ(device->peakBytes(), 0U);
  run();
  EXPECT_EQ(device->peakBytes(), 4U << 20);
}

TEST_F(Instructions, TheHostPoolIsTakenAtOnceAsZeros) {
  start({});
  EXPECT_EQ(device->hostBytes(), 1024U);
  EXPECT_EQ(
      std::count(device->hostPool(), device->hostPool() + 1024, std::byte{0}),
      1024);
}

using Allocation = FolderTest;

TEST_F(Allocation, StepsAllocateNothing) {
  Program program = toy::makeProgram(meshOf(1, 1, 2, 1));
  toy::ToyBackend backend;
  auto device = backend.makeDevice(program, {});
  auto communicator = backend.makeCommunicator(program, {}, *device);
  FitOptions options;
  options.data.path = write("a.npy", npyBytes("|u1", "1, 3", "\1\2\3"));
  auto count = [&](int64_t steps) {
    options.run.steps = steps;
    options.saving.out = at(std::to_string(steps));
    Job job(program, options, Job::Checks::Headers);
    int64_t before = allocations;
    fit({program, 0, *device, *communicator}, job, /*terminalColumns=*/0);
    return allocations - before;
  };
  count(1);
  EXPECT_EQ(count(2), count(5));
}

} // namespace
} // namespace oslo::runtime
