//===- Ranges.cpp - Evaluating integers that no data affects --------------===//

#include "passes/simplify/Ranges.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Interfaces/InferIntRangeInterface.h"
#include "llvm/ADT/TypeSwitch.h"

#include <numeric>

using namespace mlir;
using namespace oslo;

//===----------------------------------------------------------------------===//
// One element
//===----------------------------------------------------------------------===//

// A float is held as its bits, so it is either known or not.

static APInt getBits(Attribute number) {
  if (auto real = dyn_cast<FloatAttr>(number))
    return real.getValue().bitcastToAPInt();
  return cast<IntegerAttr>(number).getValue();
}

static Attribute getNumber(Type type, const APInt &bits) {
  if (type.isFloat())
    return FloatAttr::get(type, APFloat(APFloat::IEEEsingle(), bits));
  return IntegerAttr::get(type, bits);
}

static ConstantIntRanges infer(Operation &op,
                               ArrayRef<ConstantIntRanges> operands) {
  Type type = op.getResult(0).getType();
  if (Attribute number; matchPattern(&op, m_Constant(&number)))
    return ConstantIntRanges::constant(getBits(number));
  auto range = ConstantIntRanges::maxRange(type.getIntOrFloatBitWidth());
  if (isa<arith::SelectOp>(op)) {
    std::optional<APInt> condition = operands[0].getConstantValue();
    return condition ? operands[condition->isOne() ? 1 : 2]
                     : operands[1].rangeUnion(operands[2]);
  }
  if (auto inferred = dyn_cast<InferIntRangeInterface>(op))
    inferred.inferResultRanges(
        operands,
        [&](Value, const ConstantIntRanges &result) { range = result; });
  if (range.getConstantValue())
    return range;

  SmallVector<Attribute> numbers;
  for (auto [operand, from] : llvm::zip_equal(operands, op.getOperandTypes())) {
    if (!operand.getConstantValue())
      return range;
    numbers.push_back(getNumber(from, operand.umin()));
  }
  SmallVector<OpFoldResult> folded;
  if (succeeded(op.fold(numbers, folded)) && !folded.empty())
    if (auto number = dyn_cast<Attribute>(folded.front());
        isa_and_present<IntegerAttr, FloatAttr>(number))
      return ConstantIntRanges::constant(getBits(number));
  return range;
}

Interval oslo::evaluate(MapOp map, ArrayRef<Interval> operands) {
  llvm::SmallDenseMap<Value, ConstantIntRanges, 32> ranges;
  for (auto [argument, given] :
       llvm::zip_equal(map.getBody()->getArguments(), operands)) {
    bool isSigned = !argument.getType().isInteger(1);
    unsigned width = argument.getType().getIntOrFloatBitWidth();
    ranges.try_emplace(
        argument,
        ConstantIntRanges::range(APInt(width, given.low, isSigned),
                                 APInt(width, given.high, isSigned), isSigned));
  }
  for (Operation &op : map.getBody()->without_terminator()) {
    auto given = llvm::map_to_vector<3>(
        op.getOperands(), [&](Value operand) { return ranges.at(operand); });
    ranges.try_emplace(op.getResult(0), infer(op, given));
  }
  const ConstantIntRanges &range = ranges.at(map.getYielded());
  if (map.getYielded().getType().isInteger(1))
    return {range.umin().isOne(), range.umax().isOne()};
  return {range.smin().getSExtValue(), range.smax().getSExtValue()};
}

//===----------------------------------------------------------------------===//
// Vectors
//===----------------------------------------------------------------------===//

/// Longer vectors would take seconds.
constexpr int64_t kMaxElements = 1 << 20;

static std::vector<int64_t> mapAll(MapOp map,
                                   ArrayRef<ArrayRef<int64_t>> operands) {
  std::vector<int64_t> elements;
  for (int64_t at = 0; at < map.getType().getNumElements(); ++at) {
    auto [low, high] =
        evaluate(map, llvm::map_to_vector(operands, [&](auto operand) {
                   int64_t element = operand[operand.size() > 1 ? at : 0];
                   return Interval{element, element};
                 }));
    if (low != high)
      return {};
    elements.push_back(low);
  }
  return elements;
}

KnownVectors::Elements KnownVectors::compute(Operation *op) {
  SmallVector<ArrayRef<int64_t>> operands;
  for (Value operand : op->getOperands())
    if (operands.emplace_back(get(operand)).empty())
      return {};
  int64_t size = getTensorType(op->getResult(0)).getNumElements();
  Elements elements;
  TypeSwitch<Operation *>(op)
      .Case([&](IotaOp) { llvm::append_range(elements, llvm::seq(size)); })
      .Case([&](ConstantOp constant) {
        for (const APInt &element : constant.getValue().getValues<APInt>())
          elements.push_back(int32_t(element.getZExtValue()));
      })
      .Case([&](MapOp map) { elements = mapAll(map, operands); })
      .Case([&](SliceOp slice) {
        elements = operands[0].slice(slice.getStart(), size);
      })
      .Case([&](PadOp pad) {
        elements.assign(size, int64_t(pad.getFill()));
        llvm::copy(operands[0], elements.begin() + pad.getStart());
      })
      .Case<ReshapeOp, ConcatOp>([&](auto) {
        for (ArrayRef<int64_t> part : operands)
          llvm::append_range(elements, part);
      })
      .Case([&](CumsumOp cumsum) {
        if (!cumsum.getReverse())
          std::partial_sum(operands[0].begin(), operands[0].end(),
                           std::back_inserter(elements),
                           [](int64_t a, int64_t b) { return int32_t(a + b); });
      });
  return elements;
}

const KnownVectors::Elements &KnownVectors::get(Value vector) {
  auto [found, isNew] = known.try_emplace(vector.getAsOpaquePointer());
  RankedTensorType type = getTensorType(vector);
  if (isNew && vector.getDefiningOp() && !isFloatTensor(vector) &&
      type.getRank() <= 1 && type.getNumElements() <= kMaxElements)
    found->second = compute(vector.getDefiningOp());
  return found->second;
}

Value KnownVectors::simplify(TensorBuilder &b, Value vector) {
  const Elements &elements = get(vector);
  if (elements.empty())
    return vector;
  RankedTensorType type = getTensorType(vector);
  int64_t first = elements.front(), size = std::ssize(elements);
  if (llvm::all_equal(elements))
    return b.splat(type.clone(ArrayRef<int64_t>()), double(first));
  if (!type.getElementType().isInteger(32) ||
      !llvm::equal(elements, llvm::seq(first, first + size)))
    return vector;
  return b.map(b.iota(size), [&](ScalarBuilder &s) {
    return first == 0 ? s[0] : s[0] + s.i32(first);
  });
}
