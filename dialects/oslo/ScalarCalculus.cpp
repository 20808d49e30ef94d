//===- ScalarCalculus.cpp - Derivatives and linearity of a map ------------===//

#include "dialects/oslo/ScalarCalculus.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/StringMap.h"

#include <cfloat>
#include <numbers>

using namespace mlir;
using namespace oslo;

namespace {
/// y = op(a, b), where `g` is the gradient of y, and `b` repeats `a` for an op
/// of one operand. A rule gives the gradient of operand `wrt`.
struct Point {
  Scalar a, b, y, g;
  unsigned wrt;
};
using Rule = Scalar (*)(Point);
} // namespace

static Scalar route(Scalar toFirst, Point p, unsigned first) {
  Scalar zero = p.g.like(0);
  return p.wrt == first ? toFirst.select(p.g, zero) : toFirst.select(zero, p.g);
}

/// An op with a null rule is flat wherever it has a derivative.
static const llvm::StringMap<Rule> &getRules() {
  using namespace std::numbers;
  Rule larger = [](Point p) { return route(p.b < p.a, p, 0); };
  Rule smaller = [](Point p) { return route(p.a < p.b, p, 0); };
  static const llvm::StringMap<Rule> rules = {
      {"arith.addf", [](Point p) { return p.g; }},
      {"arith.subf", [](Point p) { return p.wrt ? -p.g : p.g; }},
      {"arith.negf", [](Point p) { return -p.g; }},
      {"arith.mulf", [](Point p) { return p.g * (p.wrt ? p.a : p.b); }},
      {"arith.divf", [](Point p) { return (p.wrt ? -p.g * p.y : p.g) / p.b; }},
      {"arith.maximumf", larger},
      {"arith.maxnumf", larger},
      {"arith.minimumf", smaller},
      {"arith.minnumf", smaller},
      {"arith.select", [](Point p) { return route(p.a, p, 1); }},
      {"math.absf",
       [](Point p) {
         Scalar zero = p.a.like(0);
         return (p.a < zero).select(-p.g, (zero < p.a).selectOrZero(p.g));
       }},
      // Where exp overflows under a division, as in a sigmoid, g is 0 and y is
      // infinite; the true product is 0. Every rule is linear in g, so that
      // partial sums pass through it.
      {"math.exp", [](Point p) { return p.g * p.y.min(p.y.like(FLT_MAX)); }},
      {"math.exp2", [](Point p) { return p.g * p.y * ln2; }},
      {"math.expm1", [](Point p) { return p.g * (p.y + 1); }},
      {"math.log", [](Point p) { return p.g / p.a; }},
      {"math.log2", [](Point p) { return p.g / p.a * log2e; }},
      {"math.log1p", [](Point p) { return p.g / (p.a + 1); }},
      {"math.sqrt", [](Point p) { return p.g / p.y * 0.5; }},
      {"math.rsqrt", [](Point p) { return p.g * p.y * p.y * p.y * -0.5; }},
      {"math.tanh", [](Point p) { return p.g * (p.y.like(1) - p.y * p.y); }},
      {"math.erf",
       [](Point p) { return p.g * (-p.a * p.a).exp() * (2 * inv_sqrtpi); }},
      {"math.sin", [](Point p) { return p.g * p.a.apply<math::CosOp>(); }},
      {"math.cos", [](Point p) { return -p.g * p.a.apply<math::SinOp>(); }},
      {"math.tan", [](Point p) { return p.g * (p.y * p.y + 1); }},
      {"math.atan", [](Point p) { return p.g / (p.a * p.a + 1); }},
      {"math.atan2",
       [](Point p) {
         Scalar square = p.a * p.a + p.b * p.b;
         return (square.like(0) < square)
             .selectOrZero(p.g * (p.wrt ? -p.a : p.b) / square);
       }},
      {"math.copysign",
       [](Point p) {
         Scalar zero = p.g.like(0);
         return p.wrt ? zero : p.a.equals(zero).select(zero, p.g * (p.y / p.a));
       }},
      {"math.powf",
       [](Point p) {
         // x^0 is flat in x, and 0^y in y, where the formulas give NaN.
         Scalar zero = p.g.like(0);
         Scalar slope = p.wrt ? p.y * p.a.apply<math::LogOp>()
                              : p.b * p.a.apply<math::PowFOp>(p.b - 1);
         return p.g * (p.wrt ? p.a : p.b).equals(zero).select(zero, slope);
       }},
      {"math.floor", nullptr},
      {"math.ceil", nullptr},
      {"math.trunc", nullptr},
      {"math.round", nullptr},
      {"math.roundeven", nullptr},
  };
  return rules;
}

static bool isFloat(Type type) { return type.isFloat(); }

bool oslo::hasDerivative(Operation *op) {
  return llvm::none_of(op->getOperandTypes(), isFloat) ||
         getRules().contains(op->getName().getStringRef());
}

Scalar oslo::buildDerivative(ScalarBuilder &s, Block &body, Value of,
                             unsigned wrt, Scalar seed) {
  IRMapping copies;
  copies.map(body.getArguments(), s.getInsertionBlock()->getArguments());
  for (Operation &op : body.without_terminator())
    s.clone(op, copies);
  auto copyOf = [&](Value value) { return s.wrap(copies.lookup(value)); };

  DenseMap<Value, Value> grads{{of, seed.get()}};
  for (Operation &op : llvm::reverse(body.without_terminator())) {
    Value grad = grads.lookup(op.getResult(0));
    Rule rule = getRules().lookup(op.getName().getStringRef());
    if (!grad || !rule)
      continue;
    for (auto [index, operand] : llvm::enumerate(op.getOperands())) {
      if (!isFloat(operand.getType()))
        continue;
      Scalar term =
          rule({copyOf(op.getOperand(0)), copyOf(op.getOperands().back()),
                copyOf(op.getResult(0)), s.wrap(grad), unsigned(index)});
      Value &total = grads[operand];
      total = (total ? s.wrap(total) + term : term).get();
    }
  }
  Value grad = grads.lookup(body.getArgument(wrt));
  return grad ? s.wrap(grad) : seed.like(0);
}

bool oslo::isLinear(Block &body, ArrayRef<bool> marked) {
  DenseSet<Value> linear;
  for (auto [argument, isMarked] : llvm::zip_equal(body.getArguments(), marked))
    if (isMarked)
      linear.insert(argument);
  auto varies = [&](Value value) { return linear.contains(value); };
  auto isTerm = [&](Value value) {
    return varies(value) || matchPattern(value, m_AnyZeroFloat());
  };

  for (Operation &op : body.without_terminator()) {
    OperandRange operands = op.getOperands();
    if (llvm::none_of(operands, varies))
      continue;
    bool staysLinear = false;
    if (isa<arith::AddFOp, arith::SubFOp, arith::NegFOp>(op))
      staysLinear = llvm::all_of(operands, isTerm);
    else if (isa<arith::MulFOp>(op))
      staysLinear = !llvm::all_of(operands, varies);
    else if (isa<arith::DivFOp>(op))
      staysLinear = !varies(operands[1]);
    else if (isa<arith::SelectOp>(op))
      staysLinear = llvm::all_of(operands.drop_front(), isTerm);
    if (!staysLinear)
      return false;
    linear.insert(op.getResult(0));
  }
  return isTerm(body.back().getOperand(0));
}
