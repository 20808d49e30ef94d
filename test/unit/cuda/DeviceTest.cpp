//===- DeviceTest.cpp - Products, copies and launches on a GPU ------------===//

#include "runtime/Error.h"
#include "test/unit/Definitions.h"
#include "test/unit/cuda/GpuTest.h"

#include <gmock/gmock.h>

#include <numeric>

namespace oslo::runtime::cuda {
namespace {

using program::DType;
using program::MatmulShape;
using testing::HasSubstr;
using testing::ThrowsMessage;

class CudaMatmul : public GpuTest {
protected:
  static void check(Device &device, const MatmulShape &shape) {
    SCOPED_TRACE(testing::PrintToString(
        std::tuple(shape.batch, shape.m, shape.n, shape.k, shape.transposeA,
                   shape.transposeB, shape.accumulate)));
    ArenaImage image;
    auto a =
        image.addRandom(shape.operandType, shape.batch * shape.m * shape.k);
    auto b =
        image.addRandom(shape.operandType, shape.batch * shape.k * shape.n);
    int64_t size = shape.batch * shape.m * shape.n;
    auto c = shape.accumulate ? image.addRandom(shape.resultType, size)
                              : image.add(shape.resultType, size);
    std::byte *arena = device.arena();
    ArenaImage result = image.after(device, [&] {
      device.matmul(shape, arena + a.offset, arena + b.offset,
                    arena + c.offset);
    });
    EXPECT_TRUE(isNear(
        result.read(c),
        multiply(shape, image.read(a), image.read(b), image.read(c)), c.type));
    EXPECT_TRUE(result.differsOnlyIn({c}, image));
  }

  static void checkSizes(DType operandType, DType resultType) {
    std::vector<program::Instruction> body;
    for (auto [batch, m, n, k] : {std::array<int64_t, 4>{1, 1, 1, 1},
                                  {3, 7, 5, 3},
                                  {2, 128, 64, 96},
                                  {1, 131, 229, 19},
                                  {1, 16, 24, 2048}})
      for (int flags = 0; flags < 8; ++flags)
        body.push_back(program::Matmul{
            {batch, m, n, k, /*transposeA=*/(flags & 1) != 0,
             /*transposeB=*/(flags & 2) != 0, /*accumulate=*/(flags & 4) != 0,
             operandType, resultType},
            {},
            {},
            {}});
    program::Program program = programOf(1 << 20, body);
    auto device = load(program);
    for (const program::Instruction &instruction : body)
      check(*device, std::get<program::Matmul>(instruction).shape);
  }
};

TEST_F(CudaMatmul, F32) { checkSizes(DType::F32, DType::F32); }
TEST_F(CudaMatmul, Bf16) { checkSizes(DType::BF16, DType::BF16); }
TEST_F(CudaMatmul, F16) { checkSizes(DType::F16, DType::F16); }
TEST_F(CudaMatmul, Bf16IntoF32) { checkSizes(DType::BF16, DType::F32); }

using CudaDevice = GpuTest;

/// More than the staging ring holds.
constexpr uint64_t kWords = 10'000'001, kBytes = kWords * sizeof(uint32_t);

std::vector<uint32_t> counting() {
  std::vector<uint32_t> words(kWords);
  std::iota(words.begin(), words.end(), 1);
  return words;
}

std::vector<uint32_t> readWords(Device &device, uint64_t count = kWords) {
  std::vector<uint32_t> words(count, 7);
  device.download(words.data(), device.arena(), count * sizeof(uint32_t));
  return words;
}

TEST_F(CudaDevice, StartsAsZerosAndKeepsUploads) {
  program::Program program = programOf(kBytes);
  auto device = load(program);
  EXPECT_TRUE(readWords(*device) == std::vector<uint32_t>(kWords));
  device->upload(device->arena(), counting().data(), kBytes);
  EXPECT_TRUE(readWords(*device) == counting());
  EXPECT_GT(device->peakBytes(), kBytes + program::kCudaWorkspaceBytes);
}

TEST_F(CudaDevice, SwapsOutAndBack) {
  program::Program program = programOf(kBytes);
  program.stages[0].hostPoolBytes = kBytes;
  program.numEvents = 1;
  auto device = load(program);
  device->upload(device->arena(), counting().data(), kBytes);
  device->startCopy(device->hostPool(), device->arena(), kBytes,
                    /*toHost=*/true, /*event=*/0);
  device->await(0);
  device->fill(device->arena(), kBytes, /*value=*/0);
  device->startCopy(device->arena(), device->hostPool(), kBytes,
                    /*toHost=*/false, /*event=*/0);
  device->await(0);
  EXPECT_TRUE(readWords(*device) == counting());
}

TEST_F(CudaDevice, AddsUpItsSwaps) {
  constexpr uint64_t kCopies = 300, kCopyBytes = 256;
  program::Program program = programOf(kCopyBytes);
  program.stages[0].hostPoolBytes = kCopyBytes;
  program.numEvents = 1;
  auto device = load(program);
  for (uint64_t i = 0; i < kCopies; ++i) {
    device->startCopy(device->hostPool(), device->arena(), kCopyBytes,
                      /*toHost=*/true, /*event=*/0);
    device->await(0);
  }
  SwapTotals totals = device->takeSwaps();
  EXPECT_EQ(totals.bytes, kCopies * kCopyBytes);
  EXPECT_GT(totals.stallSeconds, 0);
  EXPECT_EQ(device->takeSwaps().stallSeconds, 0);
}

TEST_F(CudaDevice, TheHostPoolIsExactAndReachable) {
  program::Program program = programOf(kBytes);
  program.stages[0].hostPoolBytes = kBytes;
  program.numEvents = 1;
  auto device = load(program);
  EXPECT_EQ(device->hostBytes(), kBytes);
  auto swap = [&](std::byte *to, std::byte *from) {
    device->startCopy(to, from, kBytes, /*toHost=*/from == device->arena(),
                      /*event=*/0);
    device->await(0);
  };
  std::vector<uint32_t> words = counting();
  device->download(words.data(), device->hostPool(), kBytes);
  EXPECT_TRUE(words == std::vector<uint32_t>(kWords));

  device->upload(device->hostPool(), counting().data(), kBytes);
  swap(device->arena(), device->hostPool());
  // This must not overtake the copy, nor the download the next one.
  device->upload(device->hostPool(), words.data(), kBytes);
  swap(device->hostPool(), device->arena());
  device->download(words.data(), device->hostPool(), kBytes);
  EXPECT_TRUE(words == counting());
}

/// Adds the last setting to the first word of its buffer.
std::string addSettingPtx() {
  std::string ptx = ".version 7.0\n.target sm_80\n.address_size 64\n"
                    ".visible .entry add(.param .u64 buffer";
  std::string setting;
  for (unsigned i = 0; i < program::kNumSettings; ++i) {
    setting = "setting" + std::to_string(i);
    ptx += ", .param .u32 " + setting;
  }
  return ptx + ") {\n.reg .u64 p;\n.reg .u32 x;\nld.param.u64 p, [buffer];\n" +
         "ld.param.u32 x, [" + setting + "];\nred.add.u32 [p], x;\nret;\n}\n";
}

TEST_F(CudaDevice, RunsPtxWithTheSettingsOfEachLaunch) {
  program::Program program = programOf(4, {program::Launch{}});
  program.code.kernels.emplace_back().name = "add";
  program.code.cudaModules.emplace_back().ptx = addSettingPtx();
  auto device = load(program);
  program::Settings settings{};
  void *buffers[] = {device->arena()};
  for (settings.back() = 1; settings.back() <= 3000; ++settings.back())
    device->launch(0, buffers, settings);
  EXPECT_EQ(readWords(*device, 1)[0], 3000U * 3001 / 2);
}

TEST_F(CudaDevice, SaysWhatDoesNotFit) {
  EXPECT_THAT([] { load(programOf(uint64_t{1} << 42)); },
              ThrowsMessage<Error>(HasSubstr("the plan's arena needs")));
  program::Program program = programOf(0);
  program.stages[0].hostPoolBytes = uint64_t{1} << 50;
  EXPECT_THAT([&] { load(program); },
              ThrowsMessage<Error>(HasSubstr("TiB of pinned host memory")));
}

TEST(CudaBackend, RefusesMoreRanksThanGpus) {
  EXPECT_THAT([] { CudaBackend().checkMachine(programOf(0), 1000); },
              ThrowsMessage<Error>(HasSubstr("GPU")));
}

} // namespace
} // namespace oslo::runtime::cuda
