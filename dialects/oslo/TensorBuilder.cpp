//===- TensorBuilder.cpp - Short ways to build ops ------------------------===//

#include "dialects/oslo/TensorBuilder.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace oslo;

RankedTensorType oslo::withExtent(RankedTensorType type, int64_t dim,
                                  int64_t extent) {
  SmallVector<int64_t> shape(type.getShape());
  shape[dim] = extent;
  return type.clone(shape);
}

//===----------------------------------------------------------------------===//
// Maps
//===----------------------------------------------------------------------===//

static std::unique_ptr<Block> buildBody(Location loc, ValueRange inputs,
                                        TensorBuilder::MapBody formula) {
  auto body = std::make_unique<Block>();
  for (Value input : inputs)
    body->addArgument(getScalarType(input.getType()), loc);
  ScalarBuilder s(loc, *body);
  YieldOp::create(s, formula(s).get());
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(*body)))
    if (op.use_empty() && !isa<YieldOp>(op))
      op.erase();
  return body;
}

static Value buildMap(TensorBuilder &b, const Indices &indices,
                      ValueRange inputs, RankedTensorType type,
                      std::unique_ptr<Block> body) {
  SmallVector<StringRef> terms;
  SmallVector<Value> used;
  for (auto [term, input, argument] :
       llvm::zip(indices.operands, inputs, body->getArguments())) {
    if (argument.use_empty())
      continue;
    terms.push_back(term);
    used.push_back(input);
  }
  body->eraseArguments(
      [](BlockArgument argument) { return argument.use_empty(); });

  if (llvm::hasSingleElement(*body) && terms.front() == indices.result &&
      used.front().getType() == type)
    return used.front();
  auto op = MapOp::create(b, type, Indices::join(terms, indices.result), used);
  op.getRegion().push_back(body.release());
  return op;
}

Value TensorBuilder::map(StringRef indices, ValueRange inputs,
                         RankedTensorType type, MapBody body) {
  return buildMap(*this, Indices(indices), inputs, type,
                  buildBody(getLoc(), inputs, body));
}

Value TensorBuilder::map(StringRef indices, ValueRange inputs, MapBody body,
                         Type element) {
  std::unique_ptr<Block> block = buildBody(getLoc(), inputs, body);
  Type yielded = block->back().getOperand(0).getType();
  if (!element && isFloatTensor(inputs.front()))
    element = getElementTypeOrSelf(inputs.front());
  if (!element || !yielded.isFloat())
    element = yielded;
  Indices parsed(indices);
  auto type = RankedTensorType::get(
      parsed.getShape(parsed.result, inputs.getTypes()), element);
  return buildMap(*this, parsed, inputs, type, std::move(block));
}

Value TensorBuilder::map(ValueRange inputs, MapBody body, Type element) {
  int64_t rank = 0;
  for (Value input : inputs)
    rank = std::max(rank, getTensorType(input).getRank());
  std::string all = Indices::ofRank(rank);
  SmallVector<StringRef> terms;
  for (Value input : inputs)
    terms.push_back(getTensorType(input).getRank() ? StringRef(all) : "");
  return map(Indices::join(terms, all), inputs, body, element);
}

Value TensorBuilder::add(Value lhs, Value rhs) {
  return map({lhs, rhs}, [](ScalarBuilder &s) { return s[0] + s[1]; });
}

Value TensorBuilder::convert(Value input, Type element) {
  return map(input, [](ScalarBuilder &s) { return s[0]; }, element);
}

Value TensorBuilder::splat(RankedTensorType type, double value) {
  return map(
      "->" + Indices::ofRank(type.getRank()), {}, type,
      [&](ScalarBuilder &s) { return s.constant(getScalarType(type), value); });
}

//===----------------------------------------------------------------------===//
// Other primitives
//===----------------------------------------------------------------------===//

Value TensorBuilder::constant(DenseElementsAttr value) {
  auto type = cast<RankedTensorType>(value.getType());
  if (!value.isSplat())
    return ConstantOp::create(*this, type, cast<ElementsAttr>(value));
  if (type.getElementType().isFloat())
    return splat(type, value.getSplatValue<APFloat>().convertToDouble());
  return splat(type, double(value.getSplatValue<APInt>().getSExtValue()));
}

Value TensorBuilder::iota(int64_t extent) {
  return IotaOp::create(*this, RankedTensorType::get(extent, getI32Type()));
}

Value TensorBuilder::contract(StringRef indices, Value lhs, Value rhs,
                              Type element) {
  Indices parsed(indices);
  auto type = RankedTensorType::get(
      parsed.getShape(parsed.result, {lhs.getType(), rhs.getType()}),
      element ? element : getElementTypeOrSelf(lhs));
  return ContractOp::create(*this, type, indices, lhs, rhs, /*into=*/Value());
}

Value TensorBuilder::reduce(Reduction kind, StringRef indices, Value input) {
  Indices parsed(indices);
  auto type = RankedTensorType::get(
      parsed.getShape(parsed.result, input.getType()), getF32Type());
  return ReduceOp::create(*this, type, kind, indices, input);
}

Value TensorBuilder::sum(Value input) {
  return reduce(Reduction::Sum,
                Indices::ofRank(getTensorType(input).getRank()) + "->", input);
}

Value TensorBuilder::mean(StringRef indices, Value input, int64_t correction,
                          bool overSamples) {
  Indices parsed(indices);
  auto type = RankedTensorType::get(
      parsed.getShape(parsed.result, input.getType()), getF32Type());
  return MeanOp::create(*this, type, indices, input, correction, overSamples);
}

Value TensorBuilder::reshape(Value input, ArrayRef<int64_t> shape) {
  return createOrFold<ReshapeOp>(getTensorType(input).clone(shape), input);
}

Value TensorBuilder::slice(Value input, int64_t dim, int64_t start,
                           int64_t extent) {
  RankedTensorType type = withExtent(getTensorType(input), dim, extent);
  if (type == input.getType())
    return input;
  return SliceOp::create(*this, type, input, dim, start);
}

Value TensorBuilder::pad(Value input, int64_t dim, int64_t start,
                         int64_t extent, int64_t fill) {
  RankedTensorType type = withExtent(getTensorType(input), dim, extent);
  if (type == input.getType())
    return input;
  return PadOp::create(*this, type, input, dim, start, fill);
}

Value TensorBuilder::concat(ValueRange inputs, int64_t dim) {
  int64_t extent = 0;
  for (Value input : inputs)
    extent += getTensorType(input).getDimSize(dim);
  return ConcatOp::create(
      *this, withExtent(getTensorType(inputs.front()), dim, extent), inputs,
      dim);
}

Value TensorBuilder::gather(Value table, Value positions, int64_t dim,
                            std::optional<int64_t> frozen, int64_t batch) {
  RankedTensorType type = getTensorType(table);
  SmallVector<int64_t> shape(type.getShape().take_front(dim));
  llvm::append_range(shape,
                     getTensorType(positions).getShape().drop_front(batch));
  llvm::append_range(shape, type.getShape().drop_front(dim + 1));
  return GatherOp::create(*this, type.clone(shape), table, positions, dim,
                          frozen ? getI64IntegerAttr(*frozen) : nullptr, batch);
}

Value TensorBuilder::scatter(Reduction kind, Value updates, Value positions,
                             int64_t extent, int64_t dim, int64_t batch,
                             Value into) {
  ArrayRef<int64_t> rows = getTensorType(updates).getShape();
  SmallVector<int64_t> shape(rows.take_front(dim));
  shape.push_back(extent);
  llvm::append_range(
      shape, rows.drop_front(dim + getTensorType(positions).getRank() - batch));
  auto type = RankedTensorType::get(shape, getF32Type());
  if (kind == Reduction::Sum)
    return ScatterAddOp::create(*this, type, updates, positions, into, dim,
                                batch);
  return ScatterMaxOp::create(*this, type, updates, positions, into, dim,
                              batch);
}

Value TensorBuilder::cumsum(Value input, int64_t dim, bool reverse) {
  return CumsumOp::create(*this, input.getType(), input, dim, reverse);
}

Value TensorBuilder::stopGradient(Value input) {
  if (!isFloatTensor(input))
    return input;
  return StopGradientOp::create(*this, input.getType(), input);
}
