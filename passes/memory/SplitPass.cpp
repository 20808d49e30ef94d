//===- SplitPass.cpp - Applies each call's choice of recomputation --------===//

#include "passes/Passes.h"
#include "passes/memory/Remat.h"
#include "passes/memory/Split.h"

#include "llvm/ADT/MapVector.h"

namespace oslo {
#define GEN_PASS_DEF_SPLITPASS
#include "passes/Passes.h.inc"
} // namespace oslo

using namespace mlir;
using namespace oslo;

static void splitSegment(SegmentOp segment, ArrayRef<CallOp> calls,
                         ExchangeRates rates, SymbolTable &symbols) {
  func::FuncOp graph = getFunction(segment, Phase::Graph);
  Block::iterator place = std::next(segment->getIterator());
  // The first variant takes over the segment's name.
  OwningOpRef<SegmentOp> original = segment;
  symbols.remove(segment);
  segment->remove();

  SmallVector<std::pair<OpSet, StringAttr>> variants;
  DenseMap<Attribute, StringAttr> chosen;
  for (CallOp call : calls) {
    StringAttr &name = chosen[call.getPlacementAttr()];
    if (!name) {
      OpSet recomputed =
          chooseRecomputed(graph, call, call.getPlacementAttr(), rates);
      const auto *known = llvm::find_if(variants, [&](const auto &variant) {
        return variant.first == recomputed;
      });
      if (known == variants.end())
        known = &variants.emplace_back(
            recomputed,
            symbols.insert(
                splitGraph(graph, recomputed, segment.getSymName()).release(),
                place));
      name = known->second;
    }
    call.setCallee(name);
  }
}

namespace {
struct SplitPass : oslo::impl::SplitPassBase<SplitPass> {
  void runOnOperation() override {
    FailureOr<ModelOp> model = getModel(getOperation(), Form::Partitioned);
    if (failed(model))
      return signalPassFailure();
    PlanOp plan = getPlan(getOperation());
    ExchangeRates rates{plan.getFlopsPerByte().convertToDouble(),
                        plan.getLinkCost().convertToDouble()};

    llvm::MapVector<Operation *, SmallVector<CallOp>> calls;
    for (CallOp call : model->getOps<CallOp>())
      calls[getSegment(call)].push_back(call);
    SymbolTable symbols(getOperation());
    for (auto &[segment, users] : calls)
      splitSegment(cast<SegmentOp>(segment), users, rates, symbols);
    setForm(*model, Form::Split);
  }
};
} // namespace
