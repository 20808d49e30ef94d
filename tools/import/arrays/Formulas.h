//===- Formulas.h - Scalar functions that importers share -------*- C++ -*-===//
//
// At a kink, each has the derivative that PyTorch gives it.
//
//===----------------------------------------------------------------------===//

#ifndef OSLO_TOOLS_IMPORT_ARRAYS_FORMULAS_H
#define OSLO_TOOLS_IMPORT_ARRAYS_FORMULAS_H

#include "dialects/oslo/Scalar.h"

namespace oslo::formula {

// Of floats.
Scalar log(Scalar x);
Scalar log1p(Scalar x);
Scalar sqrt(Scalar x);
Scalar rsqrt(Scalar x);
Scalar tanh(Scalar x);
Scalar sigmoid(Scalar x);
/// log(1 + exp(x)), without overflow.
Scalar softplus(Scalar x);
/// x * sigmoid(logit), by one tanh.
Scalar gate(Scalar x, Scalar logit);
Scalar silu(Scalar x);
Scalar gelu(Scalar x);
Scalar tanhGelu(Scalar x);
Scalar leakyRelu(Scalar x, Scalar slope);
/// x * log(y), but 0 where x is.
Scalar timesLog(Scalar x, Scalar y);
Scalar erfc(Scalar x);
Scalar sinh(Scalar x);
Scalar cosh(Scalar x);
Scalar asinh(Scalar x);
Scalar acosh(Scalar x);
Scalar atanh(Scalar x);
Scalar asin(Scalar x);
Scalar acos(Scalar x);
Scalar logAddExp(Scalar x, Scalar y);
/// NaN for a negative x.
Scalar logGamma(Scalar x);
Scalar atan(Scalar x);
Scalar atan2(Scalar y, Scalar x);

// Of floats or integers.
Scalar relu(Scalar x);
Scalar abs(Scalar x);
Scalar sign(Scalar x);
Scalar floor(Scalar x);
Scalar ceil(Scalar x);
Scalar truncate(Scalar x);
Scalar roundToEven(Scalar x);
/// Equal operands share the gradient.
Scalar maximum(Scalar x, Scalar y);
Scalar minimum(Scalar x, Scalar y);
/// By multiplication where `exponent` is a small whole number.
Scalar power(Scalar x, double exponent);
Scalar power(Scalar x, Scalar exponent);
/// An integer division by zero gives some value, and does not trap.
Scalar truncatedQuotient(Scalar x, Scalar y);
Scalar flooredQuotient(Scalar x, Scalar y);
/// With the sign of `x`, as in C.
Scalar truncatedRemainder(Scalar x, Scalar y);
/// With the sign of `y`, as in Python.
Scalar flooredRemainder(Scalar x, Scalar y);

} // namespace oslo::formula

#endif // OSLO_TOOLS_IMPORT_ARRAYS_FORMULAS_H
