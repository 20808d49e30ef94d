//===- ElementwiseOps.cpp - Arithmetic, comparisons and logic -------------===//

#include "tools/import/arrays/Formulas.h"
#include "tools/import/torch/Ops.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

#include <cfloat>
#include <cmath>
#include <numbers>

using namespace mlir;
using namespace oslo;
using namespace oslo::formula;
using namespace oslo::torch;

namespace {
/// The type that a formula sees its operands in.
enum class Domain : uint8_t { Floats, Numbers, Bits, Truths };
using Unary = Scalar (*)(Scalar);
using Binary = Scalar (*)(Scalar, Scalar);
} // namespace

static Type getType(ArrayBuilder &b, Domain domain, ValueRange operands) {
  switch (domain) {
  case Domain::Floats:
    return b.getF32Type();
  case Domain::Numbers:
    return b.promote(operands, b.getI32Type());
  case Domain::Bits:
    return b.require(!b.promote(operands).isFloat(), "needs integers")
               ? b.promote(operands)
               : b.getI32Type();
  case Domain::Truths:
    return b.getI1Type();
  }
  llvm_unreachable("unknown domain");
}

static void add(Table &table, StringRef ops, Domain domain, Unary formula) {
  table.addRowWise(ops, [=](Call &call) {
    Type type = getType(call.b, domain, call.self());
    return call.b.elementwise(
        call.self(), [&](ScalarBuilder &s) { return formula(s[0].to(type)); });
  });
}

static Value apply(Call &call, Domain domain,
                   function_ref<Scalar(Scalar, Scalar)> formula) {
  Value operands[] = {call.self(), call.tensor("other|exponent")};
  Type type = getType(call.b, domain, operands);
  return call.b.elementwise(operands, [&](ScalarBuilder &s) {
    return formula(s[0].to(type), s[1].to(type));
  });
}

static void add(Table &table, StringRef ops, Domain domain, Binary formula) {
  table.addRowWise(ops,
                   [=](Call &call) { return apply(call, domain, formula); });
}

template <typename Op> static Scalar native(Scalar x) { return x.apply<Op>(); }

static Scalar isNan(Scalar x) { return ~x.equals(x); }
static Scalar isInfinite(Scalar x) { return abs(x).equals(x.like(INFINITY)); }

//===----------------------------------------------------------------------===//
// Ops with more arguments
//===----------------------------------------------------------------------===//

static Results addOrSubtract(Call &call) {
  double alpha = call.number("alpha", 1);
  return apply(call, Domain::Numbers, [&](Scalar x, Scalar y) {
    if (call.getOp() == "rsub")
      std::swap(x, y);
    y = alpha == 1 ? y : y * alpha;
    return call.getOp() == "add" ? x + y : x - y;
  });
}

static Results divide(Call &call) {
  StringRef mode = call.text("rounding_mode");
  if (mode.empty())
    return apply(call, Domain::Floats, std::divides());
  return apply(call, Domain::Numbers,
               mode == "floor" ? flooredQuotient : truncatedQuotient);
}

static Results toPower(Call &call) {
  Type type = call.getResultElement();
  Domain domain = type.isFloat() ? Domain::Floats : Domain::Numbers;
  double exponent = call.isNumber("exponent") ? call.number("exponent") : 0;
  return apply(call, domain, [&](Scalar x, Scalar y) {
    return call.isNumber("exponent") ? power(x, exponent) : power(x, y);
  });
}

/// An element that equals a bound keeps its gradient. From PyTorch 2.14 on, it
/// loses it to a number, and shares it with a tensor unless both bounds meet.
static Results clamp(Call &call) {
  Value input = call.self();
  Value operands[] = {input, call.has("min") ? call.tensor("min") : input,
                      call.has("max") ? call.tensor("max") : input};
  Type type = getType(call.b, Domain::Numbers, operands);
  return call.b.elementwise(operands, [&](ScalarBuilder &s) {
    Scalar x = s[0].to(type), low = s[1].to(type), high = s[2].to(type);
    bool hasLow = call.has("min"), hasHigh = call.has("max");
    Scalar kept = hasLow ? (x < low).select(low, x) : x;
    kept = hasHigh ? (high < kept).select(high, kept) : kept;
    if (!call.clampsStrictly() || !x.isFloat())
      return kept;
    if (call.getOverload() != "Tensor") {
      x = hasLow ? (x <= low).select(low, x) : x;
      return hasHigh ? (high <= x).select(high, x) : x;
    }
    x = hasLow ? maximum(x, low) : x;
    x = hasHigh ? minimum(x, high) : x;
    return hasLow && hasHigh ? low.equals(high).select(kept, x) : x;
  });
}

static Results where(Call &call) {
  return call.b.where(call.tensor("condition"), call.tensor("self"),
                      call.tensor("other"));
}

static Results maskedFill(Call &call) {
  Value input = call.self();
  return call.b.where(call.tensor("mask"),
                      call.b.cast(call.tensor("value"), elementOf(input)),
                      input);
}

static Results lerp(Call &call) {
  ArrayBuilder &b = call.b;
  return b.elementwise(
      {b.toFloat(call.self()), b.toFloat(call.tensor("end")),
       b.toFloat(call.tensor("weight"))},
      [](ScalarBuilder &s) { return s[0] + s[2] * (s[1] - s[0]); });
}

static Results addProductOrQuotient(Call &call) {
  ArrayBuilder &b = call.b;
  Value first = call.tensor("tensor1"), second = call.tensor("tensor2");
  Value term = call.getOp() == "addcmul" ? b.times(first, second)
                                         : b.over(first, second);
  return b.plus(call.self(), b.scaled(term, call.number("value", 1)));
}

static Results replaceNonFinite(Call &call) {
  if (!isFloatTensor(call.self()))
    return call.self();
  return call.b.unary(call.self(), [&](Scalar x) {
    Scalar extreme = (x < x.like(0))
                         .select(x.like(call.number("neginf", -FLT_MAX)),
                                 x.like(call.number("posinf", FLT_MAX)));
    return isNan(x).select(x.like(call.number("nan", 0)),
                           isInfinite(x).select(extreme, x));
  });
}

static Results roundToDecimals(Call &call) {
  double scale = std::pow(10, call.number("decimals", 0));
  return call.b.unary(call.self(), [&](Scalar x) {
    return scale == 1 || !x.isFloat() ? roundToEven(x)
                                      : roundToEven(x * scale) / scale;
  });
}

static Results isClose(Call &call) {
  return apply(call, Domain::Floats, [&](Scalar x, Scalar y) {
    return x.equals(y) | (abs(x - y) <= abs(y) * call.number("rtol", 1e-5) +
                                            call.number("atol", 1e-8));
  });
}

//===----------------------------------------------------------------------===//
// The rows
//===----------------------------------------------------------------------===//

static void addFloatFunctions(Table &table) {
  using namespace std::numbers;
  const std::pair<StringRef, Unary> functions[] = {
      {"exp", native<math::ExpOp>},
      {"exp2", native<math::Exp2Op>},
      {"expm1", native<math::ExpM1Op>},
      {"log", formula::log},
      {"log2", native<math::Log2Op>},
      {"log10", [](Scalar x) { return log(x) * log10e; }},
      {"log1p", formula::log1p},
      {"sqrt", formula::sqrt},
      {"rsqrt", rsqrt},
      {"reciprocal", [](Scalar x) { return x.like(1) / x; }},
      {"erf special_erf", native<math::ErfOp>},
      {"erfc special_erfc", formula::erfc},
      {"sin", native<math::SinOp>},
      {"cos", native<math::CosOp>},
      {"tan", native<math::TanOp>},
      {"asin arcsin", formula::asin},
      {"acos arccos", formula::acos},
      {"atan arctan", formula::atan},
      {"sinh", formula::sinh},
      {"cosh", formula::cosh},
      {"tanh", formula::tanh},
      {"asinh arcsinh", formula::asinh},
      {"acosh arccosh", formula::acosh},
      {"atanh arctanh", formula::atanh},
      {"sigmoid special_expit", sigmoid},
      {"frac", [](Scalar x) { return x - truncate(x); }},
      {"lgamma special_gammaln", logGamma},
      {"deg2rad", [](Scalar x) { return x * (pi / 180); }},
      {"rad2deg", [](Scalar x) { return x * (180 / pi); }},
      {"isnan", isNan},
      {"isinf", isInfinite},
      {"isposinf", [](Scalar x) { return x.equals(x.like(INFINITY)); }},
      {"isneginf", [](Scalar x) { return x.equals(x.like(-INFINITY)); }},
      {"isfinite", [](Scalar x) { return abs(x) < x.like(INFINITY); }},
  };
  for (auto [ops, formula] : functions)
    add(table, ops, Domain::Floats, formula);

  const std::pair<StringRef, Binary> ofTwo[] = {
      {"atan2 arctan2", formula::atan2},
      {"hypot", [](Scalar x, Scalar y) { return sqrt(x * x + y * y); }},
      {"copysign",
       [](Scalar x, Scalar y) { return x.apply<math::CopySignOp>(y); }},
      {"logaddexp", logAddExp},
      {"xlogy special_xlogy", timesLog},
  };
  for (auto [ops, formula] : ofTwo)
    add(table, ops, Domain::Floats, formula);
}

static void addArithmetic(Table &table) {
  const std::pair<StringRef, Unary> functions[] = {
      {"neg negative", [](Scalar x) { return -x; }},
      {"abs absolute", formula::abs},
      {"sign sgn", sign},
      {"square", [](Scalar x) { return x * x; }},
      {"floor", formula::floor},
      {"ceil", formula::ceil},
      {"trunc fix", formula::truncate},
  };
  for (auto [ops, formula] : functions)
    add(table, ops, Domain::Numbers, formula);

  const std::pair<StringRef, Binary> ofTwo[] = {
      {"mul multiply", [](Scalar x, Scalar y) { return x * y; }},
      {"floor_divide", flooredQuotient},
      {"remainder", flooredRemainder},
      {"fmod", truncatedRemainder},
      {"maximum max.other", maximum},
      {"minimum min.other", minimum},
      {"eq", [](Scalar x, Scalar y) { return x.equals(y); }},
      {"ne not_equal", [](Scalar x, Scalar y) { return ~x.equals(y); }},
      {"lt less", [](Scalar x, Scalar y) { return x < y; }},
      {"le less_equal", [](Scalar x, Scalar y) { return x <= y; }},
      {"gt greater", [](Scalar x, Scalar y) { return y < x; }},
      {"ge greater_equal", [](Scalar x, Scalar y) { return y <= x; }},
  };
  for (auto [ops, formula] : ofTwo)
    add(table, ops, Domain::Numbers, formula);
}

static void addLogic(Table &table) {
  Unary invert = [](Scalar x) { return ~x; };
  add(table, "logical_not", Domain::Truths, invert);
  add(table, "bitwise_not __invert__", Domain::Bits, invert);
  const std::pair<std::string, Binary> connectives[] = {
      {"and", [](Scalar x, Scalar y) { return x & y; }},
      {"or", [](Scalar x, Scalar y) { return x | y; }},
      {"xor", [](Scalar x, Scalar y) { return x ^ y; }},
  };
  for (const auto &[name, formula] : connectives) {
    add(table, "logical_" + name, Domain::Truths, formula);
    add(table, "bitwise_" + name + " __" + name + "__", Domain::Bits, formula);
  }
  add(table, "bitwise_left_shift __lshift__", Domain::Bits,
      [](Scalar x, Scalar y) { return x.apply<arith::ShLIOp>(y); });
  add(table, "bitwise_right_shift __rshift__", Domain::Bits,
      [](Scalar x, Scalar y) { return x.apply<arith::ShRSIOp>(y); });
}

void oslo::torch::addElementwiseOps(Table &table) {
  addFloatFunctions(table);
  addArithmetic(table);
  addLogic(table);
  table.addRowWise("add sub subtract rsub", addOrSubtract);
  table.addRowWise("div divide true_divide", divide);
  table.addRowWise("pow float_power", toPower);
  table.addRowWise("clamp clip clamp_min clamp_max", clamp);
  table.addRowWise("where.self where.Scalar where.ScalarSelf where.ScalarOther",
                   where);
  table.addRowWise("masked_fill", maskedFill);
  table.addRowWise("lerp", lerp);
  table.addRowWise("addcmul addcdiv", addProductOrQuotient);
  table.addRowWise("nan_to_num", replaceNonFinite);
  table.addRowWise("round", roundToDecimals);
  table.addRowWise("isclose", isClose);
}
