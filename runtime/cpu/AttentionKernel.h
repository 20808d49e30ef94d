//===- AttentionKernel.h - One thread's share of attention ------*- C++ -*-===//

#ifndef OSLO_RUNTIME_CPU_ATTENTIONKERNEL_H
#define OSLO_RUNTIME_CPU_ATTENTIONKERNEL_H

#include "runtime/cpu/Isa.h"
#include "runtime/program/Attention.h"

#include <cstddef>

namespace oslo::runtime::cpu {

/// Sums are taken block by block, lowest first. A task's ranges start on whole
/// blocks, so every way to cut the work gives the same bits.
inline constexpr int64_t kAttentionBlockRows = 256;
inline constexpr int64_t kAttentionBlockKeys = 96;

/// How far a query sees to either side. In a ring, either may be negative.
constexpr int64_t reachBehind(const program::AttentionShape &shape,
                              const program::RingBlock &block) {
  return program::windowHidesKeys(shape)
             ? block.behind(static_cast<int32_t>(shape.window - 1))
             : shape.queries;
}
constexpr int64_t reachAhead(const program::AttentionShape &shape,
                             const program::RingBlock &block) {
  if (shape.causal)
    return block.ahead(0);
  return program::windowHidesKeys(shape)
             ? block.ahead(static_cast<int32_t>(shape.window - 1))
             : shape.keys;
}

/// Part of one key head of one sample. Its rows are the [queries, group] query
/// vectors that share the head.
struct AttentionTask {
  int64_t sample, head;
  int64_t rowBegin, rowEnd, keyBegin, keyEnd;
  /// Which gradients to write. Those of queries need the task to span all keys,
  /// and those of keys and values need it to span all rows.
  bool queryGrads = false, keyGrads = false;
  /// Whether to add to the bias's gradient.
  bool biasGrads = false;
  program::RingBlock block = {};

  int64_t gradKeys() const { return keyGrads ? keyEnd - keyBegin : 0; }
};

struct AttentionKernel {
  void (*run)(const program::AttentionShape &shape, void *const *buffers,
              const AttentionTask &task, std::byte *scratch);
  /// For a task that writes the gradients of `gradKeys` keys.
  size_t (*scratchBytes)(const program::AttentionShape &shape,
                         int64_t gradKeys);
};

AttentionKernel attentionKernel(IsaTag<Isa::Baseline>);
AttentionKernel attentionKernel(IsaTag<Isa::Avx2>);
AttentionKernel attentionKernel(IsaTag<Isa::Avx512>);

} // namespace oslo::runtime::cpu

#endif // OSLO_RUNTIME_CPU_ATTENTIONKERNEL_H
