//===- Remat.cpp - What to keep and what to recompute ---------------------===//
//
// The sink's side of the cut holds the ops that the backward pass runs and the
// values that it needs. An op there pays for its time, and needs its operands.
// A value there whose op is not pays for being kept.
//
//===----------------------------------------------------------------------===//

#include "passes/memory/Remat.h"

#include "passes/memory/MinCut.h"

using namespace mlir;
using namespace oslo;

namespace {
class RematProblem {
public:
  RematProblem(func::FuncOp graph, PlacementAttr placement, ExchangeRates rates)
      : graph(graph), remat(placement.getRemat()), price(placement.getPrice()),
        rates(rates), forward(getForwardOps(graph)),
        backward(getBackwardOps(graph, forward)) {}

  OpSet solve(CallOp call);

private:
  double getKeepCost(Value value) const;
  double getRecomputeCost(Operation *op) const;
  void addValue(size_t producer, Value value, double keepCost);

  void connect(size_t from, size_t to, double cost) {
    edges.push_back(
        {from, to, int64_t(std::min(cost, double(CutEdge::kInfinite)))});
  }
  size_t getNode(const void *opOrValue) {
    return nodes.try_emplace(opOrValue, nodes.size() + 2).first->second;
  }

  func::FuncOp graph;
  Remat remat;
  int64_t price;
  ExchangeRates rates;
  OpSet forward, backward;
  DenseMap<const void *, size_t> nodes;
  std::vector<CutEdge> edges;
};
} // namespace

/// Whether one of `ops` needs `value` in memory.
static bool feedsLibrary(Value value, const OpSet &ops) {
  return llvm::any_of(value.getUsers(), [&](Operation *user) {
    if (isa<ReshapeOp>(user))
      return feedsLibrary(user->getResult(0), ops);
    return ops.contains(user) && isLibraryOp(user);
  });
}

double RematProblem::getKeepCost(Value value) const {
  Operation *op = value.getDefiningOp();
  // A reshape is a view, so its operand is kept in its place.
  if (op && (remat == Remat::Full || isa<ReshapeOp>(op) ||
             (remat == Remat::Selective && op->hasAttr(kAttentionInsideAttr))))
    return INFINITY;
  bool isWrittenAnyway = !op || isLibraryOp(op) || feedsLibrary(value, forward);
  return double(getByteSize(value.getType())) *
         double(price + (isWrittenAnyway ? 1 : 2));
}

double RematProblem::getRecomputeCost(Operation *op) const {
  // About the same on CPUs and on GPUs, unlike the rate of products.
  constexpr double kScalarFlopsPerByte = 8;
  OpCost cost = cast<CostedOp>(op).getCost();
  double arithmetic = cost.productFlops / rates.flopsPerByte +
                      cost.scalarFlops / kScalarFlopsPerByte;
  if (isElementwise(op)) {
    Value result = op->getResult(0);
    bool isStored = !isa<ReshapeOp>(op) && feedsLibrary(result, backward);
    return arithmetic +
           (isStored ? 2 * double(getByteSize(result.getType())) : 0);
  }
  if (remat == Remat::None ||
      (remat == Remat::Selective && !op->hasAttr(kAttentionInsideAttr)))
    return INFINITY;
  return arithmetic + cost.bytes * (isa<CollectiveOp>(op) ? rates.linkCost : 1);
}

void RematProblem::addValue(size_t producer, Value value, double keepCost) {
  size_t node = getNode(value.getAsOpaquePointer());
  connect(producer, node, keepCost);
  for (Operation *user : value.getUsers()) {
    if (forward.contains(user))
      connect(node, getNode(user), INFINITY);
    else if (backward.contains(user))
      connect(node, CutEdge::kSink, INFINITY);
  }
}

OpSet RematProblem::solve(CallOp call) {
  // Parameters and inputs are in memory for the whole step in any case.
  for (const Port &port : getArguments(graph))
    if (port.kind == PortKind::Operand &&
        call.getOperand(port.index).getDefiningOp<CallOp>())
      addValue(CutEdge::kSource, port.value, getKeepCost(port.value));
  for (Operation &op : graph.front()) {
    if (!forward.contains(&op))
      continue;
    // The 1 breaks ties in favour of less work.
    connect(CutEdge::kSource, getNode(&op), getRecomputeCost(&op) + 1);
    for (Value result : op.getResults())
      addValue(getNode(&op), result, getKeepCost(result));
  }

  std::vector<bool> inBackward = findMinCut(nodes.size() + 2, edges);
  OpSet recomputed;
  for (Operation *op : forward)
    if (inBackward[getNode(op)])
      recomputed.insert(op);
  return recomputed;
}

OpSet oslo::chooseRecomputed(func::FuncOp graph, CallOp call,
                             PlacementAttr placement, ExchangeRates rates) {
  return RematProblem(graph, placement, rates).solve(call);
}
