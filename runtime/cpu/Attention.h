//===- Attention.h - Tiled attention on the CPU -----------------*- C++ -*-===//

#ifndef OSLO_RUNTIME_CPU_ATTENTION_H
#define OSLO_RUNTIME_CPU_ATTENTION_H

#include "runtime/cpu/Isa.h"
#include "runtime/cpu/ThreadPool.h"
#include "runtime/program/Program.h"

#include <functional>
#include <span>

namespace oslo::runtime::cpu {

/// Takes buffers in the order of `program::AttentionBuffer`, and blocks until
/// the results are overwritten. Their bits do not depend on the pool's size.
/// Only a ring reads the settings.
using AttentionFn = std::function<void(std::span<void *const> buffers,
                                       const program::Settings &settings)>;

/// Makes every choice for `shape`, and reserves its scratch in `pool`, which
/// must outlive the result. Throws `Error` if the shape is not supported.
AttentionFn prepareAttention(const program::AttentionShape &shape,
                             ThreadPool &pool, Isa isa = hostIsa());

} // namespace oslo::runtime::cpu

#endif // OSLO_RUNTIME_CPU_ATTENTION_H
