//===- ReducingOps.cpp - Contractions and reductions ----------------------===//

#include "dialects/oslo/TensorBuilder.h"

#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace oslo;

//===----------------------------------------------------------------------===//
// ContractOp
//===----------------------------------------------------------------------===//

LogicalResult ContractOp::verify() {
  if (failed(Indices::verify(*this, getIndices(),
                             {getLhs().getType(), getRhs().getType()})))
    return failure();
  for (char index : getIndices())
    if (llvm::isAlpha(index) && getIndices().count(index) < 2)
      return emitOpError() << "has index '" << Twine(index)
                           << "' in one tensor, wanted two or three";
  Type element = getElementTypeOrSelf(getLhs());
  if (element != getElementTypeOrSelf(getRhs()))
    return emitOpError() << "multiplies " << element << " by "
                         << getElementTypeOrSelf(getRhs())
                         << ", wanted one type";
  if (Type sum = getType().getElementType(); sum != element && !sum.isF32())
    return emitOpError() << "yields " << sum << ", wanted f32 or " << element;
  if (getInto() && getInto().getType() != getType())
    return emitOpError() << "adds into " << getInto().getType() << ", wanted "
                         << getType();
  return success();
}

ShardingRule ContractOp::getShardingRule() {
  Indices indices = getParsedIndices();
  indices.operands.push_back(indices.result);
  return ShardingRule::fromTerms(*this, indices.operands, indices.result);
}

bool ContractOp::isLinearIn(ArrayRef<bool> marked) {
  return marked[0] != marked[1] && (!getInto() || marked[2]);
}

SmallVector<Value> ContractOp::buildGradients(TensorBuilder &b, Value grad,
                                              ArrayRef<bool> wanted) {
  Indices indices = getParsedIndices();
  StringRef lhs = indices.operands[0];
  StringRef rhs = indices.operands[1];
  SmallVector<Value> grads(wanted.size(), grad);
  grad = b.convert(grad, getElementTypeOrSelf(getLhs()));
  if (wanted[0])
    grads[0] =
        b.contract(Indices::join({indices.result, rhs}, lhs), grad, getRhs());
  if (wanted[1])
    grads[1] =
        b.contract(Indices::join({lhs, indices.result}, rhs), getLhs(), grad);
  return grads;
}

OpCost ContractOp::getCost() {
  double flops = 2;
  for (const ShardingRule::Factor &factor : getShardingRule().factors)
    flops *= static_cast<double>(factor.extent);
  return {.productFlops = flops, .bytes = getTouchedBytes(*this)};
}

//===----------------------------------------------------------------------===//
// ReduceOp
//===----------------------------------------------------------------------===//

LogicalResult ReduceOp::verify() {
  if (failed(Indices::verify(*this, getIndices(), getInput().getType())))
    return failure();
  Indices indices = getParsedIndices();
  StringRef rest = indices.operands.front();
  for (char index : indices.result) {
    if (!rest.contains(index))
      return emitOpError() << "has index '" << Twine(index)
                           << "' out of order, or not in its operand";
    rest = rest.split(index).second;
  }
  if (!isFloatTensor(getResult()))
    return emitOpError() << "yields " << getType() << ", wanted floats";
  return success();
}

ShardingRule ReduceOp::getShardingRule() {
  Indices indices = getParsedIndices();
  ShardingRule rule =
      ShardingRule::fromTerms(*this, indices.operands, indices.result);
  rule.reduction = getKind();
  return rule;
}

bool ReduceOp::isLinearIn(ArrayRef<bool> marked) {
  return getKind() == Reduction::Sum;
}

SmallVector<Value> ReduceOp::buildGradients(TensorBuilder &b, Value grad,
                                            ArrayRef<bool> wanted) {
  Indices indices = getParsedIndices();
  StringRef all = indices.operands.front();
  StringRef kept = indices.result;
  RankedTensorType type = getInput().getType();
  if (getKind() == Reduction::Sum)
    return {b.map(Indices::join(kept, all), grad, type,
                  [](ScalarBuilder &s) { return s[0]; })};

  // Ties share the gradient, as in torch.amax.
  Value isMax =
      b.map(Indices::join({all, kept}, all), {getInput(), getResult()},
            [](ScalarBuilder &s) { return s[0].equals(s[1]).toFloat(); });
  Value ties = b.reduce(Reduction::Sum, getIndices(), isMax);
  return {b.map(Indices::join({all, kept, kept}, all), {isMax, grad, ties},
                [](ScalarBuilder &s) { return s[0] * s[1] / s[2]; })};
}

OpCost ReduceOp::getCost() {
  return {.scalarFlops = double(getInput().getType().getNumElements()),
          .bytes = getTouchedBytes(*this)};
}
