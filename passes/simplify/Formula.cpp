//===- Formula.cpp - Scalar formulas across maps --------------------------===//

#include "passes/simplify/Formula.h"

#include "passes/simplify/Expression.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace oslo;

/// In scalar ops. A layer norm with its scale and bias is five deep.
static constexpr int kMaxDepth = 7;

static MapOp getMapOf(Value scalar) {
  return cast<MapOp>(scalar.getParentBlock()->getParentOp());
}

Formula::Formula(Value tensor, StringRef indices)
    : value(tensor), indices(indices) {
  enterMaps();
}

Formula::Formula(Operation *op) : value(op->getResult(0)) {
  indices = isLeaf() ? Indices::ofRank(getTensorType(value).getRank())
                     : getMapOf(value).getParsedIndices().result.str();
}

void Formula::enterMaps() {
  while (true) {
    if (auto map = as<MapOp>()) {
      value = map.getYielded();
      continue;
    }
    auto argument = dyn_cast<BlockArgument>(value);
    if (!argument || isLeaf())
      return;
    MapOp map = getMapOf(value);
    Indices terms = map.getParsedIndices();
    indices = renameIndices(terms.operands[argument.getArgNumber()],
                            terms.result, indices);
    value = map.getInputs()[argument.getArgNumber()];
  }
}

Value Formula::getTensor() const {
  return isLeaf() ? value : getMapOf(value).getResult();
}

unsigned Formula::getNumOperands() const {
  return isLeaf() ? 0 : getOp()->getNumOperands();
}

Formula Formula::operator[](unsigned operand) const {
  auto step = [](Formula formula, unsigned to) {
    formula.value = formula.getOp()->getOperand(to);
    formula.enterMaps();
    return formula;
  };
  Formula result = step(*this, operand);
  while (result.is<arith::SelectOp>()) {
    auto condition =
        dyn_cast_or_null<IntegerAttr>(step(result, 0).fold(kMaxDepth));
    if (!condition)
      break;
    result = step(result, condition.getValue().isZero() ? 2 : 1);
  }
  return result;
}

std::optional<Formula> Formula::getReduced(char index) const {
  if (!is<ReduceOp, MeanOp>() || getIndices().contains(index))
    return std::nullopt;
  Indices terms = is<ReduceOp>() ? as<ReduceOp>().getParsedIndices()
                                 : as<MeanOp>().getParsedIndices();
  StringRef all = terms.operands.front();
  if (all.size() != terms.result.size() + 1)
    return std::nullopt;
  std::string kept = terms.result.str();
  return Formula(getOp()->getOperand(0),
                 renameIndices(all, kept + all[all.find_first_not_of(kept)],
                               indices + index));
}

Attribute Formula::fold(int depth) const {
  if (isLeaf() || depth == 0)
    return {};
  SmallVector<Attribute> operands;
  for (Value operand : getOp()->getOperands()) {
    Formula part = *this;
    part.value = operand;
    part.enterMaps();
    if (!operands.emplace_back(part.fold(depth - 1)))
      return {};
  }
  SmallVector<OpFoldResult> results;
  if (failed(getOp()->fold(operands, results)) || results.empty())
    return {};
  if (auto constant = dyn_cast<Attribute>(results.front()))
    return constant;
  for (auto [operand, constant] : llvm::zip(getOp()->getOperands(), operands))
    if (operand == cast<Value>(results.front()))
      return constant;
  return {};
}

std::optional<double> Formula::getConstant() const {
  Attribute constant = fold(kMaxDepth);
  if (auto real = dyn_cast_or_null<FloatAttr>(constant))
    return real.getValueAsDouble();
  if (auto truth = dyn_cast_or_null<BoolAttr>(constant))
    return truth.getValue();
  if (auto integer = dyn_cast_or_null<IntegerAttr>(constant))
    return static_cast<double>(integer.getInt());
  return std::nullopt;
}

bool Formula::variesAlong(StringRef some) const {
  return variesAlong(some, kMaxDepth);
}

bool Formula::variesAlong(StringRef some, int depth) const {
  if (getIndices().find_first_of(some) == StringRef::npos)
    return false;
  return isLeaf() || depth == 0 ||
         llvm::any_of(llvm::seq(getNumOperands()), [&](unsigned operand) {
           return (*this)[operand].variesAlong(some, depth - 1);
         });
}

std::vector<Formula> Formula::find(Test test) const {
  std::vector<Formula> found;
  find(test, kMaxDepth, found);
  return found;
}

void Formula::find(Test test, int depth, std::vector<Formula> &found) const {
  if (test(*this)) {
    if (!llvm::is_contained(found, *this))
      found.push_back(*this);
    return;
  }
  if (depth > 0)
    for (unsigned operand : llvm::seq(getNumOperands()))
      (*this)[operand].find(test, depth - 1, found);
}

bool Formula::isTensorWithin(StringRef along) const {
  return isLeaf() || (getMapOf(value).getYielded() == value &&
                      getIndices().find_first_not_of(along) == StringRef::npos);
}

Value Formula::materialize(TensorBuilder &b, StringRef along,
                           ArrayRef<int64_t> shape) const {
  // Operands come before their users.
  std::vector<Formula> tensors, scalars;
  auto collect = [&](auto &self, const Formula &part) -> void {
    auto &list = part.isTensorWithin(along) ? tensors : scalars;
    if (llvm::is_contained(list, part))
      return;
    if (&list == &scalars)
      for (unsigned operand : llvm::seq(part.getNumOperands()))
        self(self, part[operand]);
    list.push_back(part);
  };
  collect(collect, *this);

  auto body = [&](ScalarBuilder &s) {
    SmallVector<Value> copies;
    auto copyOf = [&](const Formula &part) {
      if (auto at = llvm::find(tensors, part); at != tensors.end())
        return s[at - tensors.begin()];
      return s.wrap(copies[llvm::find(scalars, part) - scalars.begin()]);
    };
    for (const Formula &part : scalars) {
      Operation *copy = s.clone(*part.getOp());
      for (unsigned operand : llvm::seq(part.getNumOperands()))
        copy->setOperand(operand, copyOf(part[operand]).get());
      copies.push_back(copy->getResult(0));
    }
    return copyOf(*this);
  };
  auto terms = llvm::map_to_vector(
      tensors, [](const Formula &part) { return part.getIndices(); });
  auto inputs = llvm::map_to_vector(
      tensors, [](const Formula &part) { return part.getTensor(); });
  Type element = isLeaf() ? getScalarType(value.getType()) : value.getType();
  return b.map(Indices::join(terms, along), inputs,
               RankedTensorType::get(shape, element), body);
}
