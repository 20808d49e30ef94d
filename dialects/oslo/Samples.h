//===- Samples.h - The real samples of a batch ------------------*- C++ -*-===//
//
// A short last batch is padded with repeated rows, which must not count in any
// reduction across the samples.
//
//===----------------------------------------------------------------------===//

#ifndef OSLO_DIALECTS_OSLO_SAMPLES_H
#define OSLO_DIALECTS_OSLO_SAMPLES_H

#include "dialects/oslo/TensorBuilder.h"

namespace oslo {

/// A unit attribute on an iota that numbers the samples. Unlike other iotas it
/// is split as the batch is, and so is all that runs along it.
inline constexpr llvm::StringLiteral kSampleNumbersAttr = "oslo.sample_numbers";

/// `value`, with `fill` in the rows along `dim` that are no real samples.
mlir::Value keepRealSamples(TensorBuilder &b, mlir::Value value,
                            int64_t dim = 0, double fill = 0);

/// What `keepRealSamples` took, if it made `masked` along dimension 0; or null.
mlir::Value findKeptSamples(mlir::Value masked);

/// An f32 vector that is 1 for each real sample, and 0 for the others.
mlir::Value markRealSamples(TensorBuilder &b, int64_t batch);

} // namespace oslo

#endif // OSLO_DIALECTS_OSLO_SAMPLES_H
