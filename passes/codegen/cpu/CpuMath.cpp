//===- CpuMath.cpp - Elementary functions without libm --------------------===//
//
// Most are upstream's. Its sine, cosine and power lose too many digits for the
// angles of a rotary embedding, and its arc tangent is NaN at the origin, so
// those are computed here, in f64. So is exp, in f32 and with fewer
// instructions, since the loss spends its time there.
//
//===----------------------------------------------------------------------===//

#include "passes/codegen/cpu/Cpu.h"
#include "passes/codegen/kernel/Scope.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Math/Transforms/Passes.h"
#include "mlir/IR/PatternMatch.h"

#include <numbers>

using namespace mlir;
using namespace oslo;
using namespace oslo::codegen;

using Predicate = arith::CmpFPredicate;

namespace {

/// Builds ops on scalars or vectors, in the shape of one op's operand. Numbers
/// in a formula have the type `real`.
class Formula {
public:
  Formula(Operation *op, OpBuilder &builder, FloatType real)
      : b(op->getLoc(), builder), like(op->getOperand(0)), real(real) {}

  template <typename Op, typename... Operands> Value of(Operands... operands) {
    return Op::create(b, ValueRange{toValue(operands)...});
  }
  Value widen(Value x) { return convert<arith::ExtFOp>(x, b.getF64Type()); }
  Value narrow(Value x) { return convert<arith::TruncFOp>(x, b.getF32Type()); }

  /// In f32. It gives 0 below 2^-126.5, and infinity above 2^127.5.
  Value exp(Value x) {
    // Adding this rounds to a whole number, and leaves its biased exponent in
    // the low bits.
    constexpr double kShift = 0x1.8p23 + 127;
    constexpr double kLn2High = 0x1.62E4p-1;
    // The least largest relative error, 3e-9, within ln(2) / 2 of zero.
    constexpr double kCoefficients[] = {1,
                                        1,
                                        0.499999934,
                                        0.166665205,
                                        0.0416683899,
                                        0.0083687357,
                                        0.00138145598};
    // Comparisons that keep a NaN, and that x86 has as one instruction each.
    x = of<arith::SelectOp>(compare(Predicate::OLT, x, -88.0), -88.0, x);
    x = of<arith::SelectOp>(compare(Predicate::OGT, x, 89.0), 89.0, x);
    Value shifted = of<math::FmaOp>(x, std::numbers::log2e, kShift);
    Value whole = of<arith::SubFOp>(shifted, kShift);
    Value rest = of<math::FmaOp>(whole, kLn2High - std::numbers::ln2,
                                 of<math::FmaOp>(whole, -kLn2High, x));
    Value scale = of<arith::ShLIOp>(
        convert<arith::BitcastOp>(shifted, b.getI32Type()), int64_t{23});
    return of<arith::MulFOp>(series(rest, std::size(kCoefficients),
                                    [&](int n) { return kCoefficients[n]; }),
                             convert<arith::BitcastOp>(scale, real));
  }

  /// sin(x + turns * pi)
  Value sin(Value x, double turns) {
    constexpr double kPiRest = 1.2246467991473532e-16;
    Value whole =
        of<math::RoundEvenOp>(of<math::FmaOp>(x, std::numbers::inv_pi, turns));
    Value offset = of<arith::SubFOp>(turns, whole);
    Value rest = of<math::FmaOp>(offset, kPiRest,
                                 of<math::FmaOp>(offset, std::numbers::pi, x));
    Value sine = of<arith::MulFOp>(
        rest, series(of<arith::MulFOp>(rest, rest), /*terms=*/8, [](int n) {
          return (n % 2 ? -1 : 1) / std::tgamma(2 * n + 2);
        }));
    return of<arith::SelectOp>(isInteger(of<arith::MulFOp>(whole, 0.5)), sine,
                               of<arith::NegFOp>(sine));
  }

  Value atan2(Value y, Value x) {
    using std::numbers::pi;
    Value across = of<math::AbsFOp>(x), up = of<math::AbsFOp>(y);
    Value slope = of<arith::DivFOp>(of<arith::MinimumFOp>(across, up),
                                    of<arith::MaximumFOp>(across, up));
    // Two zeros, or two infinities, have no quotient.
    slope = of<arith::SelectOp>(
        compare(Predicate::OEQ, across, up),
        of<arith::SelectOp>(compare(Predicate::OEQ, up, 0.0), 0.0, 1.0), slope);
    // Of half the angle, for which the series is short.
    slope = of<arith::DivFOp>(
        slope, of<arith::AddFOp>(
                   of<math::SqrtOp>(of<math::FmaOp>(slope, slope, 1.0)), 1.0));
    Value angle = of<arith::MulFOp>(
        slope, series(of<arith::MulFOp>(slope, slope), /*terms=*/10, [](int n) {
          return (n % 2 ? -2.0 : 2.0) / (2 * n + 1);
        }));
    angle = of<arith::SelectOp>(compare(Predicate::OGT, up, across),
                                of<arith::SubFOp>(pi / 2, angle), angle);
    Value isLeft = compare(Predicate::OLT, of<math::CopySignOp>(1.0, x), 0.0);
    return of<math::CopySignOp>(
        of<arith::SelectOp>(isLeft, of<arith::SubFOp>(pi, angle), angle), y);
  }
  Value atan(Value x) { return atan2(x, toValue(1.0)); }

  Value pow(Value x, Value y) {
    Value size = of<math::AbsFOp>(x);
    Value power = exp2(of<arith::MulFOp>(y, log2(size)));
    power = of<arith::SelectOp>(
        of<arith::OrIOp>(compare(Predicate::OEQ, y, 0.0),
                         compare(Predicate::OEQ, size, 1.0)),
        1.0, power);
    Value ofInteger =
        of<arith::SelectOp>(isInteger(of<arith::MulFOp>(y, 0.5)), power,
                            of<math::CopySignOp>(power, x));
    Value isNegative =
        of<arith::AndIOp>(compare(Predicate::OLT, x, 0.0),
                          compare(Predicate::OLT, size, kInfinity));
    return of<arith::SelectOp>(isInteger(y), ofInteger,
                               of<arith::SelectOp>(isNegative, kNan, power));
  }

private:
  static constexpr int64_t kMantissaBits = 52, kBias = 1023;
  static constexpr double kInfinity = INFINITY, kNan = NAN;

  /// Of the size of an f32, which is never subnormal.
  Value log2(Value x) {
    // x = 2^exponent * mantissa, with the mantissa within a factor sqrt(2)
    // of 1.
    Value biased = of<arith::ShRUIOp>(
        convert<arith::BitcastOp>(of<arith::MulFOp>(x, std::numbers::sqrt2),
                                  b.getI64Type()),
        kMantissaBits);
    Value exponent = convert<arith::SIToFPOp>(
        convert<arith::TruncIOp>(of<arith::SubIOp>(biased, kBias),
                                 b.getI32Type()),
        b.getF64Type());
    Value mantissa = of<arith::DivFOp>(x, fromExponent(biased));
    Value s = of<arith::DivFOp>(of<arith::SubFOp>(mantissa, 1.0),
                                of<arith::AddFOp>(mantissa, 1.0));
    Value sum = series(of<arith::MulFOp>(s, s), /*terms=*/8, [](int n) {
      return 2 * std::numbers::log2e / (2 * n + 1);
    });
    Value log = of<math::FmaOp>(s, sum, exponent);
    log = of<arith::SelectOp>(compare(Predicate::OEQ, x, 0.0), -kInfinity, log);
    return of<arith::SelectOp>(compare(Predicate::UEQ, x, kInfinity), x, log);
  }

  /// Exact only as far as an f32 can tell.
  Value exp2(Value x) {
    constexpr double kLimit = 200;
    Value bounded =
        of<arith::MaxNumFOp>(of<arith::MinNumFOp>(x, kLimit), -kLimit);
    Value whole = of<math::RoundEvenOp>(bounded);
    Value fraction =
        series(of<arith::SubFOp>(bounded, whole), /*terms=*/11, [](int n) {
          return std::pow(std::numbers::ln2, n) / std::tgamma(n + 1);
        });
    Value exponent = convert<arith::ExtSIOp>(
        convert<arith::FPToSIOp>(whole, b.getI32Type()), b.getI64Type());
    Value power = of<arith::MulFOp>(
        fraction, fromExponent(of<arith::AddIOp>(exponent, kBias)));
    return of<arith::SelectOp>(compare(Predicate::UNO, x, x), x, power);
  }

  template <typename Op> Value convert(Value x, Type element) {
    return Op::create(b, withElement(like, element), x);
  }

  Value fromExponent(Value biased) {
    return convert<arith::BitcastOp>(of<arith::ShLIOp>(biased, kMantissaBits),
                                     b.getF64Type());
  }

  Value series(Value x, int terms, function_ref<double(int)> coefficient) {
    Value sum = toValue(coefficient(terms - 1));
    for (int n = terms - 2; n >= 0; --n)
      sum = of<math::FmaOp>(sum, x, coefficient(n));
    return sum;
  }

  Value isInteger(Value x) {
    return compare(Predicate::OEQ, of<math::FloorOp>(x), x);
  }
  template <typename Rhs> Value compare(Predicate predicate, Value x, Rhs y) {
    return arith::CmpFOp::create(b, predicate, x, toValue(y));
  }

  Value toValue(Value x) { return x; }
  Value toValue(double x) { return splat(b.getFloatAttr(real, x)); }
  Value toValue(int64_t x) {
    return splat(b.getIntegerAttr(b.getIntegerType(real.getWidth()), x));
  }
  Value splat(TypedAttr value) {
    if (auto type = dyn_cast<VectorType>(withElement(like, value.getType())))
      value = DenseElementsAttr::get(type, Attribute(value));
    return arith::ConstantOp::create(b, value);
  }

  ImplicitLocOpBuilder b;
  Value like;
  FloatType real;
};

Value expand(Formula &f, math::SinOp, Value x) { return f.sin(x, 0); }
Value expand(Formula &f, math::CosOp, Value x) { return f.sin(x, 0.5); }
Value expand(Formula &f, math::TanOp, Value x) {
  Value sine = f.sin(x, 0);
  return f.of<arith::DivFOp>(sine, f.sin(x, 0.5));
}
Value expand(Formula &f, math::AtanOp, Value x) { return f.atan(x); }
Value expand(Formula &f, math::Atan2Op op, Value y) {
  return f.atan2(y, f.widen(op.getRhs()));
}
Value expand(Formula &f, math::PowFOp op, Value x) {
  return f.pow(x, f.widen(op.getRhs()));
}

template <typename Op>
LogicalResult computeInF64(Op op, PatternRewriter &rewriter) {
  Formula f(op, rewriter, rewriter.getF64Type());
  rewriter.replaceOp(op, f.narrow(expand(f, op, f.widen(op->getOperand(0)))));
  return success();
}

LogicalResult computeExp(math::ExpOp op, PatternRewriter &rewriter) {
  Formula f(op, rewriter, rewriter.getF32Type());
  rewriter.replaceOp(op, f.exp(op.getOperand()));
  return success();
}

} // namespace

void codegen::populateCpuMathPatterns(RewritePatternSet &patterns) {
  // These turn small constant powers into products, so they come first.
  populateMathAlgebraicSimplificationPatterns(patterns);
  patterns.add(computeInF64<math::PowFOp>, /*benefit=*/0);
  patterns.add(computeExp);
  patterns.add(computeInF64<math::SinOp>);
  patterns.add(computeInF64<math::CosOp>);
  patterns.add(computeInF64<math::TanOp>);
  patterns.add(computeInF64<math::AtanOp>);
  patterns.add(computeInF64<math::Atan2Op>);
  populateMathPolynomialApproximationPatterns(patterns, [](StringRef name) {
    return llvm::is_contained({"math.erf", "math.expm1", "math.log",
                               "math.log1p", "math.log2", "math.tanh"},
                              name);
  });
  math::populateExpansionPatterns(patterns, {"exp2"});
}
