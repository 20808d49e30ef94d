//===- Matmul.h - Matrix products on the CPU --------------------*- C++ -*-===//

#ifndef OSLO_RUNTIME_CPU_MATMUL_H
#define OSLO_RUNTIME_CPU_MATMUL_H

#include "runtime/cpu/Isa.h"
#include "runtime/cpu/ThreadPool.h"
#include "runtime/program/Program.h"

#include <functional>

namespace oslo::runtime::cpu {

/// Blocks until `c` is written. Equal operands give equal bits.
using MatmulFn = std::function<void(const void *a, const void *b, void *c)>;

/// Makes every choice for `shape`, and reserves its scratch in `pool`, which
/// must outlive the result. Throws `Error` if the shape is not supported.
MatmulFn prepareMatmul(const program::MatmulShape &shape, ThreadPool &pool,
                       Isa isa = hostIsa());

/// The same for a `program::Matmul` with groups. Its work follows the rows that
/// have one, wherever they lie.
using GroupedMatmulFn = std::function<void(const void *a, const void *b,
                                           void *c, const int32_t *groups)>;
GroupedMatmulFn prepareGroupedMatmul(const program::MatmulShape &shape,
                                     ThreadPool &pool, Isa isa = hostIsa());

} // namespace oslo::runtime::cpu

#endif // OSLO_RUNTIME_CPU_MATMUL_H
