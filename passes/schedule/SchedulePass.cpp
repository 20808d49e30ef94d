//===- SchedulePass.cpp - One training step for each stage ----------------===//

#include "passes/Passes.h"
#include "passes/forward/Followers.h"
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

namespace {
/// A model, and its program so far.
struct Scheduled {
  explicit Scheduled(ModelOp model)
      : model(model), plan(getPlan(model.getParentOp())),
        program(model.getLoc(), model.getSymName(), plan.getTarget(),
                plan.getMesh(), plan.getOptimizer()) {
    if (model.isForwardOnly())
      program.getProgram().setEntry(getEntry(model));
  }

  /// `holder` has the parameters: it is this, or the leader.
  LogicalResult run(const Scheduled &holder);

  ModelOp model;
  PlanOp plan;
  ProgramBuilder program;
  std::optional<Parts> parts;
};
} // namespace

LogicalResult Scheduled::run(const Scheduled &holder) {
  parts = Parts::create(model, plan, program,
                        &holder == this ? nullptr : &*holder.parts);
  if (!parts)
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
    OpBuilder detached(model.getContext());
    auto op =
        exec::StageOp::create(detached, model.getLoc(), stage,
                              /*arena_bytes=*/nullptr, /*host_bytes=*/nullptr);
    BodyBuilder b(op);
    StageState state(b, holder.model, plan, *holder.parts, stage);
    state.bindBatch(b, model, *parts, stage);
    buildStage(b, {program, flatRoutines, *parts, state}, stage,
               exchanges[stage], edges);
    program.getProgram().getBody()->push_back(op);
  }
  return success();
}

static LogicalResult schedule(ModuleOp module, ModelOp model) {
  Scheduled leader(model);
  if (failed(leader.run(leader)))
    return failure();
  SmallVector<OwningOpRef<exec::ProgramOp>> others;
  auto follow = [&](ModelOp other) {
    Scheduled follower(other);
    if (failed(follower.run(leader)))
      return failure();
    exec::ProgramOp program = *others.emplace_back(follower.program.release());
    program.setSymName(
        (model.getSymName() + "." + stringifyEntryPoint(program.getEntry()))
            .str());
    program->setDiscardableAttrs(
        other.getParentOp()->getDiscardableAttrDictionary());
    return success();
  };
  if (failed(forEachFollower(module, Form::Split, follow)))
    return failure();
  module.getBody()->clear();
  module.push_back(leader.program.release());
  for (OwningOpRef<exec::ProgramOp> &program : others)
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
