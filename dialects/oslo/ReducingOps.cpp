//===- ReducingOps.cpp - Contractions and reductions ----------------------===//

#include "dialects/oslo/Samples.h"

#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace oslo;

//===----------------------------------------------------------------------===//
// ContractOp
//===----------------------------------------------------------------------===//

LogicalResult oslo::verifyProductTypes(Operation *op) {
  Type element = getElementTypeOrSelf(op->getOperand(0));
  if (Type other = getElementTypeOrSelf(op->getOperand(1)); element != other)
    return op->emitOpError() << "multiplies " << element << " by " << other
                             << ", wanted one type";
  OpResult result = op->getResult(0);
  if (Type sum = getElementTypeOrSelf(result); sum != element && !sum.isF32())
    return op->emitOpError()
           << "yields " << sum << ", wanted f32 or " << element;
  if (OpOperand *into = getTiedOperand(result);
      into && into->get().getType() != result.getType())
    return op->emitOpError() << "adds into " << into->get().getType()
                             << ", wanted " << result.getType();
  return success();
}

LogicalResult ContractOp::verify() {
  if (failed(Indices::verify(*this, getIndices(),
                             {getLhs().getType(), getRhs().getType()})))
    return failure();
  for (char index : getIndices())
    if (llvm::isAlpha(index) && getIndices().count(index) < 2)
      return emitOpError() << "has index '" << Twine(index)
                           << "' in one tensor, wanted two or three";
  return verifyProductTypes(*this);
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

static LogicalResult verifyReduction(Operation *op, StringRef text) {
  if (failed(Indices::verify(op, text, op->getOperand(0).getType())))
    return failure();
  Indices indices(text);
  StringRef rest = indices.operands.front();
  for (char index : indices.result) {
    if (!rest.contains(index))
      return op->emitOpError() << "has index '" << Twine(index)
                               << "' out of order, or not in its operand";
    rest = rest.split(index).second;
  }
  return success();
}

LogicalResult ReduceOp::verify() {
  if (failed(verifyReduction(*this, getIndices())))
    return failure();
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

//===----------------------------------------------------------------------===//
// MeanOp and CountOp
//===----------------------------------------------------------------------===//

static LogicalResult verifySamplesFirst(Operation *op) {
  RankedTensorType type = getTensorType(op->getOperand(0));
  // The loss, which gives the batch, is verified later.
  auto loss = dyn_cast<LossOp>(op->getBlock()->back());
  auto terms = loss && loss.getNumOperands()
                   ? dyn_cast<RankedTensorType>(loss.getOperand(0).getType())
                   : nullptr;
  if (type.getRank() == 0 || (terms && terms.getRank() > 0 &&
                              terms.getDimSize(0) != type.getDimSize(0)))
    return op->emitOpError()
           << "takes " << type << ", wanted the samples first";
  return success();
}

static int64_t countReduced(MeanOp op) {
  return op.getInput().getType().getNumElements() /
         op.getType().getNumElements();
}

LogicalResult MeanOp::verify() {
  if (failed(verifyReduction(*this, getIndices())))
    return failure();
  if (!getType().getElementType().isF32())
    return emitOpError() << "yields " << getType() << ", wanted f32";
  if (!getOverSamples())
    return success();
  if (getParsedIndices().result.starts_with(getIndices().take_front()))
    return emitOpError("is over the samples, but keeps its first index");
  return verifySamplesFirst(*this);
}

/// The divisor is at least 1, since a ghost batch may hold no real sample.
static Value divideByCount(TensorBuilder &b, MeanOp op, Value sum) {
  auto count = double(countReduced(op));
  auto correction = double(op.getCorrection());
  if (!op.getOverSamples())
    return b.map(sum, [&](ScalarBuilder &s) {
      return s[0] * (1 / std::max(count - correction, 1.0));
    });
  int64_t batch = op.getInput().getType().getDimSize(0);
  Value share = b.map(b.sum(markRealSamples(b, batch)), [&](ScalarBuilder &s) {
    Scalar real = s[0] * (count / double(batch));
    Scalar one = s.f32(1);
    return one / (correction > 0 ? real - correction : real).max(one);
  });
  return b.map({sum, share}, [](ScalarBuilder &s) { return s[0] * s[1]; });
}

static Value broadcast(TensorBuilder &b, StringRef kept, StringRef all,
                       Value grad, Value like) {
  return b.map(Indices::join(kept, all), grad, getTensorType(like),
               [](ScalarBuilder &s) { return s[0]; });
}

SmallVector<Value> MeanOp::expand(TensorBuilder &b) {
  Value input = getInput();
  if (getOverSamples())
    input = keepRealSamples(b, input);
  return {
      divideByCount(b, *this, b.reduce(Reduction::Sum, getIndices(), input))};
}

SmallVector<Value> MeanOp::buildGradients(TensorBuilder &b, Value grad,
                                          ArrayRef<bool> wanted) {
  Indices indices = getParsedIndices();
  Value spread = broadcast(b, indices.result, indices.operands.front(),
                           divideByCount(b, *this, grad), getInput());
  return {getOverSamples() ? keepRealSamples(b, spread) : spread};
}

LogicalResult CountOp::verify() {
  ArrayRef<int64_t> given = getInput().getType().getShape();
  bool keepsColumns =
      given.size() == 2 && getType().getShape() == given.drop_front();
  if ((getType().getRank() != 0 && !keepsColumns) ||
      !getType().getElementType().isF32())
    return emitOpError() << "yields " << getType() << ", wanted an f32 scalar, "
                         << "or a vector for the columns of a matrix";
  return verifySamplesFirst(*this);
}

/// A ghost batch takes its own sum for its share of the whole. Any other has
/// all the samples, so the factor is 1.
static Value scaleToStep(TensorBuilder &b, CountOp op, Value sum) {
  int64_t batch = op.getInput().getType().getDimSize(0);
  return b.map({sum, b.sum(markRealSamples(b, batch))}, [](ScalarBuilder &s) {
    return s[0] * (s.setting(Setting::Samples).toFloat() / s[1].max(s.f32(1)));
  });
}

SmallVector<Value> CountOp::expand(TensorBuilder &b) {
  if (getType().getRank() > 0)
    return {b.reduce(Reduction::Sum, "ab->b", keepRealSamples(b, getInput()))};
  return {scaleToStep(b, *this, b.sum(keepRealSamples(b, getInput())))};
}

SmallVector<Value> CountOp::buildGradients(TensorBuilder &b, Value grad,
                                           ArrayRef<bool> wanted) {
  if (getType().getRank() > 0)
    return {keepRealSamples(b, broadcast(b, "b", "ab", grad, getInput()))};
  std::string all = Indices::ofRank(getInput().getType().getRank());
  return {keepRealSamples(
      b, broadcast(b, "", all, scaleToStep(b, *this, grad), getInput()))};
}
