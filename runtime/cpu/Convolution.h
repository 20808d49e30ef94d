//===- Convolution.h - Convolutions on the CPU ------------------*- C++ -*-===//

#ifndef OSLO_RUNTIME_CPU_CONVOLUTION_H
#define OSLO_RUNTIME_CPU_CONVOLUTION_H

#include "runtime/cpu/Isa.h"
#include "runtime/cpu/ThreadPool.h"
#include "runtime/program/Program.h"

#include <functional>

namespace oslo::runtime::cpu {

/// Blocks until `result` is written. Its bits do not depend on the pool's size.
using ConvolutionFn = std::function<void(const void *lhs, const void *rhs,
                                         void *result, void *scratch)>;

/// Makes every choice for `shape`, and reserves each thread's scratch in
/// `pool`, which must outlive the result. If the shape's own scratch holds
/// several f32 results of a `Filter`, as many parts of its sum run at once.
ConvolutionFn prepareConvolution(const program::ConvolutionShape &shape,
                                 ThreadPool &pool, Isa isa = hostIsa());

} // namespace oslo::runtime::cpu

#endif // OSLO_RUNTIME_CPU_CONVOLUTION_H
