//===- CudaAttentionTest.cpp - Attention kernels, compiled ----------------===//
//
// What the kernels compute is checked on a GPU, in ../cuda/AttentionTest.cpp.
//
//===----------------------------------------------------------------------===//

#include "passes/codegen/attention/CudaAttention.h"

#include "passes/codegen/Ptx.h"
#include "passes/codegen/attention/Tiling.h"
#include "test/unit/Definitions.h"

#include "llvm/IR/Verifier.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FileUtilities.h"
#include "llvm/Support/Program.h"

#include <gmock/gmock.h>

#include <fstream>

namespace oslo {
namespace {

using program::AttentionShape;
using program::DType;
using testing::HasSubstr;

constexpr AttentionShape kGpt2{.batch = 64,
                               .queries = 1024,
                               .keys = 1024,
                               .heads = 12,
                               .depth = 64,
                               .dropout = 0.1F,
                               .causal = true,
                               .type = DType::BF16};
constexpr AttentionShape kLlama{.batch = 4,
                                .queries = 4096,
                                .keys = 4096,
                                .heads = 8,
                                .group = 4,
                                .depth = 128,
                                .causal = true,
                                .type = DType::BF16};
constexpr AttentionShape kOdd{.batch = 3,
                              .queries = 101,
                              .keys = 77,
                              .heads = 2,
                              .group = 3,
                              .depth = 21,
                              .dropout = 0.5F,
                              .causal = true,
                              .masked = true,
                              .type = DType::F32};

template <typename Field, typename Value>
AttentionShape with(AttentionShape shape, Field AttentionShape::*field,
                    Value value) {
  shape.*field = value;
  return shape;
}

/// With every mask, and a bias.
AttentionShape withEverything(AttentionShape shape, std::string_view bias) {
  shape.keys = shape.queries;
  shape.masked = shape.packed = true;
  shape.window = shape.keys / 3;
  runtime::addBias(shape, bias);
  return shape;
}

AttentionShape withStripes(AttentionShape shape) {
  shape.ringRanks = 4;
  shape.stripedShard = shape.keys;
  return shape;
}

TEST(CudaAttention, SaysWhyAShapeIsUnsupported) {
  auto reason = [](auto field, auto value) {
    return toString(checkCudaAttention(with(kLlama, field, value)));
  };
  EXPECT_EQ(reason(&AttentionShape::depth, 256), "");
  EXPECT_THAT(reason(&AttentionShape::depth, 257),
              HasSubstr("depth from 1 to 256, but found 257"));
  EXPECT_THAT(reason(&AttentionShape::type, DType::I32),
              HasSubstr("found integers"));
  EXPECT_THAT(reason(&AttentionShape::scale, 0), HasSubstr("positive scale"));
  EXPECT_THAT(reason(&AttentionShape::dropout, 1), HasSubstr("dropout rate"));
  EXPECT_THAT(reason(&AttentionShape::keys, 0), HasSubstr("but found 0"));
  EXPECT_THAT(reason(&AttentionShape::batch, 1 << 30), HasSubstr("too large"));
}

TEST(CudaAttention, KernelsTakeBuffersThenSettings) {
  for (bool backward : {false, true}) {
    llvm::LLVMContext context;
    CudaAttention attention = cantFail(buildCudaAttention(
        with(kOdd, &AttentionShape::backward, backward), "prefix", context));
    EXPECT_FALSE(verifyModule(*attention.module, &llvm::errs()));
    EXPECT_EQ(attention.kernels.size(), backward ? 2U : 1U);
    auto last = backward ? program::AttentionBuffer::Scratch
                         : program::AttentionBuffer::LogSumExp;
    for (const program::Kernel &kernel : attention.kernels) {
      EXPECT_THAT(kernel.name, testing::StartsWith("prefix"));
      EXPECT_EQ(attention.module->getFunction(kernel.name)->arg_size(),
                size_t(last) + 1 + program::kNumSettings);
    }
  }
}

TEST(CudaAttention, EveryDepthFitsTheSmallestSharedMemory) {
  using attention::Role;
  AttentionShape shape = withEverything(kOdd, "k");
  for (DType type : {DType::F32, DType::BF16})
    for (Role role :
         {Role::Forward, Role::QueryGrad, Role::KeyValueGrad, Role::BiasGrad})
      for (shape.depth = 1; shape.depth <= attention::kMaxDepth;
           ++shape.depth) {
        auto spec = specialize(with(shape, &AttentionShape::type, type), role);
        EXPECT_LE(spec.sharedBytes(), 99U << 10);
        EXPECT_GE(spec.tiling.warps, 1U);
        EXPECT_EQ(spec.tiling.columns % attention::kMmaSide, 0U);
      }
}

bool staysInRegisters(const std::string &ptx,
                      const char *target = "-arch=sm_90") {
  llvm::SmallString<128> path;
  EXPECT_FALSE(llvm::sys::fs::createTemporaryFile("attention", "ptx", path));
  llvm::FileRemover remover(path);
  std::ofstream(path.c_str()) << ptx;
  return llvm::sys::ExecuteAndWait(
             OSLO_PTXAS, {OSLO_PTXAS, target, "--warn-on-spills",
                          "--warn-on-local-memory-usage", "--warning-as-error",
                          "-o", "/dev/null", path}) == 0;
}

TEST(CudaAttention, AssemblesForEveryGpuWithoutSpills) {
  if (!llvm::sys::fs::can_execute(OSLO_PTXAS))
    GTEST_SKIP() << "the CUDA toolkit's ptxas was not found";
  for (AttentionShape shape :
       {kGpt2, kLlama, kOdd, with(kLlama, &AttentionShape::window, 1024),
        withEverything(kGpt2, "hqk"), withEverything(kLlama, "hgk"),
        withStripes(kGpt2), withStripes(kLlama)})
    for (bool backward : {false, true}) {
      shape.backward = backward;
      shape.biasGrad = backward && program::hasBias(shape);
      llvm::LLVMContext context;
      CudaAttention attention =
          cantFail(buildCudaAttention(shape, "a", context));
      auto compiled = compileCudaModule(*attention.module, {80, 100});
      ASSERT_TRUE(bool(compiled)) << toString(compiled.takeError());
      EXPECT_TRUE(staysInRegisters(compiled->ptx));
      EXPECT_EQ(llvm::StringRef(compiled->ptx).contains("mma.sync"),
                shape.type != DType::F32);
      if (!attention::suitsGroups(shape))
        continue;
      attention =
          cantFail(buildCudaAttention(shape, "a", context, /*forHopper=*/true));
      compiled = compileHopperModule(*attention.module);
      ASSERT_TRUE(bool(compiled)) << toString(compiled.takeError());
      EXPECT_TRUE(staysInRegisters(compiled->ptx, "-arch=sm_90a"));
      EXPECT_THAT(compiled->ptx, HasSubstr("wgmma.mma_async"));
    }
}

} // namespace
} // namespace oslo
