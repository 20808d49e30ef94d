//===- Tensor.cpp - Tensors that share memory -----------------------------===//

#include "tools/import/torch/Tensor.h"

using namespace mlir;
using namespace oslo;
using namespace oslo::torch;

/// The ops from `view` back to `base`, or nothing if they do not lead there.
static std::optional<SmallVector<Operation *>> getChain(Value view,
                                                        Value base) {
  SmallVector<Operation *> chain;
  for (; view != base; view = chain.back()->getOperand(0)) {
    chain.push_back(view.getDefiningOp());
    if (chain.back()->getNumOperands() == 0)
      return std::nullopt;
  }
  return chain;
}

Tensor Tensor::withView(Value view) const {
  if (!getChain(view, value))
    return Tensor(view);
  Tensor alias = *this;
  alias.value = view;
  return alias;
}

Value Tensor::read(ArrayBuilder &b) {
  if (base == *storage)
    return value;
  SmallVector<Operation *> chain = *getChain(value, base);
  value = base = *storage;
  for (Operation *op : llvm::reverse(chain)) {
    Operation *again = b.clone(*op);
    again->setOperand(0, value);
    value = again->getResult(0);
  }
  return value;
}

/// The operand that makes `op` give `result`, and is else as it was.
static Value invert(ArrayBuilder &b, Operation *op, Value result) {
  Value operand = op->getOperand(0);
  if (isa<ReshapeOp, StopGradientOp>(op))
    return b.reshape(result, shapeOf(operand));
  if (auto slice = dyn_cast<SliceOp>(op))
    return b.replaceSlice(operand, result, slice.getDim(), slice.getStart());
  if (auto pad = dyn_cast<PadOp>(op))
    return b.slice(result, pad.getDim(), pad.getStart(),
                   b.extent(operand, pad.getDim()));
  auto map = dyn_cast<MapOp>(op);
  if (!b.require(map && rankOf(operand) == rankOf(result),
                 "writes to a view that is no slice, transpose or reshape"))
    return operand;
  Indices indices = map.getParsedIndices();
  return b.map(Indices::join(indices.result, indices.operands[0]), result,
               [](ScalarBuilder &s) { return s[0]; });
}

void Tensor::write(ArrayBuilder &b, Value contents) {
  if (getTensorType(contents).getNumElements() == 0)
    return;
  Value view = read(b);
  SmallVector<Operation *> chain = *getChain(view, base);
  for (Operation *op : chain)
    contents = invert(b, op, contents);
  if (!b.hasComplaint())
    *storage = contents;
}
