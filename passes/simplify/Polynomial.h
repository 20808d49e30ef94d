//===- Polynomial.h - A normal form for formulas ----------------*- C++ -*-===//

#ifndef OSLO_PASSES_SIMPLIFY_POLYNOMIAL_H
#define OSLO_PASSES_SIMPLIFY_POLYNOMIAL_H

#include "passes/simplify/Formula.h"

namespace oslo {

/// A sum of products of powers of formulas, its atoms. Spellings that differ
/// only by the laws of arithmetic, such as `(x - m) / sqrt(v) * w` and
/// `x * (w * rsqrt(v)) - m * (w * rsqrt(v))`, give equal polynomials.
class Polynomial {
public:
  struct Power {
    Formula atom;
    double exponent;
    bool operator==(const Power &other) const = default;
  };
  struct Term {
    double coefficient;
    std::vector<Power> powers;
  };

  Polynomial(double constant);
  Polynomial(const Formula &atom, double exponent = 1);

  /// Multiplies out the float arithmetic of `formula`, down to the parts that
  /// pass `isAtom`, or that are no such arithmetic.
  static Polynomial expand(const Formula &formula, Formula::Test isAtom = {});

  Polynomial operator+(const Polynomial &other) const;
  Polynomial operator-(const Polynomial &other) const;
  Polynomial operator*(const Polynomial &other) const;
  bool operator==(const Polynomial &other) const;

  llvm::ArrayRef<Term> getTerms() const { return terms; }
  bool isZero() const { return terms.empty(); }
  double getConstantTerm() const;
  /// The `c` for which this is `c * other`, if there is one besides 0.
  std::optional<double> getRatioTo(const Polynomial &other) const;
  /// The terms that are plain products of atoms that pass `test`.
  Polynomial keepProductsOf(Formula::Test test) const;

  /// As `Formula::materialize`. All exponents must be 1.
  mlir::Value materialize(TensorBuilder &b, llvm::StringRef along,
                          llvm::ArrayRef<int64_t> shape) const;

private:
  void add(const Term &term);

  std::vector<Term> terms;
};

} // namespace oslo

#endif // OSLO_PASSES_SIMPLIFY_POLYNOMIAL_H
