//===- Scalar.cpp - Formulas for the body of a map ------------------------===//

#include "dialects/oslo/Scalar.h"

#include "dialects/oslo/OsloOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace oslo;

static Value buildConstant(ImplicitLocOpBuilder &b, Type type, double value) {
  if (type.isFloat())
    return arith::ConstantOp::create(b, b.getFloatAttr(type, value));
  APInt bits(64, static_cast<int64_t>(value), /*isSigned=*/true);
  return arith::ConstantOp::create(
      b, b.getIntegerAttr(type, bits.trunc(type.getIntOrFloatBitWidth())));
}

static Scalar compare(ImplicitLocOpBuilder &b, Scalar lhs, Scalar rhs,
                      arith::CmpFPredicate onFloats,
                      arith::CmpIPredicate onIntegers) {
  if (lhs.isFloat())
    return {b, arith::CmpFOp::create(b, onFloats, lhs.get(), rhs.get())};
  return {b, arith::CmpIOp::create(b, onIntegers, lhs.get(), rhs.get())};
}

Scalar Scalar::like(double constant) const {
  return {*builder, buildConstant(*builder, value.getType(), constant)};
}

Scalar Scalar::operator+(Scalar rhs) const {
  return isFloat() ? apply<arith::AddFOp>(rhs) : apply<arith::AddIOp>(rhs);
}

Scalar Scalar::operator-(Scalar rhs) const {
  return isFloat() ? apply<arith::SubFOp>(rhs) : apply<arith::SubIOp>(rhs);
}

Scalar Scalar::operator*(Scalar rhs) const {
  return isFloat() ? apply<arith::MulFOp>(rhs) : apply<arith::MulIOp>(rhs);
}

Scalar Scalar::operator/(Scalar rhs) const {
  return isFloat() ? apply<arith::DivFOp>(rhs) : apply<arith::DivSIOp>(rhs);
}

Scalar Scalar::operator&(Scalar rhs) const { return apply<arith::AndIOp>(rhs); }
Scalar Scalar::operator|(Scalar rhs) const { return apply<arith::OrIOp>(rhs); }
Scalar Scalar::operator^(Scalar rhs) const { return apply<arith::XOrIOp>(rhs); }

Scalar Scalar::operator<(Scalar rhs) const {
  return compare(*builder, *this, rhs, arith::CmpFPredicate::OLT,
                 arith::CmpIPredicate::slt);
}

Scalar Scalar::operator<=(Scalar rhs) const {
  return compare(*builder, *this, rhs, arith::CmpFPredicate::OLE,
                 arith::CmpIPredicate::sle);
}

Scalar Scalar::equals(Scalar rhs) const {
  return compare(*builder, *this, rhs, arith::CmpFPredicate::OEQ,
                 arith::CmpIPredicate::eq);
}

Scalar Scalar::operator-() const {
  return isFloat() ? apply<arith::NegFOp>() : like(0) - *this;
}

Scalar Scalar::max(Scalar rhs) const {
  return isFloat() ? apply<arith::MaximumFOp>(rhs) : apply<arith::MaxSIOp>(rhs);
}

Scalar Scalar::min(Scalar rhs) const {
  return isFloat() ? apply<arith::MinimumFOp>(rhs) : apply<arith::MinSIOp>(rhs);
}

Scalar Scalar::exp() const { return apply<math::ExpOp>(); }

Scalar Scalar::toFloat() const {
  Type f32 = builder->getF32Type();
  if (value.getType().isInteger(1))
    return {*builder, arith::UIToFPOp::create(*builder, f32, value)};
  return {*builder, arith::SIToFPOp::create(*builder, f32, value)};
}

Scalar Scalar::to(Type type) const {
  if (value.getType() == type)
    return *this;
  if (type.isFloat())
    return toFloat();
  if (type.isInteger(1))
    return ~equals(like(0));
  if (isFloat())
    return {*builder, arith::FPToSIOp::create(*builder, type, value)};
  return {*builder, arith::ExtUIOp::create(*builder, type, value)};
}

Scalar Scalar::select(Scalar ifTrue, Scalar ifFalse) const {
  return apply<arith::SelectOp>(ifTrue, ifFalse);
}

Scalar ScalarBuilder::constant(Type type, double value) {
  return wrap(buildConstant(*this, type, value));
}

Scalar ScalarBuilder::setting(Setting kind) {
  return wrap(
      SettingOp::create(*this, getSettingType(getContext(), kind), kind));
}

Type oslo::getSettingType(MLIRContext *context, Setting kind) {
  if (kind < Setting::LearningRate)
    return IntegerType::get(context, 32);
  return Float32Type::get(context);
}

LogicalResult SettingOp::verify() {
  Type wanted = getSettingType(getContext(), getKind());
  if (getType() != wanted)
    return emitOpError() << "has type " << getType() << ", wanted " << wanted;
  return success();
}
