//===- ElementwiseOps.cpp - Functions of single elements ------------------===//

#include "tools/import/arrays/Formulas.h"
#include "tools/import/stablehlo/Interpreter.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/TypeUtilities.h"

#include <cmath>

using namespace mlir;
using namespace oslo;
using namespace oslo::stablehlo;

using Unary = Scalar (*)(Scalar);
using Binary = Scalar (*)(Scalar, Scalar);

template <typename Op> static Scalar applyUnary(Scalar x) {
  return x.apply<Op>();
}
template <typename Op> static Scalar applyBinary(Scalar x, Scalar y) {
  return x.apply<Op>(y);
}

static Type getSourceElement(const Call &call) {
  return call.op.getNumOperands() ? getElementTypeOrSelf(call.op.getOperand(0))
                                  : call.getResultElement();
}

static void addFloatFunctions(Table &table) {
  auto add = [&](StringRef ops, Unary function) {
    table.add(ops, [=](Call &call) {
      return call.b.unary(call[0], function, call.b.getF32Type());
    });
  };
  add("exponential", applyUnary<math::ExpOp>);
  add("exponential_minus_one", applyUnary<math::ExpM1Op>);
  add("exp2", applyUnary<math::Exp2Op>);
  add("log", formula::log);
  add("log_plus_one", formula::log1p);
  add("log2", applyUnary<math::Log2Op>);
  add("logistic", formula::sigmoid);
  add("sqrt", formula::sqrt);
  add("rsqrt", formula::rsqrt);
  add("cbrt", [](Scalar x) {
    return formula::sign(x) * formula::power(formula::abs(x), 1.0 / 3);
  });
  add("sine", applyUnary<math::SinOp>);
  add("cosine", applyUnary<math::CosOp>);
  add("tan chlo.tan", applyUnary<math::TanOp>);
  add("tanh", formula::tanh);
  add("chlo.atan", formula::atan);
  add("chlo.erf", applyUnary<math::ErfOp>);
  add("chlo.erfc", formula::erfc);
  add("chlo.sinh", formula::sinh);
  add("chlo.cosh", formula::cosh);
  add("chlo.asinh", formula::asinh);
  add("chlo.acosh", formula::acosh);
  add("chlo.atanh", formula::atanh);
  add("chlo.asin", formula::asin);
  add("chlo.acos", formula::acos);
  add("floor", formula::floor);
  add("ceil", formula::ceil);
  add("round_nearest_afz", applyUnary<math::RoundOp>);
  add("round_nearest_even", formula::roundToEven);
  add("is_finite", [](Scalar x) { return formula::abs(x) < x.like(INFINITY); });
  table.add("atan2", [](Call &call) {
    return call.b.binary(call[0], call[1], formula::atan2, call.b.getF32Type());
  });
}

/// Truth values are computed on as 0 and 1.
static void addArithmetic(Table &table) {
  auto addUnary = [&](StringRef ops, Unary function) {
    table.add(ops, [=](Call &call) {
      return call.b.unary(call[0], function, call.b.getI32Type());
    });
  };
  auto addBinary = [&](StringRef ops, Binary function) {
    table.add(ops, [=](Call &call) {
      return call.b.binary(call[0], call[1], function, call.b.getI32Type());
    });
  };
  addUnary("abs", formula::abs);
  addUnary("sign", formula::sign);
  addUnary("negate", [](Scalar x) { return -x; });
  addUnary("chlo.square", [](Scalar x) { return x * x; });
  addBinary("add", [](Scalar x, Scalar y) { return x + y; });
  addBinary("subtract", [](Scalar x, Scalar y) { return x - y; });
  addBinary("multiply", [](Scalar x, Scalar y) { return x * y; });
  addBinary("divide", [](Scalar x, Scalar y) {
    return x.isFloat() ? x / y : formula::truncatedQuotient(x, y);
  });
  addBinary("remainder", formula::truncatedRemainder);
  table.add("fma", [](Call &call) {
    return call.b.plus(call.b.times(call[0], call[1]), call[2]);
  });
}

/// Integers have 32 bits here, so an op that shows their width needs as many.
static bool requireWidth(Call &call) {
  return call.b.require(
      getSourceElement(call).isSignlessInteger(32),
      "works on the bits of {0}, as jax.random does, which is not supported; "
      "for dropout use oslo_opt.jax.dropout, and give other noise as an input",
      getSourceElement(call));
}

static void addBitwise(Table &table) {
  auto add = [&](StringRef ops, Binary function) {
    table.add(ops, [=](Call &call) -> Results {
      if (!call.b.require(!isFloatTensor(call[0]) && !isFloatTensor(call[1]),
                          "takes floats, wanted integers"))
        return {};
      return call.b.binary(call[0], call[1], function);
    });
  };
  add("and", applyBinary<arith::AndIOp>);
  add("or", applyBinary<arith::OrIOp>);
  add("xor", applyBinary<arith::XOrIOp>);
  table.add("not", [](Call &call) {
    return call.b.unary(call.b.cast(call[0], call.getResultElement()),
                        [](Scalar x) { return x.isFloat() ? x : ~x; });
  });

  auto addShift = [&](StringRef ops, Binary shift) {
    table.add(ops, [=](Call &call) -> Results {
      if (!requireWidth(call))
        return {};
      // LLVM does not define a shift by 32 or more, so it takes two steps.
      return call.b.binary(call[0], call.b.cast(call[1], call.b.getI32Type()),
                           [&](Scalar x, Scalar count) {
                             count = count.apply<arith::MinUIOp>(x.like(32));
                             Scalar first = count.min(x.like(16));
                             return shift(shift(x, first), count - first);
                           });
    });
  };
  addShift("shift_left", applyBinary<arith::ShLIOp>);
  addShift("shift_right_logical", applyBinary<arith::ShRUIOp>);
  addShift("shift_right_arithmetic", applyBinary<arith::ShRSIOp>);
}

/// Equal operands share the gradient, but JAX's relu has a rule of its own,
/// which gives the first operand none.
static Table::Row makeExtremum(Binary sharing, Binary strict) {
  return [=](Call &call) {
    bool isRelu = call.interpreter.isInFunction("relu") ||
                  call.interpreter.isInFunction("relu6");
    return call.b.binary(call[0], call[1], isRelu ? strict : sharing,
                         call.b.getI32Type());
  };
}

static Results exponentiate(Call &call) {
  std::optional<double> exponent = getSplat(call[1]);
  return call.b.binary(
      call[0], call[1],
      [&](Scalar x, Scalar y) {
        return exponent ? formula::power(x, *exponent) : formula::power(x, y);
      },
      call.b.getI32Type());
}

static Results compare(Call &call) {
  static const llvm::StringMap<Binary> kDirections{
      {"EQ", [](Scalar x, Scalar y) { return x.equals(y); }},
      {"NE", [](Scalar x, Scalar y) { return ~x.equals(y); }},
      {"LT", [](Scalar x, Scalar y) { return x < y; }},
      {"LE", [](Scalar x, Scalar y) { return x <= y; }},
      {"GT", [](Scalar x, Scalar y) { return y < x; }},
      {"GE", [](Scalar x, Scalar y) { return y <= x; }}};
  Binary direction =
      kDirections.lookup(call.text("comparison_direction").take_back(2));
  if (!call.b.require(direction, "has no direction"))
    return {};
  return call.b.binary(call[0], call[1], direction, call.b.getI32Type());
}

static Results confine(Call &call) {
  Type type = call.b.promote(call[1], call.b.getI32Type());
  return call.b.elementwise({call[0], call[1], call[2]}, [&](ScalarBuilder &s) {
    return s[1].to(type).max(s[0].to(type)).min(s[2].to(type));
  });
}

static Results choose(Call &call) {
  if (std::optional<double> known = getSplat(call[0]))
    return call[*known != 0 ? 1 : 2];
  return call.b.where(call[0], call[1], call[2]);
}

void stablehlo::addElementwiseOps(Table &table) {
  addFloatFunctions(table);
  addArithmetic(table);
  addBitwise(table);
  table.add("maximum", makeExtremum(formula::maximum, [](Scalar x, Scalar y) {
              return x.max(y);
            }));
  table.add("minimum", makeExtremum(formula::minimum, [](Scalar x, Scalar y) {
              return x.min(y);
            }));
  table.add("power", exponentiate);
  table.add("compare", compare);
  table.add("clamp", confine);
  table.add("select", choose);
  table.add("convert", [](Call &call) { return call[0]; });
}
