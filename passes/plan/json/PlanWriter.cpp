//===- PlanWriter.cpp - A plan and its figures as JSON --------------------===//

#include "passes/plan/json/ActivationList.h"
#include "passes/plan/json/Detail.h"
#include "passes/plan/json/Digest.h"
#include "passes/plan/json/JsonPrinter.h"
#include "passes/plan/json/LayoutEdits.h"
#include "passes/plan/json/MemoryWriter.h"
#include "passes/plan/json/Mesh.h"
#include "passes/plan/json/ModelRecord.h"
#include "passes/plan/json/PlanJson.h"
#include "passes/plan/json/RunnersUp.h"
#include "passes/plan/json/Summary.h"
#include "passes/plan/json/TimelineWriter.h"
#include "passes/plan/json/TrainerRecord.h"
#include "passes/plan/problem/PolicyFile.h"
#include "passes/plan/text/JsonReader.h"

using namespace mlir;
using namespace oslo;
using llvm::json::Array;
using llvm::json::Object;

static Object describeModel(const Problem &problem) {
  ModelOp model = problem.getModel();
  Object json = recordModel(*problem.getStep().getOps<ModelOp>().begin());
  json["flops"] = problem.flops;
  json["attends"] = problem.attends;
  json["has_experts"] =
      problem.getStep()
          .walk([](RouteOp) { return WalkResult::interrupt(); })
          .wasInterrupted();
  RankedTensorType terms =
      model.isForwardOnly()
          ? getTensorType(*model.getOps<InputOp>().begin())
          : getTensorType(model.getBody()->back().getOperand(0));
  bool hasTokens = llvm::any_of(model.getOps<InputOp>(), [](InputOp input) {
    return input.getType().getRank() == 2 && !isFloatTensor(input);
  });
  if (hasTokens && problem.classes.getSequence() && terms.getRank() == 2)
    json["tokens"] = terms.getNumElements();
  return json;
}

static Object describeReserve(const DeviceReserve &reserve) {
  Array communicators;
  for (const auto &[axes, stages, ranks, peers, carriesTensors, bytes] :
       reserve.communicators) {
    Object json{{"axes", describeAxes(axes)},
                {"ranks", ranks},
                {"peers", peers},
                {"carries_tensors", carriesTensors},
                {"bytes", bytes}};
    if (!stages.empty())
      json["stages"] = Array(stages);
    communicators.push_back(std::move(json));
  }
  Object json{{"context", reserve.context},
              {"workspace", reserve.workspace},
              {"communicators", std::move(communicators)}};
  if (reserve.headroom > 0)
    json["headroom"] = reserve.headroom;
  return json;
}

static Array describeStages(const Candidate &winner) {
  Array stages;
  for (auto [stage, memory] : llvm::enumerate(winner.memory)) {
    int64_t calls = 0;
    int64_t recomputed = 0;
    int64_t swapped = 0;
    int64_t offloaded = 0;
    for (auto [call, placement] : llvm::enumerate(winner.plan.placements)) {
      if (placement.getStage() != int64_t(stage))
        continue;
      ++calls;
      recomputed +=
          placement.getRemat() != Remat::None || winner.plan.isReplayed(call);
      offloaded += placement.getOffload() != Offload::None;
      swapped += placement.getSwap();
    }
    const StageSimulation &played = winner.simulation->stages[stage];
    stages.push_back(
        Object{{"calls", calls},
               {"recomputed", recomputed},
               {"swapped", swapped},
               {"offloaded", offloaded},
               {"time", describeTime(winner.getStageTime(stage))},
               {"peak_bytes", memory.getPeak()},
               {"host_bytes", memory.host},
               {"memory", Object{{"parameters", memory.parameters},
                                 {"gradients", memory.gradients},
                                 {"optimizer", memory.optimizer},
                                 {"activations", memory.activations},
                                 {"reserve", memory.reserve.getBytes()}}},
               {"reserve", describeReserve(memory.reserve)},
               {"bubble_seconds", played.bubbleSeconds},
               {"traffic", describeTraffic(played)}});
  }
  return stages;
}

static Array describeCollectives(ArrayRef<CollectiveUse> uses) {
  std::map<std::pair<Collective, AxisSet>, std::pair<int64_t, int64_t>> totals;
  for (auto [kind, axes, bytes] : uses) {
    ++totals[{kind, axes}].first;
    totals[{kind, axes}].second += bytes;
  }
  Array json;
  for (auto [key, total] : totals)
    json.push_back(Object{{"kind", stringifyCollective(key.first)},
                          {"axes", describeAxes(key.second)},
                          {"count", total.first},
                          {"bytes", total.second}});
  return json;
}

static Array describeSegments(const Problem &problem, const Outcome &outcome) {
  Array json;
  for (auto [index, first] : llvm::enumerate(problem.segments))
    json.push_back(Object{
        {"name", CallOp(first).getCallee()},
        {"calls", llvm::count(problem.segmentOfCall, index)},
        {"collectives", describeCollectives(outcome.collectives[index])}});
  return json;
}

static Array describePlacements(const Problem &problem, const Plan &plan) {
  Array json;
  for (auto [call, placement] : llvm::zip_equal(problem.calls, plan.placements))
    json.push_back(Object{{"segment", CallOp(call).getCallee()},
                          {"stage", placement.getStage()},
                          {"remat", stringifyRemat(placement.getRemat())},
                          {"price", placement.getPrice()},
                          {"swap", placement.getSwap()},
                          {"chunk", placement.getChunk()},
                          {"offload", stringifyOffload(placement.getOffload())},
                          {"replay", placement.getReplay()},
                          {"pieces", placement.getPieces()},
                          {"choice", placement.getChoice()}});
  return json;
}

static void addShortfall(Object &json, const Shortfall &shortfall) {
  if (shortfall.device)
    json["least_budget_bytes"] = *shortfall.device;
  if (shortfall.host)
    json["least_host_budget_bytes"] = *shortfall.host;
  if (shortfall.needsBoth)
    json["needs_both_budgets"] = true;
}

std::string oslo::writePlanJson(const Problem &problem, const Outcome &outcome,
                                ArrayRef<std::string> advice, bool withDetail) {
  const Request &request = problem.request;
  const Candidate &winner = outcome.winner;
  const Layout &layout = winner.plan.layout;
  double seconds = winner.getSeconds();

  Array splits;
  for (ParameterDimAttr split : layout.splits)
    splits.push_back(
        Object{{"parameter", split.getParameter()}, {"dim", split.getDim()}});

  Object json{
      {"version", kPlanVersion},
      {"estimated_seconds", winner.estimate.time.getTotal()},
      {"peak_tensors", describePeakTensors(winner)},
      {"budget_bytes", request.budget},
      {"host_budget_bytes", request.getLimits().host},
      {"advice", Array(advice)},
      {"mfu", problem.flops / seconds / double(request.cluster.devices) /
                  KernelTimes(problem).peakFlops},
      {"optimizer", stringifyOptimizer(request.optimizer)},
      {"model", describeModel(problem)},
      {"cluster", request.cluster},
      {"microbatches", layout.mesh.getMb()},
      {"ghost_batches", layout.ghostBatches},
      {"splits", std::move(splits)},
      {"stages", describeStages(winner)},
      {"segments", describeSegments(problem, outcome)},
      {"placements", describePlacements(problem, winner.plan)},
      {"policies", Policies::readFrom(problem.getModel())},
      {"activations", describeActivations(problem, winner.plan)},
      {"candidates", outcome.layouts}};
  for (auto &[key, figure] : describeCandidate(problem, winner))
    json[key] = std::move(figure);
  Array runnersUp = describeRunnersUp(problem, outcome, json);
  json["runners_up"] = std::move(runnersUp);
  addShortfall(json, outcome.shortfall);
  recordTrainer(json, problem, winner);
  addSummary(json, request.pins);
  Object asWritten = copyAsWritten(json);
  asWritten["digest"] = digestChoices(json);
  json[kAsWritten] = std::move(asWritten);
  if (withDetail)
    json[kDetail] = describeDetail(problem, winner);
  return printJson(std::move(json));
}
