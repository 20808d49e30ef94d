//===- Ramps.cpp - Integers that are known to rise evenly -----------------===//

#include "tools/import/arrays/Indexing.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace oslo;

namespace {
using Found = std::optional<Ramp>;

/// Follows the ops behind a vector of `count` elements.
class RampFinder {
public:
  explicit RampFinder(int64_t count) : count(count) {}

  Found visitTensor(Value tensor) {
    if (--budget < 0 || isFloatTensor(tensor) ||
        llvm::count_if(shapeOf(tensor), [](int64_t n) { return n != 1; }) > 1)
      return std::nullopt;
    Operation *op = tensor.getDefiningOp();
    if (isa<IotaOp>(op))
      return Ramp{0, shapeOf(tensor).front() > 1};
    if (isa<ReshapeOp>(op))
      return visitTensor(op->getOperand(0));
    auto map = dyn_cast<MapOp>(op);
    return map ? visitScalar(map.getYielded()) : std::nullopt;
  }

private:
  Found visitScalar(Value scalar) {
    if (auto argument = dyn_cast<BlockArgument>(scalar))
      return visitTensor(argument.getOwner()->getParentOp()->getOperand(
          argument.getArgNumber()));
    if (APInt value; matchPattern(scalar, m_ConstantInt(&value)))
      return Ramp{value.getSExtValue(), 0};
    Operation *op = scalar.getDefiningOp();
    if (--budget < 0 || op->getNumOperands() < 2)
      return std::nullopt;
    Found lhs = visitScalar(op->getOperand(0));
    if (lhs && isa<arith::SelectOp>(op))
      return visitScalar(op->getOperand(lhs->start ? 1 : 2));
    Found rhs = lhs ? visitScalar(op->getOperand(1)) : std::nullopt;
    Found result = rhs ? combine(op, *lhs, *rhs) : std::nullopt;
    // What wraps around is no ramp.
    return result && llvm::isInt<32>(result->start) &&
                   llvm::isInt<32>(result->step) &&
                   llvm::isInt<32>(getLast(*result))
               ? result
               : std::nullopt;
  }

  Found combine(Operation *op, Ramp a, Ramp b) const {
    if (auto compare = dyn_cast<arith::CmpIOp>(op))
      return decide(compare.getPredicate(), a, b);
    if (!op->getResult(0).getType().isInteger(32))
      return std::nullopt;
    if (isa<arith::AddIOp>(op))
      return Ramp{a.start + b.start, a.step + b.step};
    if (isa<arith::SubIOp>(op))
      return Ramp{a.start - b.start, a.step - b.step};
    if (isa<arith::MulIOp>(op) && (a.step == 0 || b.step == 0))
      return Ramp{a.start * b.start, a.start * b.step + a.step * b.start};
    return std::nullopt;
  }

  /// An order that holds at both ends holds in between.
  Found decide(arith::CmpIPredicate predicate, Ramp a, Ramp b) const {
    if (predicate != arith::CmpIPredicate::slt ||
        (a.start < b.start) != (getLast(a) < getLast(b)))
      return std::nullopt;
    return Ramp{a.start < b.start, 0};
  }

  int64_t getLast(Ramp ramp) const {
    return ramp.start + (count - 1) * ramp.step;
  }

  int64_t count;
  /// Shared operands are visited once for each use, so the search is bounded.
  int budget = 256;
};
} // namespace

std::optional<Ramp> oslo::findRamp(Value vector) {
  int64_t count = getTensorType(vector).getNumElements();
  return count <= INT32_MAX ? RampFinder(count).visitTensor(vector)
                            : std::nullopt;
}
