//===- Buffer.cpp - Loading and storing elements --------------------------===//

#include "passes/codegen/kernel/Buffer.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace oslo;
using namespace oslo::codegen;

//===----------------------------------------------------------------------===//
// Format
//===----------------------------------------------------------------------===//

template <typename Op>
static Value convert(Scope &scope, Value value, Type element) {
  return Op::create(scope.getBuilder(), withElement(value, element), value);
}

/// The stored value that `value` was widened from, if so.
static Value getUnwidened(Value value, Type stored) {
  if (auto cast = value.getDefiningOp<arith::BitcastOp>())
    if (auto shift = cast.getIn().getDefiningOp<arith::ShLIOp>())
      value = shift.getLhs();
  Operation *op = value.getDefiningOp();
  // A map's own ops never see a 16-bit type.
  if (isa_and_present<arith::ExtFOp, arith::ExtUIOp>(op) &&
      getElementTypeOrSelf(op->getOperand(0)) == stored)
    return op->getOperand(0);
  return nullptr;
}

static Value roundToBf16Bits(Scope &scope, Value value) {
  ImplicitLocOpBuilder &b = scope.getBuilder();
  auto i32 = [&](int64_t x) { return scope.integer(b.getI32Type(), x); };
  Value bits = convert<arith::BitcastOp>(scope, value, b.getI32Type());
  Value isOdd = scope.apply<arith::AndIOp>(
      scope.apply<arith::ShRUIOp>(bits, i32(16)), i32(1));
  Value rounded = scope.apply<arith::ShRUIOp>(
      scope.apply<arith::AddIOp>(scope.apply<arith::AddIOp>(bits, i32(0x7FFF)),
                                 isOdd),
      i32(16));
  Value isNan =
      arith::CmpFOp::create(b, arith::CmpFPredicate::UNO, value, value);
  return convert<arith::TruncIOp>(
      scope, scope.select(isNan, i32(0x7FC0), rounded), b.getI16Type());
}

Type Format::getStoredType() const {
  if (element.isInteger(1) || isEmulated())
    return IntegerType::get(element.getContext(), isEmulated() ? 16 : 8);
  return element;
}

Value Format::widen(Scope &scope, Value stored) const {
  Builder &b = scope.getBuilder();
  if (element.isInteger(1))
    return convert<arith::TruncIOp>(scope, stored, element);
  if (isEmulated()) {
    Value bits = convert<arith::ExtUIOp>(scope, stored, b.getI32Type());
    bits = scope.apply<arith::ShLIOp>(bits, scope.integer(b.getI32Type(), 16));
    return convert<arith::BitcastOp>(scope, bits, b.getF32Type());
  }
  if (element.getIntOrFloatBitWidth() == 16)
    return convert<arith::ExtFOp>(scope, stored, b.getF32Type());
  return stored;
}

Value Format::narrow(Scope &scope, Value value) const {
  if (element.isInteger(1))
    return convert<arith::ExtUIOp>(scope, value, getStoredType());
  if (element.getIntOrFloatBitWidth() == 32)
    return value;
  if (Value stored = getUnwidened(value, getStoredType()))
    return stored;
  return isEmulated() ? roundToBf16Bits(scope, value)
                      : convert<arith::TruncFOp>(scope, value, element);
}

Value Format::round(Scope &scope, Value value) const {
  return element.isInteger() ? value : widen(scope, narrow(scope, value));
}

//===----------------------------------------------------------------------===//
// Buffer
//===----------------------------------------------------------------------===//

namespace {

struct Address {
  Address(Scope &scope, const Buffer &buffer, const Index &index) {
    Variable offset = index.collapse(scope);
    lanes = offset.lanes;
    type = buffer.format.getStoredType();
    alignment = type.getIntOrFloatBitWidth() / 8;
    pointer = LLVM::GEPOp::create(
        scope.getBuilder(), withElement(offset.value, buffer.pointer.getType()),
        type, buffer.pointer, offset.value);
    if (lanes != Lanes::Equal)
      type = VectorType::get(scope.getWidth(), type);
    if (lanes == Lanes::Aligned)
      alignment = std::min<unsigned>(alignment * scope.getWidth(), 16);
  }

  Value pointer;
  Lanes lanes;
  Type type;
  unsigned alignment;
};

} // namespace

static Value loadStored(Scope &scope, const Address &address) {
  ImplicitLocOpBuilder &b = scope.getBuilder();
  Value mask = address.lanes == Lanes::Equal ? nullptr : scope.getMask();
  if (!mask && address.lanes != Lanes::Scattered)
    return LLVM::LoadOp::create(b, address.type, address.pointer,
                                address.alignment);
  Value zeros = scope.constant(b.getZeroAttr(address.type));
  if (address.lanes != Lanes::Scattered)
    return LLVM::MaskedLoadOp::create(b, address.type, address.pointer, mask,
                                      zeros, address.alignment);
  if (!mask)
    mask = scope.broadcast(scope.integer(b.getI1Type(), 1));
  return LLVM::masked_gather::create(b, address.type, address.pointer, mask,
                                     zeros, address.alignment);
}

Value Buffer::load(Scope &scope, const Index &index) const {
  return format.widen(scope, loadStored(scope, Address(scope, *this, index)));
}

void Buffer::store(Scope &scope, const Index &index, Value value) const {
  Address address(scope, *this, index);
  value = format.narrow(scope, value);
  bool isVector = address.lanes != Lanes::Equal;
  if (isVector)
    value = scope.broadcast(value);
  if (isVector && scope.getMask())
    LLVM::MaskedStoreOp::create(scope.getBuilder(), value, address.pointer,
                                scope.getMask(), address.alignment);
  else
    LLVM::StoreOp::create(scope.getBuilder(), value, address.pointer,
                          address.alignment);
}
