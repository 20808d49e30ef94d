//===- SchedulePass.cpp - One training step for each stage ----------------===//

#include "passes/Passes.h"
#include "passes/schedule/StageBuilder.h"

namespace oslo {
#define GEN_PASS_DEF_SCHEDULEPASS
#include "passes/Passes.h.inc"
} // namespace oslo

using namespace mlir;
using namespace oslo;

static SmallVector<Value> findCrossingEdges(ModelOp model, const Parts &parts) {
  SmallVector<Value> edges;
  for (CallOp call : model.getOps<CallOp>())
    for (Value edge : call.getInputs())
      if (Parts::getProducer(edge) && parts.crossesParts(edge))
        edges.push_back(edge);
  return edges;
}

static LogicalResult schedule(ModuleOp module, ModelOp model) {
  PlanOp plan = getPlan(module);
  ProgramBuilder program(model.getLoc(), model.getSymName(), plan.getTarget(),
                         plan.getMesh(), plan.getOptimizer());
  FailureOr<Parts> parts = Parts::create(model, plan, program);
  if (failed(parts))
    return failure();
  SmallVector<Value> edges = findCrossingEdges(model, *parts);
  auto exchanges = placeTransfers(
      parts->shape, parts->table, llvm::map_to_vector(edges, [&](Value edge) {
        return StageEdge{parts->getPart(Parts::getProducer(edge)),
                         parts->getPart(Parts::getConsumer(edge)),
                         parts->hasGradient(edge)};
      }));

  FlatRoutines flatRoutines(program);
  for (int64_t stage = 0; stage < parts->shape.stages; ++stage) {
    OpBuilder detached(module.getContext());
    auto op =
        exec::StageOp::create(detached, model.getLoc(), stage,
                              /*arena_bytes=*/nullptr, /*host_bytes=*/nullptr);
    BodyBuilder b(op);
    StageState state(b, model, plan, *parts, stage);
    buildStage(b, {program, flatRoutines, *parts, state}, stage,
               exchanges[stage], edges);
    program.getProgram().getBody()->push_back(op);
  }
  module.getBody()->clear();
  module.push_back(program.release());
  return success();
}

namespace {
struct SchedulePass : oslo::impl::SchedulePassBase<SchedulePass> {
  void getDependentDialects(DialectRegistry &registry) const override {
    registry.insert<exec::ExecDialect>();
  }

  void runOnOperation() override {
    FailureOr<ModelOp> model = getModel(getOperation(), Form::Split);
    if (failed(model) || failed(schedule(getOperation(), *model)))
      signalPassFailure();
  }
};
} // namespace
