//===- MatmulKernel.h - One thread's share of a product ---------*- C++ -*-===//

#ifndef OSLO_RUNTIME_CPU_MATMULKERNEL_H
#define OSLO_RUNTIME_CPU_MATMULKERNEL_H

#include "runtime/cpu/Isa.h"
#include "runtime/program/Program.h"
#include "runtime/support/SharedLibrary.h"

#include <cstddef>
#include <functional>
#include <optional>
#include <span>

namespace oslo::runtime::cpu {

/// A rectangle of one matrix of the result. The pointers are to the first
/// elements that it uses, and the strides are those of the whole matrices.
struct MatmulTask {
  const void *a, *b;
  void *c;
  int64_t rows, columns;
  /// If given, only these stored rows of A take part, with the same rows of C,
  /// or of B if A is transposed. The pointers are then to row 0.
  std::optional<std::span<const int32_t>> picked = std::nullopt;
};

struct MatmulKernel {
  std::function<void(const MatmulTask &, std::byte *scratch)> run;
  size_t scratchBytes;
  /// What tasks that pick rows need besides.
  size_t pickingBytes = 0;
};

/// Our own kernel, for tasks of at most `rows` by `columns`. It widens bf16
/// while it packs the operands.
MatmulKernel packedKernel(IsaTag<Isa::Baseline>,
                          const program::MatmulShape &shape, int64_t rows,
                          int64_t columns);
MatmulKernel packedKernel(IsaTag<Isa::Avx2>, const program::MatmulShape &shape,
                          int64_t rows, int64_t columns);
MatmulKernel packedKernel(IsaTag<Isa::Avx512>,
                          const program::MatmulShape &shape, int64_t rows,
                          int64_t columns);

const SharedLibrary &loadOneDnn();

/// For tasks on a grid of `rows` by `columns`, which pick no rows. Gives
/// nothing if oneDNN is absent, or has no optimised code for the shape on this
/// processor.
std::optional<MatmulKernel> oneDnnKernel(const program::MatmulShape &shape,
                                         int64_t rows, int64_t columns);

} // namespace oslo::runtime::cpu

#endif // OSLO_RUNTIME_CPU_MATMULKERNEL_H
