//===- Formulas.cpp - Scalar functions that importers share ---------------===//

#include "tools/import/arrays/Formulas.h"

#include "mlir/Dialect/Math/IR/Math.h"

#include <cmath>
#include <numbers>

using namespace mlir;

namespace oslo::formula {

Scalar log(Scalar x) { return x.apply<math::LogOp>(); }
Scalar log1p(Scalar x) { return x.apply<math::Log1pOp>(); }
Scalar sqrt(Scalar x) { return x.apply<math::SqrtOp>(); }
Scalar rsqrt(Scalar x) { return x.apply<math::RsqrtOp>(); }
Scalar tanh(Scalar x) { return x.apply<math::TanhOp>(); }

static Scalar isNegative(Scalar x) { return x < x.like(0); }

// The exponent is never positive, so neither this nor its derivative can
// overflow, and a tiny result keeps its digits.
Scalar sigmoid(Scalar x) {
  Scalar isLow = isNegative(x), small = isLow.select(x, -x).exp();
  return isLow.select(small, x.like(1)) / (small + 1);
}

Scalar softplus(Scalar x) {
  Scalar isLow = isNegative(x);
  return isLow.select(x.like(0), x) + log1p(isLow.select(x, -x).exp());
}

Scalar gate(Scalar x, Scalar logit) {
  return x * (tanh(logit * 0.5) * 0.5 + 0.5);
}

Scalar silu(Scalar x) { return gate(x, x); }

Scalar gelu(Scalar x) {
  Scalar erf = (x * (1 / std::numbers::sqrt2)).apply<math::ErfOp>();
  return x * (erf * 0.5 + 0.5);
}

Scalar tanhGelu(Scalar x) {
  double scale = std::sqrt(2 / std::numbers::pi);
  Scalar inner = x * (x * x * (0.044715 * scale) + scale);
  return x * (tanh(inner) * 0.5 + 0.5);
}

Scalar leakyRelu(Scalar x, Scalar slope) {
  Scalar isLow = x <= x.like(0);
  return isLow.select(x * slope, x);
}

Scalar timesLog(Scalar x, Scalar y) {
  return x * log((x.equals(x.like(0)) & (y <= y.like(0))).select(y.like(1), y));
}

Scalar erfc(Scalar x) { return x.like(1) - x.apply<math::ErfOp>(); }

Scalar sinh(Scalar x) {
  return (x.apply<math::ExpM1Op>() - (-x).apply<math::ExpM1Op>()) * 0.5;
}

Scalar cosh(Scalar x) { return (x.exp() + (-x).exp()) * 0.5; }

Scalar asinh(Scalar x) {
  Scalar side = isNegative(x).select(x.like(-1), x.like(1));
  return side * log1p(side * x + x * x / (sqrt(x * x + 1) + 1));
}

Scalar acosh(Scalar x) { return log(x + sqrt(x * x - 1)); }
Scalar atanh(Scalar x) { return (log1p(x) - log1p(-x)) * 0.5; }
Scalar asin(Scalar x) { return atan2(x, sqrt(x.like(1) - x * x)); }
Scalar acos(Scalar x) { return atan2(sqrt(x.like(1) - x * x), x); }
Scalar logAddExp(Scalar x, Scalar y) {
  Scalar isFirst = y < x, high = isFirst.select(x, y);
  Scalar gap =
      (abs(high) < x.like(INFINITY)).selectOrZero(isFirst.select(y, x) - high);
  return high + log1p(gap.exp());
}

// Stirling's series, at an argument that is shifted to where it converges fast.
Scalar logGamma(Scalar x) {
  Scalar z = x + 4, inverse = x.like(1) / z, square = inverse * inverse;
  Scalar series =
      ((square * (1.0 / 1260) - 1.0 / 360) * square + 1.0 / 12) * inverse;
  return (z - 0.5) * log(z) - z + std::log(2 * std::numbers::pi) / 2 + series -
         log(x) - log((x + 1) * (x + 2) * (x + 3));
}

Scalar atan(Scalar x) { return x.apply<math::AtanOp>(); }
Scalar atan2(Scalar y, Scalar x) { return y.apply<math::Atan2Op>(x); }

Scalar relu(Scalar x) {
  Scalar zero = x.like(0);
  return (x <= zero).select(zero, x);
}

Scalar abs(Scalar x) {
  return x.isFloat() ? x.apply<math::AbsFOp>() : x.max(-x);
}

Scalar sign(Scalar x) {
  return isNegative(x).select(x.like(-1),
                              (x.like(0) < x).selectOrZero(x.like(1)));
}

Scalar floor(Scalar x) { return x.isFloat() ? x.apply<math::FloorOp>() : x; }
Scalar ceil(Scalar x) { return x.isFloat() ? x.apply<math::CeilOp>() : x; }
Scalar truncate(Scalar x) { return x.isFloat() ? x.apply<math::TruncOp>() : x; }

Scalar roundToEven(Scalar x) {
  return x.isFloat() ? x.apply<math::RoundEvenOp>() : x;
}

static Scalar shareTies(Scalar x, Scalar y, Scalar extreme) {
  return x.isFloat() ? x.equals(y).select(x * 0.5 + y * 0.5, extreme) : extreme;
}

Scalar maximum(Scalar x, Scalar y) { return shareTies(x, y, x.max(y)); }
Scalar minimum(Scalar x, Scalar y) { return shareTies(x, y, x.min(y)); }

Scalar power(Scalar x, double exponent) {
  constexpr double kMaxMultiplied = 4;
  if (exponent == 0 || exponent == 1)
    return exponent == 0 ? x.like(1) : x;
  if (x.isFloat() && std::abs(exponent) == 0.5)
    return exponent > 0 ? sqrt(x) : rsqrt(x);
  if (exponent != std::trunc(exponent) || std::abs(exponent) > kMaxMultiplied)
    return power(x, x.like(exponent));
  if (exponent < 0 && x.isFloat())
    return x.like(1) / power(x, -exponent);
  if (exponent < 0)
    return truncatedQuotient(x.like(1), power(x, -exponent));
  return power(x, exponent - 1) * x;
}

Scalar power(Scalar x, Scalar exponent) {
  if (x.isFloat())
    return x.apply<math::PowFOp>(exponent);
  // With more bits, a power of 2 overflows.
  constexpr int kBits = 5;
  Scalar result = x.like(1);
  for (int bit = 0; bit < kBits; ++bit, x = x * x)
    result = (exponent & x.like(1 << bit))
                 .equals(x.like(0))
                 .select(result, result * x);
  return result;
}

Scalar truncatedQuotient(Scalar x, Scalar y) {
  if (x.isFloat())
    return truncate(x / y);
  // The least integer over -1 traps too.
  Scalar isSpecial = y.equals(y.like(0)) | y.equals(y.like(-1));
  return isSpecial.select(x * y, x / isSpecial.select(y.like(1), y));
}

Scalar flooredQuotient(Scalar x, Scalar y) {
  if (x.isFloat())
    return floor(x / y);
  Scalar quotient = truncatedQuotient(x, y);
  Scalar isAbove = isNegative(x ^ y) & ~(quotient * y).equals(x);
  return isAbove.select(quotient - 1, quotient);
}

Scalar truncatedRemainder(Scalar x, Scalar y) {
  return x - truncatedQuotient(x, y) * y;
}

Scalar flooredRemainder(Scalar x, Scalar y) {
  return x - flooredQuotient(x, y) * y;
}

} // namespace oslo::formula
