//===- Scope.cpp - A place where code is being written --------------------===//

#include "passes/codegen/kernel/Scope.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace oslo;
using namespace oslo::codegen;

Scope::Scope(Location loc, Block &entry, int64_t width, IntegerType indexType)
    : ownBuilder(std::in_place, loc, &entry, entry.end()), builder(*ownBuilder),
      width(width), indexType(indexType) {}

Scope::Scope(Scope &parent, Value mask)
    : builder(parent.builder), width(parent.width), indexType(parent.indexType),
      depth(parent.depth + 1),
      mask(parent.mask ? parent.apply<arith::AndIOp>(parent.mask, mask)
                       : mask) {}

Scope::Scope(Scope &parent, Block &block)
    : Scope(parent.builder.getLoc(), block, parent.width, parent.indexType) {
  depth = parent.depth + 1;
  mask = parent.mask;
}

//===----------------------------------------------------------------------===//
// Values
//===----------------------------------------------------------------------===//

static bool isVector(Value value) { return isa<VectorType>(value.getType()); }

Type codegen::withElement(Value like, Type element) {
  auto vector = dyn_cast<VectorType>(like.getType());
  return vector ? vector.clone(element) : element;
}

Value Scope::constant(TypedAttr value) {
  return arith::ConstantOp::create(builder, value);
}

Value Scope::integer(Type type, int64_t value) {
  APInt bits = APInt(64, value).trunc(type.getIntOrFloatBitWidth());
  return constant(builder.getIntegerAttr(type, bits));
}

Value Scope::resize(Value value, IntegerType type) {
  unsigned bits = getElementTypeOrSelf(value).getIntOrFloatBitWidth();
  Type resized = withElement(value, type);
  if (bits < type.getWidth())
    return arith::ExtSIOp::create(builder, resized, value);
  if (bits > type.getWidth())
    return arith::TruncIOp::create(builder, resized, value);
  return value;
}

Value Scope::broadcast(Value value) {
  if (width == 1 || isVector(value))
    return value;
  return builder.createOrFold<vector::BroadcastOp>(
      VectorType::get(width, value.getType()), value);
}

void Scope::unify(MutableArrayRef<Value> values) {
  if (llvm::any_of(values, isVector))
    for (Value &value : values)
      value = broadcast(value);
}

Value Scope::spread(const Variable &variable) {
  if (variable.lanes == Lanes::Equal || variable.lanes == Lanes::Scattered)
    return variable.value;
  SmallVector<APInt> lanes;
  for (int64_t lane = 0; lane < width; ++lane)
    lanes.emplace_back(indexType.getWidth(), lane);
  return add(variable.value, constant(DenseElementsAttr::get(
                                 VectorType::get(width, indexType), lanes)));
}

/// Inactive lanes may hold anything, so only scalars are known not to overflow.
template <typename Op>
static Value applyToIndices(Scope &scope, Value lhs, Value rhs) {
  if (isVector(lhs) || isVector(rhs))
    return scope.apply<Op>(lhs, rhs);
  return scope.getBuilder().createOrFold<Op>(lhs, rhs,
                                             arith::IntegerOverflowFlags::nsw);
}

Value Scope::add(Value lhs, Value rhs) {
  return applyToIndices<arith::AddIOp>(*this, lhs, rhs);
}

Value Scope::multiply(Value lhs, int64_t rhs) {
  return rhs == 1 ? lhs : applyToIndices<arith::MulIOp>(*this, lhs, index(rhs));
}

static Value compare(Scope &scope, arith::CmpIPredicate predicate, Value lhs,
                     int64_t rhs) {
  Values operands{lhs, scope.integer(getElementTypeOrSelf(lhs), rhs)};
  scope.unify(operands);
  return arith::CmpIOp::create(scope.getBuilder(), predicate, operands[0],
                               operands[1]);
}

Value Scope::equals(Value lhs, int64_t rhs) {
  return compare(*this, arith::CmpIPredicate::eq, lhs, rhs);
}

Value Scope::isBelow(Value value, int64_t limit) {
  int64_t max =
      llvm::maxIntN(getElementTypeOrSelf(value).getIntOrFloatBitWidth());
  return compare(*this, arith::CmpIPredicate::ule, value,
                 std::min(limit - 1, max));
}

//===----------------------------------------------------------------------===//
// Control flow
//===----------------------------------------------------------------------===//

void Scope::fill(Operation *op, function_ref<Values(Scope &)> body) {
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPoint(op);
  Block &block = op->getRegion(0).front();
  block.clear();
  Scope inner(*this, block);
  scf::YieldOp::create(inner.builder, body(inner));
}

Values Scope::loop(Value begin, Value end, int64_t step, const Values &initial,
                   function_ref<Values(Scope &, Value, const Values &)> body) {
  auto op = scf::ForOp::create(builder, begin, end, index(step), initial);
  fill(op, [&](Scope &inner) {
    return body(inner, op.getInductionVar(),
                llvm::to_vector_of<Value>(op.getRegionIterArgs()));
  });
  return op.getResults();
}

Values Scope::repeat(
    int64_t count, const Values &initial,
    function_ref<Values(Scope &, const Index &, const Values &)> body) {
  if (count == 1)
    return body(*this, Index(), initial);
  Value begin = index(0);
  return loop(begin, index(count), /*step=*/1, initial,
              [&](Scope &inner, Value counter, const Values &carried) {
                return body(inner, inner.variable(counter, count), carried);
              });
}

Values Scope::branch(Value condition, const Values &otherwise,
                     function_ref<Values(Scope &)> body) {
  if (!condition)
    return body(*this);
  auto op = scf::IfOp::create(builder, ValueRange(otherwise).getTypes(),
                              condition, /*withElseRegion=*/!otherwise.empty());
  fill(op, body);
  if (!otherwise.empty()) {
    auto b = OpBuilder::atBlockEnd(op.elseBlock());
    scf::YieldOp::create(b, op.getLoc(), otherwise);
  }
  return op.getResults();
}

void Scope::when(Value condition, function_ref<void(Scope &)> body) {
  branch(condition, {}, [&](Scope &inner) {
    body(inner);
    return Values();
  });
}
