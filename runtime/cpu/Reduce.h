//===- Reduce.h - Combining the parts of a collective -----------*- C++ -*-===//

#ifndef OSLO_RUNTIME_CPU_REDUCE_H
#define OSLO_RUNTIME_CPU_REDUCE_H

#include "runtime/program/Program.h"

#include <cstddef>
#include <span>

namespace oslo::runtime::cpu {

/// Combines `parts` element by element, first to last. Floats are combined in
/// f32 and rounded once, and a maximum keeps NaN. `result` may be one of them.
void reduce(program::Reduction reduction, program::DType type,
            std::span<const std::byte *const> parts,
            std::span<std::byte> result);

} // namespace oslo::runtime::cpu

#endif // OSLO_RUNTIME_CPU_REDUCE_H
