//===- Visits.cpp - Blocks that are not the rank's own --------------------===//

#include "passes/check/Visits.h"

#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace oslo;

SmallVector<Deal> oslo::listVisitors(ArrayRef<Contents> operands) {
  SmallVector<Deal> deals;
  for (const Contents &operand : operands)
    for (const Visitor &visitor : operand.visitors)
      deals.push_back(visitor.deal);
  llvm::sort(deals);
  deals.erase(llvm::unique(deals), deals.end());
  return deals;
}

//===----------------------------------------------------------------------===//
// Terms
//===----------------------------------------------------------------------===//

static SmallVector<Deal> listDeals(const Terms &terms) {
  return llvm::map_to_vector(terms.list, [](Term term) { return term.deal; });
}

/// A term that the model leaves out stands in the way of none.
static LogicalResult addTerm(Operation *op, const Ranks &ranks, Terms &terms,
                             Term term) {
  if (llvm::is_contained(terms.list, term))
    return success();
  for (Term other : terms.list) {
    if (!term.op || !other.op || ranks.deals.areApart(other.deal, term.deal))
      continue;
    InFlightDiagnostic error = emitErrorIn(op);
    error << "counts " << describe(ranks, term.deal) << " twice";
    error.attachNote(other.op->getLoc()) << "one term is from here";
    error.attachNote(term.op->getLoc()) << "and the other from here";
    return error;
  }
  terms.list.push_back(term);
  return success();
}

FailureOr<Terms> oslo::joinTerms(Operation *op, const Ranks &ranks,
                                 ArrayRef<Contents> operands) {
  Terms terms;
  for (const Contents &operand : operands) {
    terms.areSoftmaxes |= operand.terms.areSoftmaxes;
    if (terms.list.empty())
      terms.list = operand.terms.list;
    else
      for (Term term : operand.terms.list)
        if (failed(addTerm(op, ranks, terms, term)))
          return failure();
  }
  return terms;
}

LogicalResult oslo::settle(Operation *op, const Ranks &ranks,
                           Contents &contents) {
  for (auto [deal, readings] : std::exchange(contents.visitors, {})) {
    SmallVector<Axis> home = listAxes(ranks.deals.getHome(deal));
    if (ranks.deals.isOwn(deal)) {
      for (Axis axis : home) {
        if (!contents[axis].same)
          return emitErrorIn(op)
                 << "gives what is split twice over " << stringifyAxis(axis);
        contents[axis] = readings;
      }
    } else if (!readings.isOnlyPartial() || !readings.partialSum) {
      contents.visitors.push_back({deal, readings});
    } else if (failed(addTerm(op, ranks, contents.terms, {deal, op}))) {
      return failure();
    }
  }
  if (!contents.terms.list.empty() &&
      ranks.deals.countMissing(listDeals(contents.terms)) == 0)
    contents.terms = {};
  return success();
}

//===----------------------------------------------------------------------===//
// Permutes
//===----------------------------------------------------------------------===//

static bool splitApart(const Readings &a, const Readings &b) {
  return a.hasKnownSplit() && b.hasKnownSplit() && a.split != b.split;
}

Readings oslo::takeReadings(const Ranks &ranks, Contents &contents, Deal deal) {
  Readings readings = contents.getVisitor(deal);
  contents.setVisitor(deal, {.same = true});
  if (!ranks.deals.isOwn(deal) || contents.isZero)
    return readings;
  SmallVector<Axis> axes = listAxes(ranks.deals.getHome(deal));
  readings = contents[axes.front()];
  for (Axis axis : axes) {
    Readings next = std::exchange(contents[axis], {.same = true});
    readings = splitApart(readings, next) ? Readings() : readings.combine(next);
  }
  return readings;
}

std::optional<int64_t> oslo::getRotation(exec::CollectiveOp permute) {
  ArrayRef<int64_t> sources = *permute.getSources();
  for (auto [member, source] : llvm::enumerate(sources))
    if (source != (int64_t(member) + sources.front()) % std::ssize(sources))
      return std::nullopt;
  return sources.front();
}

/// The axes of a ring deal the blocks of one dimension together. Any other
/// permute may trade the axes' places.
static SmallVector<AxisSet> groupAxes(exec::CollectiveOp op, const Ranks &ranks,
                                      const Contents &contents) {
  SmallVector<AxisSet> groups;
  for (Axis axis : ranks.getAxes(op.getAxes().getValue())) {
    if (contents[axis].same)
      continue;
    if (groups.empty() || !getRotation(op) ||
        splitApart(contents[listAxes(groups.back()).back()], contents[axis]))
      groups.push_back(0);
    groups.back() |= axisBit(axis);
  }
  return groups;
}

FailureOr<Contents> oslo::inferPermute(exec::CollectiveOp op,
                                       const Ranks &ranks,
                                       const Contents &source) {
  if (source.isZero)
    return source;
  AxisSet axes = op.getAxes().getValue();
  Contents result = source;
  auto leaving = std::exchange(result.visitors, {});
  for (AxisSet group : groupAxes(op, ranks, source)) {
    Deal own = ranks.deals.getOwn(group);
    leaving.push_back({own, takeReadings(ranks, result, own)});
  }
  for (auto [deal, readings] : leaving) {
    readings.origin = ranks.deals.getAxes(deal) & axes ? op : readings.origin;
    result.setVisitor(ranks.deals.permute(deal, axes, *op.getSources()),
                      readings);
  }
  for (Term &term : result.terms.list)
    term.deal = ranks.deals.permute(term.deal, axes, *op.getSources());
  if (failed(settle(op, ranks, result)))
    return failure();
  return result;
}

//===----------------------------------------------------------------------===//
// Refusals
//===----------------------------------------------------------------------===//

static std::string describeAxes(AxisSet axes) {
  return llvm::join(llvm::map_range(listAxes(axes), stringifyAxis), " and ");
}

std::string oslo::describe(const Ranks &ranks, Deal deal) {
  std::string along = " along " + describeAxes(ranks.deals.getHome(deal));
  std::optional<int64_t> distance = ranks.deals.getDistance(deal);
  if (!distance)
    return "the block of another rank" + along;
  if (distance == 0)
    return "the rank's own block" + along;
  return "the block of the rank " + std::to_string(*distance) + " further" +
         along;
}

LogicalResult oslo::refuseTerms(Operation *op, const Ranks &ranks,
                                const Terms &terms, const Twine &use) {
  AxisSet axes = ranks.deals.getHome(terms.list.front().deal);
  InFlightDiagnostic error = emitErrorIn(op);
  error << use << " a sum that lacks "
        << ranks.deals.countMissing(listDeals(terms)) << " of the "
        << ranks.mesh.getSize(axes) << " blocks of its ring over "
        << describeAxes(axes);
  error.attachNote(terms.list.front().op->getLoc()) << "one term is from here";
  return error;
}

LogicalResult oslo::refuseVisitors(Operation *op, const Ranks &ranks,
                                   StringRef what, Deal deal,
                                   ArrayRef<Contents> operands) {
  InFlightDiagnostic error = emitErrorIn(op);
  error << "mixes blocks: " << what << " takes " << describe(ranks, deal)
        << ", and what does not belong with it";
  for (const Contents &operand : operands)
    noteOrigin(error, operand.getVisitor(deal));
  return error;
}

LogicalResult oslo::checkSettled(Operation *op, const Ranks &ranks,
                                 const Contents &contents, const Twine &use,
                                 AxisSet axes) {
  for (Term term : contents.terms.list)
    if (contents.terms.areSoftmaxes || (ranks.deals.getAxes(term.deal) & axes))
      return refuseTerms(op, ranks, contents.terms, use);
  for (auto [deal, readings] : contents.visitors) {
    if (!(ranks.deals.getAxes(deal) & axes))
      continue;
    InFlightDiagnostic error = emitErrorIn(op);
    error << use << " " << describe(ranks, deal) << ", wanted its own";
    noteOrigin(error, readings);
    return error;
  }
  return success();
}
