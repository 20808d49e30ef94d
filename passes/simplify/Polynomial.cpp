//===- Polynomial.cpp - A normal form for formulas ------------------------===//

#include "passes/simplify/Polynomial.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

#include <cmath>

using namespace mlir;
using namespace oslo;

/// A part that is deeper or longer stays an atom.
static constexpr int kMaxExpansionDepth = 8;
static constexpr size_t kMaxTerms = 16;

Polynomial::Polynomial(double constant) { add({constant, {}}); }

Polynomial::Polynomial(const Formula &atom, double exponent)
    : terms{{1, {{atom, exponent}}}} {}

void Polynomial::add(const Term &term) {
  auto like = llvm::find_if(terms, [&](const Term &other) {
    return std::ranges::is_permutation(term.powers, other.powers);
  });
  if (like == terms.end()) {
    if (term.coefficient != 0)
      terms.push_back(term);
    return;
  }
  constexpr double kRounding = 1e-12;
  like->coefficient += term.coefficient;
  if (std::abs(like->coefficient) < kRounding * std::abs(term.coefficient))
    terms.erase(like);
}

Polynomial Polynomial::operator+(const Polynomial &other) const {
  Polynomial sum = *this;
  for (const Term &term : other.terms)
    sum.add(term);
  return sum;
}

Polynomial Polynomial::operator-(const Polynomial &other) const {
  return *this + other * -1;
}

static Polynomial::Term multiply(Polynomial::Term lhs,
                                 const Polynomial::Term &rhs) {
  lhs.coefficient *= rhs.coefficient;
  for (const Polynomial::Power &power : rhs.powers) {
    auto like =
        std::ranges::find(lhs.powers, power.atom, &Polynomial::Power::atom);
    if (like == lhs.powers.end())
      lhs.powers.push_back(power);
    else if ((like->exponent += power.exponent) == 0)
      lhs.powers.erase(like);
  }
  return lhs;
}

Polynomial Polynomial::operator*(const Polynomial &other) const {
  Polynomial product = 0;
  for (const Term &lhs : terms)
    for (const Term &rhs : other.terms)
      product.add(multiply(lhs, rhs));
  return product;
}

bool Polynomial::operator==(const Polynomial &other) const {
  return (*this - other).isZero();
}

double Polynomial::getConstantTerm() const {
  for (const Term &term : terms)
    if (term.powers.empty())
      return term.coefficient;
  return 0;
}

std::optional<double> Polynomial::getRatioTo(const Polynomial &other) const {
  if (other.isZero())
    return std::nullopt;
  for (const Term &term : terms)
    if (double ratio = term.coefficient / other.terms.front().coefficient;
        *this == other * ratio)
      return ratio;
  return std::nullopt;
}

Polynomial Polynomial::keepProductsOf(Formula::Test test) const {
  Polynomial kept = 0;
  for (const Term &term : terms)
    if (llvm::all_of(term.powers, [&](const Power &power) {
          return power.exponent == 1 && test(power.atom);
        }))
      kept.add(term);
  return kept;
}

namespace {
struct Expansion {
  Formula::Test isAtom;

  Polynomial expand(const Formula &formula, int depth) const {
    if (std::optional<double> constant = formula.getConstant();
        constant && std::isfinite(*constant))
      return *constant;
    if (depth == 0 || (isAtom && isAtom(formula)))
      return formula;
    Polynomial result = expandOp(formula, depth - 1);
    return result.getTerms().size() > kMaxTerms ? Polynomial(formula) : result;
  }

  Polynomial expandOp(const Formula &formula, int depth) const {
    auto operand = [&](unsigned at) { return expand(formula[at], depth); };
    if (formula.is<arith::AddFOp>())
      return operand(0) + operand(1);
    if (formula.is<arith::SubFOp>())
      return operand(0) - operand(1);
    if (formula.is<arith::NegFOp>())
      return operand(0) * -1;
    if (formula.is<arith::MulFOp>())
      return operand(0) * operand(1);
    if (formula.is<arith::DivFOp>())
      return operand(0) * invert(formula[1], depth);
    if (formula.is<math::SqrtOp>())
      return {formula[0], 0.5};
    if (formula.is<math::RsqrtOp>())
      return {formula[0], -0.5};
    if (formula.is<math::PowFOp>())
      if (std::optional<double> exponent = formula[1].getConstant();
          exponent && std::isnormal(*exponent))
        return {formula[0], *exponent};
    return formula;
  }

  Polynomial invert(const Formula &formula, int depth) const {
    Polynomial divisor = expand(formula, depth);
    if (divisor.getTerms().size() != 1)
      return {formula, -1};
    const Polynomial::Term &term = divisor.getTerms().front();
    Polynomial inverse = 1 / term.coefficient;
    for (const auto &[atom, exponent] : term.powers)
      inverse = inverse * Polynomial(atom, -exponent);
    return inverse;
  }
};
} // namespace

Polynomial Polynomial::expand(const Formula &formula, Formula::Test isAtom) {
  return Expansion{isAtom}.expand(formula, kMaxExpansionDepth);
}

Value Polynomial::materialize(TensorBuilder &b, StringRef along,
                              ArrayRef<int64_t> shape) const {
  auto type = RankedTensorType::get(shape, b.getF32Type());
  Value sum;
  for (const Term &term : terms) {
    SmallVector<Value> factors;
    for (const Power &power : term.powers)
      factors.push_back(power.atom.materialize(b, along, shape));
    auto body = [&](ScalarBuilder &s) {
      if (factors.empty())
        return s.f32(term.coefficient);
      Scalar product = s[0];
      for (unsigned factor = 1; factor < factors.size(); ++factor)
        product = product * s[factor];
      return term.coefficient == 1 ? product : product * term.coefficient;
    };
    SmallVector<StringRef> indices(factors.size(), along);
    Value product = b.map(Indices::join(indices, along), factors, type, body);
    sum = sum ? b.add(sum, product) : product;
  }
  return sum ? sum : b.splat(type, 0);
}
