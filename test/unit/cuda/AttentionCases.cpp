//===- AttentionCases.cpp - Compiles attention to run ---------------------===//
//
// Writes a program with one routine per case: an `Attention` that gives the
// shape, then the launches of both passes. It is apart from the test so that
// the test can run on a GPU machine that has no LLVM.
//
//===----------------------------------------------------------------------===//

#include "passes/codegen/Ptx.h"
#include "passes/codegen/attention/CudaAttention.h"
#include "runtime/program/Serialization.h"
#include "test/unit/Definitions.h"

#include "llvm/Support/raw_ostream.h"

#include <cmath>

using namespace oslo;
using namespace oslo::program;

namespace {

enum Feature : unsigned {
  Causal = 1,
  Masked = 2,
  Dropout = 4,
  All = 7,
  Packed = 8,
  NarrowBias = 16
};

struct Case {
  DType type;
  int64_t batch, queries, keys, heads, group, depth;
  unsigned features;
  int64_t window = 0;
  /// Some of "bhgqk".
  std::string_view bias = "";
};

constexpr Case kCases[] = {
    {DType::BF16, 2, 256, 256, 2, 1, 64, Causal},
    {DType::BF16, 1, 256, 256, 2, 4, 128, Causal},
    {DType::BF16, 2, 301, 301, 3, 1, 64, All},
    {DType::BF16, 2, 171, 171, 2, 3, 128, All},
    {DType::BF16, 1, 1, 1, 1, 1, 1, 0},
    {DType::BF16, 3, 16, 16, 2, 2, 8, Causal},
    {DType::BF16, 2, 5, 397, 1, 2, 24, Masked},
    {DType::BF16, 1, 70, 333, 2, 1, 16, Causal},
    {DType::BF16, 1, 90, 90, 1, 2, 256, Causal},
    {DType::F16, 2, 128, 192, 2, 1, 32, 0},
    {DType::F16, 1, 270, 75, 2, 7, 80, Causal | Dropout},
    {DType::F16, 2, 77, 77, 2, 1, 141, All},
    {DType::F32, 2, 128, 128, 2, 1, 64, Causal},
    {DType::F32, 2, 101, 101, 2, 3, 41, All},
    {DType::F32, 2, 19, 150, 1, 2, 8, Masked},
    {DType::F32, 1, 70, 50, 1, 1, 256, Dropout},
    {DType::BF16, 1, 400, 400, 1, 1, 16, Causal, 100},
    {DType::BF16, 1, 200, 200, 1, 3, 72, 0, 33},
    {DType::BF16, 2, 384, 384, 1, 1, 16, Packed},
    {DType::BF16, 2, 64, 128, 2, 2, 16, Causal, 0, "hgk"},
    {DType::BF16, 2, 150, 150, 2, 2, 32, All | Packed | NarrowBias, 70, "hqk"},
    {DType::F16, 2, 37, 75, 1, 2, 136, NarrowBias, 0, "bhgqk"},
    {DType::F16, 2, 130, 200, 1, 2, 56, Masked},
    {DType::F16, 1, 140, 140, 1, 1, 120, Causal | Dropout},
    {DType::BF16, 1, 400, 400, 1, 1, 64, Causal, 100},
    {DType::BF16, 1, 384, 384, 1, 2, 64, Packed | Causal},
    {DType::BF16, 1, 150, 150, 1, 2, 128, All | Packed, 70, "hk"},
    {DType::F32, 1, 20, 70, 1, 1, 8, 0, 0, "k"},
    {DType::F32, 2, 170, 170, 2, 2, 9, Masked | Packed, 50, "bk"},
};

AttentionShape shapeOf(const Case &each) {
  AttentionShape shape{.batch = each.batch,
                       .queries = each.queries,
                       .keys = each.keys,
                       .heads = each.heads,
                       .group = each.group,
                       .depth = each.depth,
                       .scale = 4 / std::sqrt(float(each.depth)),
                       .dropout = each.features & Dropout ? 0.25F : 0,
                       .causal = (each.features & Causal) != 0,
                       .masked = (each.features & Masked) != 0,
                       .type = each.type,
                       .window = each.window,
                       .packed = (each.features & Packed) != 0,
                       .biasType =
                           each.features & NarrowBias ? each.type : DType::F32};
  if (!each.bias.empty())
    runtime::addBias(shape, each.bias);
  return shape;
}

const llvm::ExitOnError exitOnError;

void addLaunches(const AttentionShape &shape, Code &code, Routine &routine) {
  for (uint32_t kernel :
       exitOnError(addCudaAttention(shape, "attention", {kHopper}, code)))
    routine.body.push_back(
        Launch{kernel, std::vector<Ref>(countBuffers(shape))});
}

} // namespace

int main() {
  Program program;
  program.target = Target::Cuda;
  Routine &step = program.stages.emplace_back().step;
  for (const Case &each : kCases) {
    step.body.push_back(Call{uint32_t(program.routines.size()), {}, 0, {}, {}});
    Routine &routine = program.routines.emplace_back();
    AttentionShape shape = shapeOf(each);
    routine.body.push_back(Attention{shape, {}});
    addLaunches(shape, program.code, routine);
    shape.backward = true;
    shape.biasGrad = hasBias(shape);
    addLaunches(shape, program.code, routine);
  }
  llvm::outs() << serialize(program);
}
