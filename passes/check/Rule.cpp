//===- Rule.cpp - The ways in which an op can run on shards ---------------===//

#include "passes/check/Rule.h"

#include "passes/check/Visits.h"

#include "llvm/ADT/SetVector.h"

using namespace mlir;
using namespace oslo;

namespace {
/// Finds the readings of one result along one axis, or of one visitor.
struct Inference {
  Readings run(Operation *op) const;

  Readings runOnShards(int factor) const;
  Readings runOnOwnShard() const;
  bool runsOnPartialSums() const;
  bool runsOnThinShards() const;
  Operation *findOrigin(Operation *op, const Readings &found) const;

  const Rule &rule;
  const Ranks &ranks;
  Axis axis;
  ArrayRef<Readings> operands;
  const Rule::Tensor &result;
};
} // namespace

static std::optional<Dimension> findFactor(const Rule::Tensor &tensor,
                                           int factor) {
  int64_t before = 1;
  for (auto [extent, found] : llvm::zip_equal(tensor.shape, tensor.factors)) {
    if (found == factor)
      return Dimension{before, extent};
    before *= extent;
  }
  return std::nullopt;
}

/// Empty unless the operands are split on `factor`.
Readings Inference::runOnShards(int factor) const {
  if (!(rule.limits.lookup_or(factor, ~0U) & axisBit(axis)))
    return {};
  std::optional<Dimension> kept = findFactor(result, factor);
  // Dimensions that a reshape has merged may be split in their middle.
  int64_t split = kept ? kept->before : 1;
  bool isKnown = false, hasThin = false, hasUnit = kept && kept->extent == 1;
  for (auto [index, tensor, operand] :
       llvm::enumerate(rule.operands, operands)) {
    std::optional<Dimension> dim = findFactor(tensor, factor);
    if (!dim) {
      bool holdsPositions = rule.positions &&
                            rule.positions->factor == factor &&
                            rule.positions->operand == index;
      if (!(holdsPositions ? operand.shifted : operand.same))
        return {};
      continue;
    }
    hasUnit |= dim->extent == 1;
    hasThin |= dim->extent == 1 && operand.thin && !operand.same;
    if (operand.split == Readings::kAnywhere) {
      split = isKnown ? split : Readings::kAnywhere;
      continue;
    }
    int64_t within = operand.split / dim->before;
    if (within < 1 || within >= dim->extent)
      return {};
    isKnown = true;
    if (kept)
      split = kept->before *
              std::max<int64_t>(std::min(within, kept->extent - 1), 1);
  }
  if (hasUnit && !isKnown && !hasThin && !ranks.hasThinSplits(axis))
    return {};
  if (kept)
    return ranks.getSplit(axis, split, kept->extent);
  bool sums = rule.reduction == Reduction::Sum;
  return {.partialSum = sums, .partialMax = !sums};
}

Readings Inference::runOnOwnShard() const {
  if (!(rule.picksOwn & axisBit(axis)))
    return {};
  const Rule::Tensor &table = rule.operands.front();
  int factor = rule.positions->factor;
  Dimension dim = *findFactor(table, factor);
  if (!dim.holds(operands.front()))
    return {};
  // Even if the table may be replicated too: the positions may differ.
  if (operands.front().thin)
    return Readings::getThin();
  return ranks.getSplit(
      axis, operands.front().hasKnownSplit() ? dim.before : Readings::kAnywhere,
      dim.extent * llvm::product_of(result.shape) /
          llvm::product_of(table.shape));
}

bool Inference::runsOnPartialSums() const {
  SmallVector<bool> must, may;
  for (const Readings &operand : operands) {
    if (!operand.same && !operand.partialSum)
      return false;
    must.push_back(!operand.same);
    may.push_back(operand.partialSum);
  }
  return (llvm::is_contained(must, true) && rule.isLinearIn(must)) ||
         (llvm::is_contained(may, true) && rule.isLinearIn(may));
}

/// The factor may have been dropped from every shape, as its extent is 1.
bool Inference::runsOnThinShards() const {
  bool hasThin = false;
  for (const Readings &operand : operands) {
    if (!operand.thin && !operand.same)
      return false;
    hasThin |= operand.thin;
  }
  return hasThin;
}

Operation *Inference::findOrigin(Operation *op, const Readings &found) const {
  for (const Readings &operand : operands)
    if (operand.origin && operand.describe() == found.describe())
      return operand.origin;
  return found.same ? nullptr : op;
}

Readings Inference::run(Operation *op) const {
  Readings found{
      .same = llvm::all_of(
          operands, [](const Readings &operand) { return operand.same; }),
      .partialSum = runsOnPartialSums()};
  if (rule.copies || rule.reduction == Reduction::Max)
    found.partialMax = operands.front().partialMax;
  if (rule.picks)
    found.partialMax = llvm::all_of(
        operands, [](const Readings &operand) { return operand.partialMax; });
  found.shifted = rule.copies && operands.front().shifted;
  if (rule.keepsElements)
    for (const Readings &operand : llvm::reverse(operands)) {
      found.isTorn |= operand.isTorn && !(rule.picksOwn & axisBit(axis));
      if (operand.haloDistance)
        found.haloDistance = operand.haloDistance;
    }
  found.allow(runOnOwnShard());
  if (runsOnThinShards())
    found.allow(Readings::getThin());

  llvm::SmallSetVector<int, 8> factors;
  factors.insert_range(result.factors);
  for (const Rule::Tensor &operand : rule.operands)
    factors.insert_range(operand.factors);
  for (int factor : factors)
    if (factor >= 0)
      found.allow(runOnShards(factor));
  found.origin = findOrigin(op, found);
  return found;
}

/// Only a linear op may take a sum that is not whole.
static FailureOr<Terms> passTerms(Operation *op, const Rule &rule,
                                  const Ranks &ranks,
                                  ArrayRef<Contents> operands) {
  FailureOr<Terms> terms = joinTerms(op, ranks, operands);
  if (failed(terms) || terms->list.empty())
    return terms;
  auto marked = llvm::map_to_vector(operands, [](const Contents &operand) {
    return !operand.terms.list.empty();
  });
  if (terms->areSoftmaxes
          ? rule.keepsElements
          : rule.isLinearIn(marked) ||
                rule.isLinearIn(SmallVector<bool>(marked.size(), true)))
    return terms;
  return refuseTerms(op, ranks,
                     operands[llvm::find(marked, true) - marked.begin()].terms,
                     "gives " + rule.name);
}

FailureOr<SmallVector<Contents>>
Rule::apply(Operation *op, const Ranks &ranks,
            ArrayRef<Contents> contents) const {
  if (isLinearIn(llvm::map_to_vector(
          contents, [](const Contents &operand) { return operand.isZero; })))
    return SmallVector<Contents>(results.size(), ranks.getZeros());
  FailureOr<Terms> terms = passTerms(op, *this, ranks, contents);
  // A total, such as the norm, may have terms from anywhere.
  if (failed(terms) || (llvm::product_of(results.front().shape) > 1 &&
                        failed(checkTrips(op, name, contents))))
    return failure();

  Contents start = ranks.getConstant();
  start.terms = std::move(*terms);
  for (auto [tensor, operand] : llvm::zip(operands, contents)) {
    bool hadSamples = start.hasSamples;
    start.dependOn(operand);
    // A total that all ranks have, such as the norm, is nobody's token.
    if (tensor.shape.empty() &&
        llvm::all_of(operand.axes, std::mem_fn(&Readings::same)))
      start.hasSamples = hadSamples;
    bool appends = start.panel && operand.panel &&
                   isLinearIn(SmallVector<bool>(contents.size(), true));
    FailureOr<Panel> panel =
        joinPanels(op, start.panel, operand.panel, appends);
    if (failed(panel))
      return failure();
    start.panel = *panel;
  }
  SmallVector<Contents> found(results.size(), start);
  for (Deal deal : listVisitors(contents)) {
    auto readings = llvm::map_to_vector(contents, [&](const Contents &operand) {
      return operand.getVisitor(deal);
    });
    for (auto [tensor, result] : llvm::zip_equal(results, found)) {
      Inference inference{*this, ranks, ranks.getHome(deal), readings, tensor};
      result.setVisitor(deal, inference.run(op));
      if (result.getVisitor(deal).isEmpty())
        return refuseVisitors(op, ranks, name, deal, contents);
    }
  }
  for (Axis axis : ranks.getAxes()) {
    auto readings = llvm::map_to_vector(
        contents, [&](const Contents &operand) { return operand[axis]; });
    for (auto [tensor, result] : llvm::zip_equal(results, found)) {
      result[axis] = Inference{*this, ranks, axis, readings, tensor}.run(op);
      if (result[axis].isEmpty())
        return refuseOperands(op, name, axis, readings);
    }
  }
  for (Contents &result : found)
    if (failed(settle(op, ranks, result)))
      return failure();
  return found;
}
