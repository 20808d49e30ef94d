//===- Modes.cpp - Keeping evaluation out of the way of training ----------===//
//
// Inside a map, a mode is one more scalar op, so the other passes shape and
// merge the maps around it as they would without it.
//
//===----------------------------------------------------------------------===//

#include "dialects/oslo/Segment.h"
#include "dialects/oslo/TensorBuilder.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/Pass/Pass.h"

namespace oslo {
#define GEN_PASS_DEF_SINKMODESPASS
#define GEN_PASS_DEF_LIFTMODESPASS
#include "passes/simplify/Passes.h.inc"
} // namespace oslo

using namespace mlir;
using namespace oslo;

static void sink(ModeOp mode) {
  TensorBuilder b(mode);
  mode.replaceAllUsesWith(b.map(mode.getOperands(), [](ScalarBuilder &s) {
    return s[0].apply<ModeOp>(s[1]);
  }));
  mode.erase();
}

/// `map`, with each mode replaced by that operand.
static Value specialize(TensorBuilder &b, MapOp map, unsigned operand) {
  return b.map(
      map.getIndices(), map.getInputs(), map.getType(), [&](ScalarBuilder &s) {
        IRMapping copies;
        copies.map(map.getBody()->getArguments(),
                   s.getInsertionBlock()->getArguments());
        for (Operation &op : map.getBody()->without_terminator()) {
          if (isa<ModeOp>(op))
            copies.map(op.getResult(0), copies.lookup(op.getOperand(operand)));
          else
            s.clone(op, copies);
        }
        return s.wrap(copies.lookup(map.getYielded()));
      });
}

static void lift(MapOp map) {
  TensorBuilder b(map);
  Value training = specialize(b, map, /*operand=*/0);
  if (!llvm::is_contained(map.getInputs(), training))
    training.getDefiningOp()->setDiscardableAttrs(
        map->getDiscardableAttrDictionary());
  Value evaluation = specialize(b, map, /*operand=*/1);
  map.replaceAllUsesWith(ModeOp::create(b, training, evaluation).getResult());
  map.erase();
}

namespace {
struct SinkModesPass : oslo::impl::SinkModesPassBase<SinkModesPass> {
  void runOnOperation() override {
    FailureOr<ModelOp> model = getModel(getOperation(), Form::Model);
    if (failed(model))
      return signalPassFailure();
    llvm::for_each(llvm::to_vector(model->getOps<ModeOp>()), sink);
  }
};

struct LiftModesPass : oslo::impl::LiftModesPassBase<LiftModesPass> {
  void runOnOperation() override {
    FailureOr<ModelOp> model = getModel(getOperation(), Form::Model);
    if (failed(model))
      return signalPassFailure();
    for (MapOp map : llvm::to_vector(model->getOps<MapOp>()))
      if (!map.getOps<ModeOp>().empty())
        lift(map);
  }
};
} // namespace
