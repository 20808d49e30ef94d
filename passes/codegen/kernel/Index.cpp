//===- Index.cpp - Positions in a row-major tensor ------------------------===//

#include "passes/codegen/kernel/Index.h"

#include "passes/codegen/kernel/Scope.h"

#include <numeric>

using namespace mlir;
using namespace oslo::codegen;

Index::Index(Variable variable) {
  if (variable.extent > 1)
    terms.push_back({variable, 1});
}

Index Index::operator+(const Index &rhs) const {
  Index sum = *this;
  sum.constant += rhs.constant;
  for (const Term &term : rhs.terms) {
    auto isLarger = [&](const Term &own) { return own.factor >= term.factor; };
    sum.terms.insert(llvm::partition_point(sum.terms, isLarger), term);
  }
  return sum;
}

Index Index::operator*(int64_t factor) const {
  Index product = *this;
  product.constant *= factor;
  for (Term &term : product.terms)
    term.factor *= factor;
  return product;
}

int64_t Index::getMax() const {
  int64_t max = constant;
  for (const Term &term : terms)
    max += (term.variable.extent - 1) * term.factor;
  return max;
}

bool Index::isUniform() const {
  return llvm::all_of(terms, [](const Term &term) {
    return term.variable.lanes == Lanes::Equal;
  });
}

Scope *Index::getScope() const {
  Scope *scope = nullptr;
  for (const Term &term : terms)
    if (!scope || term.variable.scope->getDepth() > scope->getDepth())
      scope = term.variable.scope;
  return scope;
}

Index::Key Index::getKey() const {
  Key key{constant};
  for (const auto &[variable, factor] : terms)
    key.append({reinterpret_cast<intptr_t>(variable.value.getAsOpaquePointer()),
                variable.extent, static_cast<int64_t>(variable.lanes), factor});
  return key;
}

static Lanes getLanesOfSum(ArrayRef<Index::Term> terms, int64_t constant,
                           int64_t width) {
  Lanes lanes = Lanes::Equal;
  bool aligned = constant % width == 0;
  for (const auto &[variable, factor] : terms) {
    if (variable.lanes == Lanes::Equal)
      aligned &= factor % width == 0;
    else if (lanes == Lanes::Equal && factor == 1)
      lanes = variable.lanes;
    else
      return Lanes::Scattered;
  }
  return lanes == Lanes::Aligned && !aligned ? Lanes::Adjacent : lanes;
}

Variable Index::collapse(Scope &fallback) const {
  Scope &scope = terms.empty() ? fallback : *getScope();
  Lanes lanes = getLanesOfSum(terms, constant, scope.getWidth());
  Value sum = scope.index(constant);
  Value spread;
  for (const auto &[variable, factor] : terms) {
    if (lanes != Lanes::Scattered || variable.lanes == Lanes::Equal) {
      sum = scope.add(sum, scope.multiply(variable.value, factor));
      continue;
    }
    Value term = scope.multiply(scope.spread(variable), factor);
    spread = spread ? scope.add(spread, term) : term;
  }
  return {spread ? scope.add(spread, sum) : sum, getMax() + 1, lanes, &scope};
}

Index Index::extractMultiples(int64_t divisor) {
  Index quotient(constant / divisor);
  constant %= divisor;
  llvm::erase_if(terms, [&](const Term &term) {
    if (term.factor % divisor == 0)
      quotient.terms.push_back({term.variable, term.factor / divisor});
    return term.factor % divisor == 0;
  });
  return quotient;
}

/// Divides at run time, once for each scope.
static std::pair<Index, Index> emitDivision(const Index &index,
                                            int64_t divisor) {
  Scope &scope = *index.getScope();
  Index::Key key = index.getKey();
  key.push_back(divisor);
  auto [entry, isNew] = scope.divisions.try_emplace(key);
  if (!isNew)
    return entry->second;

  Variable x = index.collapse(scope);
  if (x.lanes != Lanes::Equal &&
      (x.lanes != Lanes::Aligned || divisor % scope.getWidth() != 0))
    x = {scope.spread(x), x.extent, Lanes::Scattered, &scope};
  Value constant = scope.index(divisor);
  Variable quotient{scope.apply<arith::DivUIOp>(x.value, constant),
                    llvm::divideCeilSigned(x.extent, divisor),
                    x.lanes == Lanes::Aligned ? Lanes::Equal : x.lanes, &scope};
  Variable remainder{scope.apply<arith::RemUIOp>(x.value, constant), divisor,
                     x.lanes, &scope};
  return entry->second = {quotient, remainder};
}

std::pair<Index, Index> Index::divide(int64_t divisor) const {
  Index rest = *this;
  Index quotient = rest.extractMultiples(divisor);
  if (rest.getMax() < divisor)
    return {quotient, rest};

  // With low < unit and unit a factor of the divisor, low has no part in the
  // quotient of unit * high + low. It holds at the latest when high has all
  // terms.
  int64_t unit = divisor;
  for (size_t i = 0;; ++i) {
    unit = std::gcd(unit, rest.terms[i].factor);
    Index low = rest;
    Index high = low.extractMultiples(unit);
    if (low.getMax() < unit) {
      auto [whole, part] = emitDivision(high, divisor / unit);
      return {quotient + whole, part * unit + low};
    }
  }
}
