//===- PartitionPass.cpp - Applies the plan's sharding --------------------===//

#include "passes/Passes.h"
#include "passes/autodiff/Expand.h"
#include "passes/check/Claims.h"
#include "passes/forward/Followers.h"
#include "passes/partition/Partitioner.h"

namespace oslo {
#define GEN_PASS_DEF_PARTITIONPASS
#include "passes/Passes.h.inc"
} // namespace oslo

using namespace mlir;
using namespace oslo;

/// Only the module's attributes last until the checker runs.
static void moveClaim(func::FuncOp graph, ModuleOp module) {
  auto claim = cast_if_present<AxesAttr>(graph->removeAttr(kThinSplitsAttr));
  if (!claim)
    return;
  auto earlier = module->getAttrOfType<AxesAttr>(kThinSplitsAttr);
  AxisSet axes = claim.getValue() | (earlier ? earlier.getValue() : 0);
  module->setAttr(kThinSplitsAttr, AxesAttr::get(module.getContext(), axes));
}

static LogicalResult verifyBatch(ModelOp model, PlanOp plan) {
  MeshAttr mesh = plan.getMesh();
  int64_t batch = model.getBatchSize();
  if (mesh.getShardExtent(batch, mesh.getActive(kBatchAxes)) ==
      mesh.getMicrobatch())
    return success();
  return emitError(plan.getLoc())
         << "a batch of " << batch << " does not make the plan's "
         << mesh.getMb() << " micro-batches of " << mesh.getMicrobatch()
         << " on each of " << mesh.getSize(kDataAxes) << " data-parallel ranks";
}

static LogicalResult partition(ModelOp model) {
  auto module = model->getParentOfType<ModuleOp>();
  PlanOp plan = getPlan(module);
  if (failed(verifyBatch(model, plan)))
    return failure();
  if (plan.getUnfusedAttention())
    expandAttention(module);
  DimClasses classes(model);
  llvm::Expected<Sharding> sharding = Sharding::create(
      model, classes,
      {plan.getMesh(),
       llvm::to_vector(plan.getSplits().getAsRange<ParameterDimAttr>()),
       plan.getSequenceParallel(), plan.getGhostBatches(), plan.getTpMode(),
       plan.getCpMode()});
  if (!sharding)
    return emitError(plan.getLoc(), llvm::toString(sharding.takeError()));

  // The classes refer to the old graphs, so those go last.
  SmallVector<OwningOpRef<func::FuncOp>> oldGraphs;
  for (CallOp call : getDistinctCalls(model)) {
    auto local = partitionGraph(call, *sharding);
    if (!local)
      return emitError(call.getLoc(), llvm::toString(local.takeError()));
    moveClaim(**local, module);
    SegmentOp segment = getSegment(call);
    oldGraphs.emplace_back(getFunction(segment, Phase::Graph)).get()->remove();
    segment.getBody()->push_back(local->release());
  }
  for (InputOp input : model.getOps<InputOp>())
    input.setLayoutAttr(sharding->getLayout(input));
  for (ParameterOp parameter : model.getOps<ParameterOp>())
    parameter.setLayoutAttr(sharding->getLayout(parameter));
  setForm(model, Form::Partitioned);
  return success();
}

namespace {
struct PartitionPass : oslo::impl::PartitionPassBase<PartitionPass> {
  void runOnOperation() override {
    FailureOr<ModelOp> model = getModel(getOperation(), Form::Planned);
    auto follow = [&](ModelOp follower) {
      return failed(inheritPlan(follower, *model)) ? failure()
                                                   : partition(follower);
    };
    if (failed(model) || failed(partition(*model)) ||
        failed(forEachFollower(getOperation(), Form::Step, follow)))
      signalPassFailure();
  }
};
} // namespace
