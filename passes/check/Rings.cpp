//===- Rings.cpp - Attention, one block of keys at a time -----------------===//

#include "passes/check/Rings.h"

#include "passes/check/Visits.h"

using namespace mlir;
using namespace oslo;

// Among the inputs, and among the results of the backward op.
constexpr size_t kQuery = 0, kKey = 1, kValue = 2, kBias = 5, kBiasGrad = 4;

Hop::Hop(exec::AttentionOp op, const Ranks &ranks)
    : op(op), ranks(ranks), ring(op.getRingAttr()),
      own(ranks.deals.getOwn(ring.getAxes().getValue())),
      visiting(ranks.deals.rotate(own, ring.getDistance())) {}

LogicalResult Hop::takeKeys(MutableArrayRef<Contents> inputs) {
  ArrayRef<int64_t> shape = op.getShape();
  Contents query = inputs[kQuery];
  if (!Dimension{shape[0], shape[1]}.holds(takeReadings(ranks, query, own)))
    return emitErrorIn(op) << "wanted the queries of " << describe(ranks, own);
  // Its shape does not tell, where a rank has one query.
  Contents bias = inputs[kBias];
  biasIsSplit = !takeReadings(ranks, bias, own).same;
  for (Contents &input : inputs.slice(kKey, 2)) {
    SmallVector<Deal> found = listVisitors(input);
    keys = takeReadings(ranks, input, visiting);
    if (Dimension{shape[0], shape[2]}.holds(keys))
      continue;
    InFlightDiagnostic error = emitErrorIn(op);
    error << "wanted the keys and values of " << describe(ranks, visiting);
    if (!found.empty() && found.front() != visiting) {
      error << ", but takes " << describe(ranks, found.front());
      noteOrigin(error, input.getVisitor(found.front()));
    }
    return error;
  }
  return success();
}

/// Whether no query of any rank sees a key of the rank `distance` after it.
bool Hop::isOutOfSight(int64_t distance) {
  if (op.getWindow() == 0 || ring.getStriped() > 0)
    return false;
  int64_t reach = llvm::divideCeilSigned(op.getWindow() - 1, op.getShape()[2]);
  return ring.getRanks() - distance > reach &&
         (op.getCausal() || distance > reach);
}

void Hop::giveToQueries(Contents &result) {
  result.terms.list = {{visiting, op}};
  for (int64_t distance = 1; distance < ring.getRanks(); ++distance)
    if (isOutOfSight(distance))
      result.terms.list.push_back({ranks.deals.rotate(own, distance), nullptr});
}

/// It belongs to the block of keys, and sums over this rank's queries.
void Hop::giveToKeys(Contents &result, Readings split) {
  takeReadings(ranks, result, own);
  result.setVisitor(visiting, split);
  result.terms.list = {{own, op}};
  for (int64_t distance = 1; distance < ring.getRanks(); ++distance)
    if (isOutOfSight(distance))
      result.terms.list.push_back(
          {ranks.deals.rotate(visiting, -distance), nullptr});
}

LogicalResult Hop::giveTerms(MutableArrayRef<Contents> results) {
  constexpr int64_t kBiasQueries = 3, kBiasKeys = 4;
  // A stripe is one element of each turn round the ranks.
  int64_t thickness = ring.getStriped() > 0 ? 1 : op.getShape()[2];
  for (auto [index, result] : llvm::enumerate(results)) {
    ArrayRef<int64_t> bias;
    if (index == kBiasGrad)
      bias = cast<ShapedType>(*op.getBias()).getShape();
    if (op.getBackward() && (index == kKey || index == kValue))
      giveToKeys(result, keys);
    else if (!bias.empty() && bias[kBiasQueries] == 1 && !biasIsSplit)
      giveToKeys(result, ranks.getSplit(ranks.getHome(own),
                                        Dimension::of(bias, kBiasKeys).before,
                                        thickness));
    else
      giveToQueries(result);
    result.terms.areSoftmaxes = !op.getBackward();
    if (failed(settle(op, ranks, result)))
      return failure();
  }
  return success();
}
