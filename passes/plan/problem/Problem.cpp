//===- Problem.cpp - What the planner is given ----------------------------===//

#include "passes/plan/problem/Problem.h"

#include "passes/autodiff/Expand.h"
#include "passes/memory/Activations.h"
#include "passes/memory/Slices.h"
#include "passes/plan/problem/Trainer.h"

#include "llvm/ADT/MapVector.h"

using namespace mlir;
using namespace oslo;

static ModelOp prepare(ModuleOp copy, const Pins &pins) {
  ModelOp model = *copy.getOps<ModelOp>().begin();
  deriveNames(model);
  if (pins.unfusedAttention.value_or(false))
    expandAttention(copy);
  return model;
}

/// By the usual convention, the backward pass counts as two forward passes; but
/// as one for a product with a frozen weight, and as none where it never runs.
static double countFlops(CallOp call) {
  func::FuncOp graph = getFunction(getSegment(call), Phase::Graph);
  OpSet forward = getForwardOps(graph);
  bool runsBackward = !getBackwardOps(graph, forward).empty();
  DenseSet<Value> frozen;
  for (auto [argument, operand] :
       llvm::zip(graph.getArguments(), call.getInputs()))
    if (auto parameter = operand.getDefiningOp<ParameterOp>();
        parameter && !parameter.isTrained())
      frozen.insert(argument);
  auto countPasses = [&](Operation *op) {
    if (!runsBackward)
      return 1;
    auto isFrozen = [&](Value operand) { return frozen.contains(operand); };
    return llvm::any_of(op->getOperands(), isFrozen) ? 2 : 3;
  };
  double flops = 0;
  for (CostedOp op : graph.getOps<CostedOp>())
    if (forward.contains(op))
      flops += countPasses(op) * op.getCost().productFlops;
  return flops;
}

/// Other trainers swap by one setting for all calls, and take statistics within
/// a micro-batch.
static Request narrowToTrainer(Request request) {
  if (request.trainer) {
    request.pins.swap = request.pins.swap.value_or(false);
    request.pins.offload = request.pins.offload.value_or(Offload::None);
    request.allowsGhostBatches = true;
  }
  return request;
}

Problem::Problem(ModuleOp step, Request given)
    : request(narrowToTrainer(std::move(given))), step(step),
      copy(step.clone()), model(prepare(*copy, request.pins)), classes(model),
      calls(model.getOps<CallOp>()), segments(getDistinctCalls(model)),
      batch(model.getBatchSize()) {
  auto segmentFlops = llvm::map_to_vector(segments, countFlops);
  for (CallOp call : calls) {
    const CallOp *first = llvm::find_if(segments, [&](CallOp other) {
      return other.getCalleeAttr() == call.getCalleeAttr();
    });
    segmentOfCall.push_back(first - segments.begin());
    flops += segmentFlops[segmentOfCall.back()];
  }

  for (size_t call = 0; call <= calls.size(); ++call) {
    std::optional<Span> layer =
        request.trainer ? request.trainer->findLayer(call) : std::nullopt;
    if (!layer || layer->begin == call)
      cutPlaces.push_back(call);
  }

  attends = copy->walk([](AttentionOp) { return WalkResult::interrupt(); })
                .wasInterrupted();

  for (ParameterOp parameter : model.getOps<ParameterOp>()) {
    RankedTensorType type = parameter.getType();
    if (!computeType || computeType.isF32())
      computeType = type.getElementType();
    parameters += type.getNumElements();
  }
}
