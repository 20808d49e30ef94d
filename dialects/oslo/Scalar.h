//===- Scalar.h - Formulas for the body of a map ----------------*- C++ -*-===//

#ifndef OSLO_DIALECTS_OSLO_SCALAR_H
#define OSLO_DIALECTS_OSLO_SCALAR_H

#include "dialects/oslo/OsloAttrs.h"

#include "mlir/IR/Builders.h"

namespace oslo {

/// An f32, i32 or i1 whose operators build `arith` ops. Integers are signed,
/// and wrap around.
class Scalar {
public:
  Scalar(mlir::ImplicitLocOpBuilder &builder, mlir::Value value)
      : builder(&builder), value(value) {}

  mlir::Value get() const { return value; }
  bool isFloat() const { return value.getType().isFloat(); }

  /// A constant of this scalar's type.
  Scalar like(double constant) const;

  /// Builds `Op` on this and `others`, as in `x.apply<math::ExpOp>()`.
  template <typename Op, typename... Others>
  Scalar apply(Others... others) const {
    return {*builder, Op::create(*builder, value, others.get()...)};
  }

  Scalar operator+(Scalar rhs) const;
  Scalar operator-(Scalar rhs) const;
  Scalar operator*(Scalar rhs) const;
  Scalar operator/(Scalar rhs) const;
  Scalar operator&(Scalar rhs) const;
  Scalar operator|(Scalar rhs) const;
  Scalar operator^(Scalar rhs) const;
  Scalar operator<(Scalar rhs) const;
  Scalar operator<=(Scalar rhs) const;
  Scalar operator+(double rhs) const { return *this + like(rhs); }
  Scalar operator-(double rhs) const { return *this - like(rhs); }
  Scalar operator*(double rhs) const { return *this * like(rhs); }
  Scalar operator/(double rhs) const { return *this / like(rhs); }
  Scalar operator-() const;
  /// Flips every bit.
  Scalar operator~() const { return *this ^ like(-1); }

  Scalar equals(Scalar rhs) const;
  Scalar max(Scalar rhs) const;
  Scalar min(Scalar rhs) const;
  Scalar exp() const;
  Scalar toFloat() const;
  /// Converts as C does.
  Scalar to(mlir::Type type) const;
  /// On an i1.
  Scalar select(Scalar ifTrue, Scalar ifFalse) const;
  Scalar selectOrZero(Scalar ifTrue) const {
    return select(ifTrue, ifTrue.like(0));
  }

private:
  mlir::ImplicitLocOpBuilder *builder;
  mlir::Value value;
};

/// What the body of a map is built with: `s[i]` is an element of operand `i`.
class ScalarBuilder : public mlir::ImplicitLocOpBuilder {
public:
  ScalarBuilder(mlir::Location loc, mlir::Block &body)
      : ImplicitLocOpBuilder(loc, loc.getContext()) {
    setInsertionPointToEnd(&body);
  }

  Scalar operator[](unsigned operand) {
    return wrap(getInsertionBlock()->getArgument(operand));
  }
  Scalar wrap(mlir::Value value) { return {*this, value}; }
  Scalar constant(mlir::Type type, double value);
  Scalar f32(double value) { return constant(getF32Type(), value); }
  Scalar i32(int64_t value) {
    return constant(getI32Type(), static_cast<double>(value));
  }
  Scalar setting(Setting kind);
};

/// i32 or f32.
mlir::Type getSettingType(mlir::MLIRContext *context, Setting kind);

} // namespace oslo

#endif // OSLO_DIALECTS_OSLO_SCALAR_H
