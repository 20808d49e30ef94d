//===- OpSharding.cpp - How one op runs on the mesh -----------------------===//

#include "passes/partition/OpSharding.h"

using namespace mlir;
using namespace oslo;

static AxisSet unite(ArrayRef<AxisSet> sets) {
  AxisSet all = 0;
  for (AxisSet axes : sets)
    all |= axes;
  return all;
}

static LayoutAttr getLayout(const OpSharding &choice, ArrayRef<int> factors,
                            AxisSet sum, AxisSet max) {
  auto splits = llvm::map_to_vector(
      factors, [&](int factor) { return choice.getAxes(factor); });
  return LayoutAttr::get(choice.op->getContext(), splits, sum, max);
}

AxisSet OpSharding::getUsedAxes() const {
  return unite(factorAxes) | unite(partialOperands);
}

bool OpSharding::isReduced(int factor) const {
  return llvm::any_of(rule.results, [&](ArrayRef<int> factors) {
    return !llvm::is_contained(factors, factor);
  });
}

LayoutAttr OpSharding::getOperandLayout(unsigned operand) const {
  return getLayout(*this, rule.operands[operand], partialOperands[operand], 0);
}

LayoutAttr OpSharding::getResultLayout(unsigned result) const {
  AxisSet reduced = 0;
  for (auto [factor, axes] : llvm::enumerate(factorAxes))
    if (!llvm::is_contained(rule.results[result], int(factor)))
      reduced |= axes;
  bool sums = rule.reduction == Reduction::Sum;
  return getLayout(*this, rule.results[result],
                   unite(partialOperands) | (sums ? reduced : 0),
                   sums ? 0 : reduced);
}
