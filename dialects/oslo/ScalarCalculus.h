//===- ScalarCalculus.h - Derivatives and linearity of a map ----*- C++ -*-===//

#ifndef OSLO_DIALECTS_OSLO_SCALARCALCULUS_H
#define OSLO_DIALECTS_OSLO_SCALARCALCULUS_H

#include "dialects/oslo/Scalar.h"

namespace oslo {

/// Whether the derivative of an op that yields a float is known.
bool hasDerivative(mlir::Operation *op);

/// Builds `body` again on the first arguments of `s`, and returns `seed` times
/// the derivative of its value `of` by argument `wrt`.
Scalar buildDerivative(ScalarBuilder &s, mlir::Block &body, mlir::Value of,
                       unsigned wrt, Scalar seed);

/// Whether `body` is a linear function of the marked arguments.
bool isLinear(mlir::Block &body, llvm::ArrayRef<bool> marked);

} // namespace oslo

#endif // OSLO_DIALECTS_OSLO_SCALARCALCULUS_H
