//===- FusePass.cpp - The --oslo-fuse pass --------------------------------===//

#include "dialects/oslo/Segment.h"
#include "passes/Passes.h"
#include "passes/codegen/fuse/Fuse.h"
#include "passes/codegen/fuse/Roots.h"

namespace oslo {
#define GEN_PASS_DEF_FUSEPASS
#include "passes/Passes.h.inc"
} // namespace oslo

using namespace mlir;
using namespace oslo;

static LogicalResult checkHasKernels(func::FuncOp function) {
  if (!function.getBody().hasOneBlock())
    return function.emitOpError()
           << "has " << function.getBody().getBlocks().size()
           << " blocks, but only a function of one can be fused";
  for (Operation &op : function.front().without_terminator())
    if (!codegen::isFusible(&op) && !isProduct(&op) &&
        !isa<AttentionOp, AttentionGradOp, CollectiveOp, FusionOp, LoopOp>(op))
      return op.emitOpError()
             << "has no kernel, wanted a primitive, attention or a collective; "
                "--oslo-autodiff expands composite ops";
  for (Value value : function.front().back().getOperands())
    if (!isa<RankedTensorType>(value.getType()) ||
        !hasValidShape(value.getType()))
      return function.emitOpError() << "returns " << value.getType()
                                    << ", wanted a statically shaped tensor";
  return success();
}

namespace {

struct FusePass : oslo::impl::FusePassBase<FusePass> {
  void runOnOperation() override {
    // Bare functions can be fused too, to try kernels without a model.
    if (getOperation().getOps<func::FuncOp>().empty() &&
        failed(getModel(getOperation(), Form::Split)))
      return signalPassFailure();
    Target target = Target::Cpu;
    for (PlanOp plan : getOperation().getOps<PlanOp>())
      target = plan.getTarget();
    WalkResult result =
        getOperation().walk<WalkOrder::PreOrder>([&](func::FuncOp function) {
          if (failed(checkHasKernels(function)))
            return WalkResult::interrupt();
          fuseFunction(function, target);
          return WalkResult::skip();
        });
    if (result.wasInterrupted())
      signalPassFailure();
  }
};

} // namespace
