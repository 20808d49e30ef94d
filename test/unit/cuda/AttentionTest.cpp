//===- AttentionTest.cpp - Attention on a GPU against plain loops ---------===//

#include "runtime/program/Serialization.h"
#include "runtime/support/File.h"
#include "test/unit/Definitions.h"
#include "test/unit/cuda/GpuTest.h"

#include <algorithm>

namespace oslo::runtime::cuda {
namespace {

using program::AttentionShape;
using program::DType;
using Tensor = ArenaImage::Tensor;

struct Buffers {
  explicit Buffers(const AttentionShape &shape) : shape(shape) {
    std::generate_n(image.data<uint32_t>(rowKeys), rows,
                    std::ref(image.random));
    // The first sample starts with whole tiles of hidden keys.
    for (int64_t i = 0; i < keyMask.size; ++i)
      image.data<int32_t>(keyMask)[i] = i < 140 ? 0 : image.random() % 3;
    std::ranges::copy(packDocuments(shape), image.data<int32_t>(documents));
    for (int64_t i = 0; shape.masked && i < keyMask.size; ++i)
      if (image.data<int32_t>(keyMask)[i] == 0)
        poisonToken(i);
    // Models also hide keys by their bias. Here it is whole tiles of them.
    if (program::hasBias(shape) && shape.biasType == DType::F32)
      std::fill_n(image.data<float>(bias) + bias.size - shape.keys, 40,
                  shape.masked || shape.causal ? -INFINITY : -1e30F);
  }

  /// Makes its keys and values NaN.
  void poisonToken(int64_t token) {
    uint64_t bytes = shape.heads * shape.depth * byteWidth(shape.type);
    for (Tensor tensor : {key, value})
      std::fill_n(image.data<uint8_t>(tensor) + token * bytes, bytes, 0xFF);
  }

  /// In the order of `program::AttentionBuffer`.
  std::vector<void *> addresses(std::byte *arena) const {
    std::vector<void *> result;
    for (Tensor tensor : {query, key, value, keyMask, documents, bias, rowKeys,
                          output, logSumExp, outputGrad, queryGrad, keyGrad,
                          valueGrad, scratch, biasGrad})
      result.push_back(arena + tensor.offset);
    return result;
  }

  AttentionShape shape;
  ArenaImage image;
  int64_t rows = shape.batch * shape.queries * shape.heads * shape.group;
  Tensor query = image.addRandom(shape.type, rows *shape.depth);
  Tensor key = image.addRandom(
      shape.type, shape.batch *shape.keys *shape.heads *shape.depth);
  Tensor value = image.addRandom(shape.type, key.size);
  Tensor outputGrad = image.addRandom(shape.type, query.size);
  Tensor keyMask = image.add(DType::I32, shape.batch *shape.keys);
  Tensor rowKeys = image.add(DType::I32, rows);
  Tensor output = image.add(shape.type, query.size);
  Tensor queryGrad = image.add(shape.type, query.size);
  Tensor keyGrad = image.add(shape.type, key.size);
  Tensor valueGrad = image.add(shape.type, key.size);
  Tensor logSumExp = image.add(DType::F32, rows);
  Tensor scratch = image.add(DType::F32, rows);
  Tensor documents = image.add(DType::I32, keyMask.size);
  Tensor bias =
      image.addRandom(shape.biasType, program::countBiasElements(shape));
  Tensor biasGrad = image.add(DType::F32, bias.size);
};

/// A weight of zero would not cancel a NaN in the first key, so only skipping
/// its tile keeps it from the tokens that are far from it.
void checkSkipping(Device &device, Buffers x, auto bothPasses) {
  std::generate_n(x.image.data<int32_t>(x.documents), x.documents.size,
                  [j = 0]() mutable { return j++ / 128; });
  x.poisonToken(0);
  ArenaImage result = x.image.after(device, bothPasses);
  EXPECT_TRUE(std::isnan(result.read(x.output)[0]));
  for (Tensor tensor : {x.output, x.queryGrad, x.keyGrad})
    EXPECT_TRUE(std::isfinite(
        result.read(tensor)[tensor.size / x.shape.batch * 2 / 3]));
}

void check(Device &device, const program::Routine &routine) {
  Buffers x(std::get<program::Attention>(routine.body[0]).shape);
  SCOPED_TRACE(testing::PrintToString(
      std::tuple(x.shape.batch, x.shape.queries, x.shape.keys, x.shape.heads,
                 x.shape.group, x.shape.depth)));
  std::vector<void *> buffers = x.addresses(device.arena());
  auto bothPasses = [&] {
    for (const program::Instruction &instruction : routine.body)
      if (const auto *launch = std::get_if<program::Launch>(&instruction))
        device.launch(launch->kernel, {buffers.data(), launch->buffers.size()},
                      {});
  };
  ArenaImage result = x.image.after(device, bothPasses);

  AttentionReference expected(
      x.shape,
      {x.image.read(x.query), x.image.read(x.key), x.image.read(x.value),
       x.image.read(x.outputGrad), x.image.data<int32_t>(x.keyMask),
       x.image.data<uint32_t>(x.rowKeys), /*storedOutput=*/{},
       x.image.data<int32_t>(x.documents), x.image.read(x.bias)});
  DType type = x.shape.type;
  EXPECT_TRUE(isNear(result.read(x.output), expected.output, type));
  EXPECT_TRUE(isNear(result.read(x.logSumExp), expected.logSumExp, DType::F32));
  EXPECT_TRUE(isNear(result.read(x.queryGrad), expected.queryGrad, type));
  EXPECT_TRUE(isNear(result.read(x.keyGrad), expected.keyGrad, type));
  EXPECT_TRUE(isNear(result.read(x.valueGrad), expected.valueGrad, type));
  EXPECT_TRUE(isNear(result.read(x.biasGrad), expected.biasGrad, type));
  EXPECT_TRUE(
      result.differsOnlyIn({x.output, x.logSumExp, x.queryGrad, x.keyGrad,
                            x.valueGrad, x.scratch, x.biasGrad},
                           x.image));
  EXPECT_TRUE(x.image.after(device, bothPasses).bytes == result.bytes);
  constexpr int64_t kSeveralBlocks = 384;
  if ((x.shape.window || x.shape.packed) && x.shape.keys >= kSeveralBlocks)
    checkSkipping(device, x, bothPasses);
}

/// OSLO_ATTENTION_CASES may name a file that AttentionCases wrote elsewhere.
program::Program loadCases() {
  if (const char *path = std::getenv("OSLO_ATTENTION_CASES"))
    return program::deserialize(MappedFile(path).bytes());
  std::string compiler = OSLO_ATTENTION_CASES_TOOL, path = compiler + ".out";
  EXPECT_EQ(std::system(("'" + compiler + "' > '" + path + "'").c_str()), 0);
  return program::deserialize(MappedFile(path).bytes());
}

using CudaAttention = GpuTest;

TEST_F(CudaAttention, MatchesTheDefinitionAndRepeatsExactly) {
  program::Program program = loadCases();
  ASSERT_FALSE(program.routines.empty());
  program.stages[0].arenaBytes = 16 << 20;
  for (bool withVariants : {false, true}) {
    SCOPED_TRACE(withVariants ? "with Hopper's kernels" : "");
    setenv("OSLO_HOPPER_KERNELS", withVariants ? "1" : "0", /*overwrite=*/1);
    auto device = load(program);
    for (const program::Routine &routine : program.routines) {
      uint32_t first = std::get<program::Launch>(routine.body[1]).kernel;
      if (!withVariants || !program.code.kernels[first].variants.empty())
        check(*device, routine);
    }
  }
}

} // namespace
} // namespace oslo::runtime::cuda
