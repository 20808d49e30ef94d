//===- Random.h - Dropout masks as formulas ---------------------*- C++ -*-===//

#ifndef OSLO_DIALECTS_OSLO_RANDOM_H
#define OSLO_DIALECTS_OSLO_RANDOM_H

#include "dialects/oslo/Scalar.h"

namespace oslo {

/// `value` after dropout, as element `column` of the row with key `rowKey`. The
/// mask equals that of runtime/program/Random.h, which attention kernels use.
Scalar applyDropout(Scalar value, Scalar rowKey, Scalar column, float rate);

mlir::LogicalResult verifyDropoutRate(mlir::Operation *op, float rate);

} // namespace oslo

#endif // OSLO_DIALECTS_OSLO_RANDOM_H
