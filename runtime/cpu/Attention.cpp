//===- Attention.cpp - Tiled attention on the CPU -------------------------===//

#include "runtime/cpu/Attention.h"

#include "runtime/Error.h"
#include "runtime/cpu/AttentionKernel.h"

#include <algorithm>

namespace oslo::runtime::cpu {
namespace {

using program::AttentionShape;

/// Leaves out the blocks of rows that see none of the task's keys.
void narrowRows(const AttentionShape &shape, AttentionTask &task) {
  int64_t first =
      std::max<int64_t>(task.keyBegin - reachAhead(shape, task.block), 0);
  int64_t end =
      std::max<int64_t>(task.keyEnd + reachBehind(shape, task.block), 0);
  task.rowBegin =
      first * shape.group / kAttentionBlockRows * kAttentionBlockRows;
  task.rowEnd = std::min(roundUp(end * shape.group, kAttentionBlockRows),
                         shape.queries * shape.group);
}

/// How every head is cut. Under `causal`, late rows and early keys are the most
/// work, and their tasks come first so that threads finish together.
std::vector<AttentionTask> cutHead(const AttentionShape &shape, bool whole) {
  constexpr int64_t kTaskKeys = 4 * kAttentionBlockKeys;
  int64_t rows = shape.queries * shape.group;
  AttentionTask all{.sample = 0,
                    .head = 0,
                    .rowBegin = 0,
                    .rowEnd = rows,
                    .keyBegin = 0,
                    .keyEnd = shape.keys,
                    .queryGrads = whole,
                    .keyGrads = whole};
  if (whole)
    return {all};
  std::vector<AttentionTask> tasks;
  for (int64_t key = 0; shape.backward && key < shape.keys; key += kTaskKeys) {
    AttentionTask &task = tasks.emplace_back(all);
    task.keyBegin = key;
    task.keyEnd = std::min(key + kTaskKeys, shape.keys);
    task.keyGrads = true;
  }
  for (int64_t block = ceilDiv(rows, kAttentionBlockRows); block-- > 0;) {
    AttentionTask &task = tasks.emplace_back(all);
    task.rowBegin = block * kAttentionBlockRows;
    task.rowEnd = std::min(task.rowBegin + kAttentionBlockRows, rows);
    task.queryGrads = shape.backward;
  }
  return tasks;
}

/// The backward pass of a whole head takes five products. Cut into tasks that
/// share no sums it takes seven, but any number of threads can help.
bool prefersWholeHeads(const AttentionShape &shape, int64_t threads) {
  constexpr int64_t kMostKeyElements = 1 << 20; // Bounds the scratch.
  int64_t heads = shape.batch * shape.heads;
  return shape.backward && shape.keys * shape.depth <= kMostKeyElements &&
         5 * roundUp(heads, threads) <= 7 * heads;
}

/// One task sums all that a block of keys of one of the bias's heads gets, so
/// the order of the sums does not depend on the threads.
void sumBiasGrads(const AttentionShape &shape, const AttentionKernel &kernel,
                  std::span<void *const> buffers, program::RingBlock block,
                  ThreadPool &pool) {
  int64_t samples = shape.biasShape[0], heads = shape.biasShape[1];
  int64_t rowsPerHead = shape.biasShape[2] * shape.biasShape[3];
  int64_t blocks = ceilDiv(shape.keys, kAttentionBlockKeys);
  auto *grads = static_cast<float *>(
      buffers[static_cast<size_t>(program::AttentionBuffer::BiasGrad)]);
  auto runRange = [&](int64_t begin, int64_t end, unsigned thread) {
    for (int64_t index = begin; index < end; ++index) {
      int64_t slice = index / blocks;
      AttentionTask task{};
      task.keyBegin = index % blocks * kAttentionBlockKeys;
      task.keyEnd = std::min(task.keyBegin + kAttentionBlockKeys, shape.keys);
      task.biasGrads = true;
      task.block = block;
      narrowRows(shape, task);
      for (int64_t row = 0; row < rowsPerHead; ++row)
        std::fill_n(grads + (slice * rowsPerHead + row) * shape.keys +
                        task.keyBegin,
                    task.keyEnd - task.keyBegin, 0.0F);
      for (task.sample = slice / heads; task.sample < shape.batch;
           task.sample += samples)
        for (task.head = slice % heads; task.head < shape.heads;
             task.head += heads)
          kernel.run(shape, buffers.data(), task, pool.scratch(thread));
    }
  };
  pool.parallelFor(samples * heads * blocks, runRange);
}

void checkShape(const AttentionShape &shape) {
  if (shape.type == program::DType::I32 || shape.type == program::DType::Bool)
    throw Error("attention must be in f32, bf16 or f16, but has integers");
  if (int64_t size = std::min({shape.batch, shape.queries, shape.keys,
                               shape.heads, shape.group, shape.depth});
      size < 0)
    throw Error("attention has a dimension of " + std::to_string(size) +
                ", but none may be negative; build the program again");
  if ((shape.window != 0 || shape.packed) && shape.queries != shape.keys)
    throw Error("attention has " + std::to_string(shape.queries) +
                " queries and " + std::to_string(shape.keys) +
                " keys, but a window or documents need as many of each");
  if (!(shape.dropout >= 0 && shape.dropout < 1))
    throw Error("attention has a dropout of " + std::to_string(shape.dropout) +
                ", but it must be at least 0 and below 1");
}

} // namespace

AttentionFn prepareAttention(const AttentionShape &shape, ThreadPool &pool,
                             Isa isa) {
  checkShape(shape);
  AttentionKernel kernel =
      withIsaTag(isa, [](auto tag) { return attentionKernel(tag); });
  std::vector<AttentionTask> parts =
      cutHead(shape, prefersWholeHeads(shape, pool.size()));
  for (const AttentionTask &part : parts)
    pool.reserveScratch(kernel.scratchBytes(shape, part.gradKeys()));

  auto perHead = static_cast<int64_t>(parts.size());
  return [=, &pool](std::span<void *const> buffers,
                    const program::Settings &settings) {
    program::RingBlock block = program::findBlock(shape, settings);
    auto runRange = [&](int64_t begin, int64_t end, unsigned thread) {
      for (int64_t index = begin; index < end; ++index) {
        AttentionTask task = parts[index % perHead];
        task.sample = index / perHead / shape.heads;
        task.head = index / perHead % shape.heads;
        task.block = block;
        if (task.keyGrads && !task.queryGrads)
          narrowRows(shape, task);
        kernel.run(shape, buffers.data(), task, pool.scratch(thread));
      }
    };
    pool.parallelFor(shape.batch * shape.heads * perHead, runRange);
    if (shape.biasGrad)
      sumBiasGrads(shape, kernel, buffers, block, pool);
  };
}

} // namespace oslo::runtime::cpu
