//===- SplitPass.cpp - Applies each call's choice of recomputation --------===//

#include "passes/Passes.h"
#include "passes/forward/Followers.h"
#include "passes/memory/NamedOps.h"
#include "passes/memory/Remat.h"
#include "passes/memory/Split.h"

#include "llvm/ADT/MapVector.h"

namespace oslo {
#define GEN_PASS_DEF_SPLITPASS
#include "passes/Passes.h.inc"
} // namespace oslo

using namespace mlir;
using namespace oslo;

static LogicalResult splitSegment(SegmentOp segment, ArrayRef<CallOp> calls,
                                  ExchangeRates rates, SymbolTable &symbols) {
  func::FuncOp graph = getFunction(segment, Phase::Graph);
  RematProblem problem(graph, calls.front(), rates);
  const Activations &activations = problem.getActivations();
  Block::iterator place = std::next(segment->getIterator());
  // The first variant takes over the segment's name.
  OwningOpRef<SegmentOp> original = segment;
  StringRef name = segment.getSymName();
  symbols.remove(segment);
  segment->remove();

  SmallVector<std::pair<OpSet, StringAttr>> variants;
  auto getVariant = [&](const OpSet &recomputed) {
    for (const auto &[known, symbol] : variants)
      if (known == recomputed)
        return symbol;
    StringAttr symbol = symbols.insert(
        splitGraph(graph, activations, recomputed, name).release(), place);
    variants.emplace_back(recomputed, symbol);
    return symbol;
  };

  DenseMap<std::pair<Attribute, Attribute>, StringAttr> chosen;
  for (CallOp call : calls) {
    Placement placement = call.getPlacementAttr().getValue();
    auto names = call->getAttrOfType<ArrayAttr>(kRecomputedAttr);
    StringAttr &symbol = chosen[{call.getPlacementAttr(), names}];
    if (!symbol && placement.pieces == 1)
      symbol = getVariant(names ? findNamedOps(names, activations)
                                : problem.chooseRecomputed(placement));
    if (!symbol) {
      auto split =
          splitGraphInPieces(graph, activations, placement.pieces, name);
      if (split) {
        symbol = symbols.insert(split->release(), place);
      } else if (call->hasAttr(kFollowsAttr)) {
        // It may lack the large tensor that its leader cuts.
        llvm::consumeError(split.takeError());
        symbol = getVariant({});
      } else {
        return emitError(call.getLoc(), llvm::toString(split.takeError()));
      }
    }
    call.setCallee(symbol);
  }
  return success();
}

static LogicalResult split(ModelOp model) {
  PlanOp plan = getPlan(model.getParentOp());
  ExchangeRates rates{plan.getFlopsPerByte().convertToDouble(),
                      plan.getLinkCost().convertToDouble()};
  llvm::MapVector<Operation *, SmallVector<CallOp>> calls;
  for (CallOp call : model.getOps<CallOp>())
    calls[getSegment(call)].push_back(call);
  SymbolTable symbols(model.getParentOp());
  for (auto &[segment, users] : calls)
    if (failed(splitSegment(cast<SegmentOp>(segment), users, rates, symbols)))
      return failure();
  setForm(model, Form::Split);
  return success();
}

namespace {
struct SplitPass : oslo::impl::SplitPassBase<SplitPass> {
  void runOnOperation() override {
    FailureOr<ModelOp> model = getModel(getOperation(), Form::Partitioned);
    if (failed(model) || failed(split(*model)) ||
        failed(forEachFollower(getOperation(), Form::Partitioned, split)))
      signalPassFailure();
  }
};
} // namespace
