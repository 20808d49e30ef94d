//===- SpectralOps.cpp - Changes of basis ---------------------------------===//

#include "dialects/oslo/FourierStages.h"

#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace oslo;

static LogicalResult verifyWideResult(Operation *op) {
  RankedTensorType type = getTensorType(op->getResult(0));
  if (!type.getElementType().isF32())
    return op->emitOpError() << "yields " << type << ", wanted f32";
  return success();
}

static void linkDims(ShardingRule &rule, size_t inputDim, size_t resultDim) {
  rule.links.push_back({{/*inResult=*/false, 0, unsigned(inputDim)},
                        {/*inResult=*/true, 0, unsigned(resultDim)}});
}

//===----------------------------------------------------------------------===//
// FourierOp
//===----------------------------------------------------------------------===//

static LogicalResult verifySide(FourierOp op, RankedTensorType type,
                                bool isReal, int64_t start) {
  if (!isReal && (type.getRank() == 0 || type.getShape().back() != 2))
    return op.emitOpError()
           << "has " << type << " as complex, wanted a last dimension of 2";
  if (int64_t rank = type.getRank() - !isReal; op.getDim() >= rank)
    return op.emitOpError() << "works along dimension " << op.getDim()
                            << " of a tensor of rank " << rank;
  int64_t count = type.getDimSize(op.getDim());
  if (start > op.getLength() - count)
    return op.emitOpError() << "has " << count << " elements from " << start
                            << " on, in a length of " << op.getLength();
  return success();
}

LogicalResult FourierOp::verify() {
  RankedTensorType input = getInput().getType();
  if (getLength() > kMaxLength)
    return emitOpError() << "has a length of " << getLength()
                         << ", wanted at most " << kMaxLength;
  if (failed(verifySide(*this, input, getRealInput(), getInputStart())) ||
      failed(verifySide(*this, getType(), getRealResult(), getResultStart())))
    return failure();
  RankedTensorType wanted =
      withExtent(input, getDim(), getType().getDimSize(getDim()));
  if (wanted.getShape().drop_back(!getRealInput()) !=
      getType().getShape().drop_back(!getRealResult()))
    return emitOpError() << "takes " << input << " and yields " << getType()
                         << ", which may differ only along dimension "
                         << getDim();
  if (getHalf() && getRealInput() == getRealResult())
    return emitOpError("is half, which needs one real side and one complex");
  return verifyWideResult(*this);
}

ShardingRule FourierOp::getShardingRule() {
  std::string term = Indices::ofRank(getType().getRank() - !getRealResult());
  term[getDim()] = '_';
  std::string input = term + (getRealInput() ? "" : "_");
  std::string result = term + (getRealResult() ? "" : "_");
  ShardingRule rule =
      ShardingRule::fromTerms(*this, StringRef(input), StringRef(result));
  linkDims(rule, getDim(), getDim());
  return rule;
}

bool FourierOp::isLinearIn(ArrayRef<bool> marked) { return true; }

SmallVector<Value> FourierOp::buildGradients(TensorBuilder &b, Value grad,
                                             ArrayRef<bool> wanted) {
  RankedTensorType type = getInput().getType();
  Value adjoint = FourierOp::create(
      b, type.clone(b.getF32Type()), grad, getDim(), getLength(), getScale(),
      !getInverse(), getRealResult(), getRealInput(), getHalf(),
      getResultStart(), getInputStart());
  return {b.convert(adjoint, type.getElementType())};
}

OpCost FourierOp::getCost() {
  ArrayRef<int64_t> shape = getType().getShape().drop_back(!getRealResult());
  int64_t rows = llvm::product_of(shape) / shape[getDim()];
  return {.productFlops = 2 * double(rows) * countFourierProducts(*this),
          .bytes = getTouchedBytes(*this)};
}

SmallVector<Value> FourierOp::expand(TensorBuilder &b) {
  return {buildFourierStages(b, *this)};
}

//===----------------------------------------------------------------------===//
// TransformOp
//===----------------------------------------------------------------------===//

LogicalResult TransformOp::verify() {
  if (failed(Indices::verify(*this, getIndices(), getOperandTypes())))
    return failure();
  for (char index : getIndices())
    if (llvm::isAlpha(index) && getIndices().count(index) < 2)
      return emitOpError() << "has index '" << Twine(index)
                           << "' in one tensor, wanted two or three";
  Indices indices(getIndices());
  StringRef along = getAlong(), input = indices.operands[0];
  if (along.size() != 2 || !input.contains(along[0]) ||
      indices.result.contains(along[0]) || input.contains(along[1]) ||
      !indices.result.contains(along[1]))
    return emitOpError() << "is along " << getAlongAttr()
                         << ", wanted an index that is summed over and one "
                            "that the table adds";
  return verifyWideResult(*this);
}

ShardingRule TransformOp::getShardingRule() {
  std::string text = getIndices().str();
  for (char index : getAlong())
    llvm::replace(text, index, '_');
  Indices indices(getIndices()), whole(text);
  ShardingRule rule =
      ShardingRule::fromTerms(*this, whole.operands, whole.result);
  linkDims(rule, indices.operands[0].find(getAlong()[0]),
           indices.result.find(getAlong()[1]));
  return rule;
}

bool TransformOp::isLinearIn(ArrayRef<bool> marked) {
  return marked[0] != marked[1];
}

SmallVector<Value> TransformOp::buildGradients(TensorBuilder &b, Value grad,
                                               ArrayRef<bool> wanted) {
  Indices indices(getIndices());
  StringRef input = indices.operands[0], table = indices.operands[1];
  RankedTensorType type = getInput().getType();
  Type wide = b.getF32Type();
  SmallVector<Value> grads(2);
  if (wanted[0]) {
    Value adjoint = TransformOp::create(
        b, type.clone(wide), Indices::join({indices.result, table}, input),
        grad, getTable(), std::string{getAlong()[1], getAlong()[0]});
    grads[0] = b.convert(adjoint, type.getElementType());
  }
  if (wanted[1])
    grads[1] = b.contract(Indices::join({input, indices.result}, table),
                          b.convert(getInput(), wide), b.convert(grad, wide));
  return grads;
}

OpCost TransformOp::getCost() {
  double flops = 2 * double(getType().getNumElements());
  Indices indices(getIndices());
  for (auto [index, extent] :
       llvm::zip_equal(indices.operands[0], getInput().getType().getShape()))
    flops *= indices.result.contains(index) ? 1 : double(extent);
  return {.productFlops = flops, .bytes = getTouchedBytes(*this)};
}

SmallVector<Value> TransformOp::expand(TensorBuilder &b) {
  return {b.contract(getIndices(), b.convert(getInput(), b.getF32Type()),
                     b.convert(getTable(), b.getF32Type()))};
}
