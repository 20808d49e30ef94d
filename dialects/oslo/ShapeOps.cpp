//===- ShapeOps.cpp - Reshape, slice, pad and concat ----------------------===//

#include "dialects/oslo/TensorBuilder.h"

#include <numeric>

using namespace mlir;
using namespace oslo;

/// Checks that all operands and the result differ only along `dim`.
static LogicalResult verifyAlong(Operation *op, int64_t dim) {
  RankedTensorType result = getTensorType(op->getResult(0));
  if (dim >= result.getRank())
    return op->emitOpError() << "works along dimension " << dim
                             << " of a tensor of rank " << result.getRank();
  for (Value operand : op->getOperands()) {
    RankedTensorType type = getTensorType(operand);
    if (type.getRank() != result.getRank() ||
        withExtent(type, dim, result.getDimSize(dim)) != result)
      return op->emitOpError()
             << "takes " << type << " and yields " << result
             << ", which may differ only along dimension " << dim;
  }
  return success();
}

static LogicalResult verifyWindow(Operation *op, int64_t dim, int64_t start,
                                  RankedTensorType part,
                                  RankedTensorType whole) {
  if (failed(verifyAlong(op, dim)))
    return failure();
  if (start > whole.getDimSize(dim) - part.getDimSize(dim))
    return op->emitOpError()
           << "has " << part.getDimSize(dim) << " elements from " << start
           << " on, in a dimension of " << whole.getDimSize(dim);
  return success();
}

static ShardingRule getRuleAlong(Operation *op, int64_t dim) {
  std::string term = Indices::ofRank(getTensorType(op->getResult(0)).getRank());
  term[dim] = '_';
  SmallVector<StringRef> operands(op->getNumOperands(), term);
  ShardingRule rule = ShardingRule::fromTerms(op, operands, StringRef(term));
  ShardingRule::Link &link = rule.links.emplace_back();
  for (unsigned operand = 0; operand < op->getNumOperands(); ++operand)
    link.push_back({/*inResult=*/false, operand, unsigned(dim)});
  link.push_back({/*inResult=*/true, /*tensor=*/0, unsigned(dim)});
  return rule;
}

static OpCost getCopyCost(Value result) {
  return {.bytes = 2 * static_cast<double>(getByteSize(result.getType()))};
}

//===----------------------------------------------------------------------===//
// ReshapeOp
//===----------------------------------------------------------------------===//

LogicalResult ReshapeOp::verify() {
  RankedTensorType from = getInput().getType();
  if (from.getNumElements() != getType().getNumElements() ||
      from.getElementType() != getType().getElementType())
    return emitOpError() << "turns " << from.getNumElements() << " of "
                         << from.getElementType() << " into "
                         << getType().getNumElements() << " of "
                         << getType().getElementType();
  return success();
}

OpFoldResult ReshapeOp::fold(FoldAdaptor) {
  return getInput().getType() == getType() ? getInput() : Value();
}

// Two dimensions share a factor if the same number of elements lies before
// both: then their leading parts are the same elements.
ShardingRule ReshapeOp::getShardingRule() {
  ArrayRef<int64_t> from = getInput().getType().getShape();
  ArrayRef<int64_t> to = getType().getShape();
  ShardingRule rule;
  rule.operands.emplace_back(from.size(), ShardingRule::kWhole);
  rule.results.emplace_back(to.size(), ShardingRule::kWhole);

  int64_t beforeFrom = 1;
  int64_t beforeTo = 1;
  for (size_t i = 0, j = 0; i < from.size() && j < to.size();) {
    bool aligned = beforeFrom == beforeTo;
    if (aligned && (from[i] == to[j] || (from[i] > 1 && to[j] > 1))) {
      rule.operands[0][i] = rule.results[0][j] = int(rule.factors.size());
      rule.factors.push_back({std::gcd(from[i], to[j]), from[i] != to[j]});
      beforeFrom *= from[i++];
      beforeTo *= to[j++];
    } else if (aligned ? from[i] == 1 : beforeFrom < beforeTo) {
      beforeFrom *= from[i++];
    } else {
      beforeTo *= to[j++];
    }
  }
  return rule;
}

bool ReshapeOp::isLinearIn(ArrayRef<bool> marked) { return true; }

SmallVector<Value> ReshapeOp::buildGradients(TensorBuilder &b, Value grad,
                                             ArrayRef<bool> wanted) {
  return {b.reshape(grad, getInput().getType().getShape())};
}

OpCost ReshapeOp::getCost() { return {}; }

//===----------------------------------------------------------------------===//
// SliceOp
//===----------------------------------------------------------------------===//

LogicalResult SliceOp::verify() {
  return verifyWindow(*this, getDim(), getStart(), getType(),
                      getInput().getType());
}

ShardingRule SliceOp::getShardingRule() {
  return getRuleAlong(*this, getDim());
}

bool SliceOp::isLinearIn(ArrayRef<bool> marked) { return true; }

SmallVector<Value> SliceOp::buildGradients(TensorBuilder &b, Value grad,
                                           ArrayRef<bool> wanted) {
  return {b.pad(grad, getDim(), getStart(),
                getInput().getType().getDimSize(getDim()))};
}

OpCost SliceOp::getCost() { return getCopyCost(getResult()); }

//===----------------------------------------------------------------------===//
// PadOp
//===----------------------------------------------------------------------===//

LogicalResult PadOp::verify() {
  return verifyWindow(*this, getDim(), getStart(), getInput().getType(),
                      getType());
}

ShardingRule PadOp::getShardingRule() { return getRuleAlong(*this, getDim()); }

bool PadOp::isLinearIn(ArrayRef<bool> marked) { return getFill() == 0; }

SmallVector<Value> PadOp::buildGradients(TensorBuilder &b, Value grad,
                                         ArrayRef<bool> wanted) {
  return {b.slice(grad, getDim(), getStart(),
                  getInput().getType().getDimSize(getDim()))};
}

OpCost PadOp::getCost() { return {.bytes = getTouchedBytes(*this)}; }

//===----------------------------------------------------------------------===//
// ConcatOp
//===----------------------------------------------------------------------===//

LogicalResult ConcatOp::verify() {
  if (failed(verifyAlong(*this, getDim())))
    return failure();
  int64_t extent = 0;
  for (Value input : getInputs())
    extent += getTensorType(input).getDimSize(getDim());
  if (extent != getType().getDimSize(getDim()))
    return emitOpError() << "joins " << extent
                         << " elements into a dimension of "
                         << getType().getDimSize(getDim());
  return success();
}

ShardingRule ConcatOp::getShardingRule() {
  return getRuleAlong(*this, getDim());
}

bool ConcatOp::isLinearIn(ArrayRef<bool> marked) {
  return !llvm::is_contained(marked, false);
}

SmallVector<Value> ConcatOp::buildGradients(TensorBuilder &b, Value grad,
                                            ArrayRef<bool> wanted) {
  SmallVector<Value> grads;
  int64_t start = 0;
  for (Value input : getInputs()) {
    int64_t extent = getTensorType(input).getDimSize(getDim());
    grads.push_back(b.slice(grad, getDim(), start, extent));
    start += extent;
  }
  return grads;
}

OpCost ConcatOp::getCost() { return getCopyCost(getResult()); }
