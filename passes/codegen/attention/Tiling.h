//===- Tiling.h - How an attention kernel cuts its work ---------*- C++ -*-===//

#ifndef OSLO_PASSES_CODEGEN_ATTENTION_TILING_H
#define OSLO_PASSES_CODEGEN_ATTENTION_TILING_H

#include "passes/codegen/attention/device/Specialization.h"
#include "runtime/program/Program.h"

namespace oslo::attention {

/// Whether Hopper has kernels of its own for `shape`.
bool suitsGroups(const program::AttentionShape &shape);

/// `shape` must have passed `checkCudaAttention`, and for Hopper `suitsGroups`.
Specialization specialize(const program::AttentionShape &shape, Role role,
                          bool forHopper = false);

} // namespace oslo::attention

#endif // OSLO_PASSES_CODEGEN_ATTENTION_TILING_H
