//===- SampleSum.h - Sums and means across the samples ----------*- C++ -*-===//

#ifndef OSLO_PASSES_SIMPLIFY_SAMPLESUM_H
#define OSLO_PASSES_SIMPLIFY_SAMPLESUM_H

#include "dialects/oslo/TensorBuilder.h"

namespace oslo {

/// A reduction as `--oslo-mark-samples` leaves it.
struct SampleSum {
  static std::optional<SampleSum> match(mlir::Operation *op);

  /// With the samples first, and not masked.
  mlir::Value terms;
  llvm::StringRef indices;
  bool isMean = false;
  int64_t correction = 0;
};

/// Makes `loss`, of a broadcast scalar, one of weighted means, if that scalar
/// is a sum of such means with constant coefficients.
mlir::LogicalResult findWeightedMeans(LossOp loss);

} // namespace oslo

#endif // OSLO_PASSES_SIMPLIFY_SAMPLESUM_H
