//===- PlanWriter.cpp - A plan and its figures as JSON --------------------===//

#include "passes/plan/Bytes.h"
#include "passes/plan/PlanJson.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace oslo;
using llvm::formatv;
using llvm::json::Array;
using llvm::json::Object;

namespace {
struct TimeTerm {
  StringLiteral key, words;
  double StepTime::*seconds;
};
} // namespace

constexpr std::array<TimeTerm, 7> kTimeTerms{{
    {"compute", "kernels", &StepTime::compute},
    {"recompute", "recomputation", &StepTime::recompute},
    {"tensor_parallel", "tensor-parallel collectives",
     &StepTime::tensorParallel},
    {"data_parallel", "summing gradients", &StepTime::dataParallel},
    {"pipeline", "pipeline bubbles and transfers", &StepTime::pipeline},
    {"swap", "swaps", &StepTime::swap},
    {"update", "the optimizer", &StepTime::update},
}};

static Object describeModel(const Problem &problem) {
  ModelOp model = problem.getModel();
  std::string dtype;
  llvm::raw_string_ostream(dtype) << problem.computeType;
  Object json{{"name", model.getSymName()},
              {"parameters", problem.parameters},
              {"batch", problem.batch},
              {"dtype", dtype},
              {"flops", problem.flops}};
  RankedTensorType terms = getTensorType(model.getBody()->back().getOperand(0));
  if (problem.classes.getSequence() && terms.getRank() == 2)
    json["tokens"] = terms.getNumElements();
  return json;
}

static Object describeLayout(const Problem &problem, const Plan &plan) {
  ArrayRef<PlacementAttr> placements = plan.placements;
  Remat remat = placements.front().getRemat();
  bool swap = placements.front().getSwap();
  bool oneRemat = remat != Remat::Priced;
  bool oneSwap = true;
  for (PlacementAttr placement : placements) {
    oneRemat &= placement.getRemat() == remat;
    oneSwap &= placement.getSwap() == swap;
  }
  StringRef swapWord = swap ? "all" : "none";
  MeshAttr mesh = plan.layout.mesh;
  Object json{{"dp", mesh.getDp()},
              {"tp", mesh.getTp()},
              {"pp", mesh.getPp()},
              {"sp", int(plan.layout.sequenceParallel)},
              {"microbatch", mesh.getMicrobatch()},
              {"schedule", stringifySchedule(plan.layout.schedule)},
              {"remat", oneRemat ? stringifyRemat(remat) : "auto"},
              {"swap", oneSwap ? swapWord : "auto"},
              {"attention",
               problem.request.pins.unfusedAttention.value_or(false) ? "unfused"
                                                                     : "fused"},
              {"zero", 0},
              {"tp_mode", "1d"}};
  for (StringRef neutral : {"cp", "ep", "d", "h", "w", "tp_depth", "chunks"})
    json[neutral] = 1;
  return json;
}

static Array describeStages(const Candidate &winner) {
  Array stages;
  for (auto [stage, memory] : llvm::enumerate(winner.memory)) {
    int64_t calls = 0;
    int64_t recomputed = 0;
    int64_t swapped = 0;
    for (PlacementAttr placement : winner.plan.placements) {
      if (placement.getStage() != int64_t(stage))
        continue;
      ++calls;
      recomputed += placement.getRemat() != Remat::None;
      swapped += placement.getSwap();
    }
    stages.push_back(
        Object{{"calls", calls},
               {"recomputed", recomputed},
               {"swapped", swapped},
               {"peak_bytes", memory.getPeak()},
               {"host_bytes", memory.host},
               {"memory", Object{{"parameters", memory.parameters},
                                 {"gradients", memory.gradients},
                                 {"optimizer", memory.optimizer},
                                 {"activations", memory.activations},
                                 {"reserve", memory.reserve}}}});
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
                          {"axes", Array(llvm::map_to_vector(
                                       listAxes(key.second), stringifyAxis))},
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
                          {"swap", placement.getSwap()}});
  return json;
}

static std::string explainLoss(const Problem &problem, const Candidate &loser,
                               const Candidate &winner) {
  if (loser.estimate.peakBytes > problem.request.budget)
    return "needs " + formatBytes(loser.estimate.peakBytes);
  if (!loser.fits)
    return "swaps more than the host holds";
  auto getExcess = [&](const TimeTerm &term) {
    return loser.estimate.time.*term.seconds -
           winner.estimate.time.*term.seconds;
  };
  const TimeTerm &worst =
      *llvm::max_element(kTimeTerms, [&](const TimeTerm &a, const TimeTerm &b) {
        return getExcess(a) < getExcess(b);
      });
  return getExcess(worst) > 0 ? "more time in " + worst.words.str()
                              : "no faster";
}

static Array describeRunnersUp(const Problem &problem, const Outcome &outcome) {
  constexpr size_t kShown = 8;
  Array json;
  for (const Candidate &loser : ArrayRef(outcome.runnersUp).take_front(kShown))
    json.push_back(
        Object{{"pins", loser.plan.layout.getPins()},
               {"step_seconds", loser.estimate.time.getTotal()},
               {"peak_bytes", loser.estimate.peakBytes},
               {"fits", loser.fits},
               {"reason", explainLoss(problem, loser, outcome.winner)}});
  return json;
}

/// What would make the nearest plan fit.
static Array advise(const Problem &problem, const Candidate &nearest) {
  const auto &[cluster, budget, pins, optimizer] = problem.request;
  const StageMemory &fullest = *llvm::max_element(
      nearest.memory, [](const StageMemory &a, const StageMemory &b) {
        return a.getPeak() < b.getPeak();
      });
  if (fullest.getPeak() <= budget)
    return Array{
        formatv("the swaps need more than the host's {0} for each device; "
                "pin swap=none, or use more devices",
                formatBytes(cluster.hostMemoryBytes))
            .str()};

  Array advice{"raise --memory to " + formatBytes(fullest.getPeak())};
  int64_t state = fullest.parameters + fullest.gradients + fullest.optimizer;
  if (state + fullest.reserve > budget) {
    advice.push_back(formatv("use more devices: parameters, gradients and "
                             "optimizer state alone take {0} on one",
                             formatBytes(state))
                         .str());
    if (optimizer != Optimizer::Sgd)
      advice.push_back("use --optimizer sgd, which keeps no moments");
  } else {
    advice.push_back("use more devices, or shorter samples");
  }
  if (pins.dp || pins.tp || pins.pp || pins.sp || pins.microbatch ||
      pins.schedule || pins.remat || pins.swap || pins.unfusedAttention)
    advice.push_back("drop pins, so that the search can save memory");
  return advice;
}

std::string oslo::writePlanJson(const Problem &problem,
                                const Outcome &outcome) {
  const Request &request = problem.request;
  const Candidate &winner = outcome.winner;
  const Layout &layout = winner.plan.layout;
  double seconds = winner.estimate.time.getTotal();

  Object time;
  for (const TimeTerm &term : kTimeTerms)
    time[term.key] = winner.estimate.time.*term.seconds;
  Array splits;
  for (ParameterDimAttr split : layout.splits)
    splits.push_back(
        Object{{"parameter", split.getParameter()}, {"dim", split.getDim()}});

  Object json{
      {"version", kPlanVersion},
      {"fits", winner.fits},
      {"step_seconds", seconds},
      {"peak_bytes", winner.estimate.peakBytes},
      {"budget_bytes", request.budget},
      {"advice", winner.fits ? Array() : advise(problem, winner)},
      {"mfu", problem.flops / seconds / double(request.cluster.devices) /
                  Roofline(problem, layout.mesh).peakFlops},
      {"optimizer", stringifyOptimizer(request.optimizer)},
      {"model", describeModel(problem)},
      {"cluster", request.cluster},
      {"layout", describeLayout(problem, winner.plan)},
      {"microbatches", layout.mesh.getMb()},
      {"splits", std::move(splits)},
      {"time", std::move(time)},
      {"stages", describeStages(winner)},
      {"segments", describeSegments(problem, outcome)},
      {"placements", describePlacements(problem, winner.plan)},
      {"candidates", outcome.layouts},
      {"runners_up", describeRunnersUp(problem, outcome)}};
  if (!winner.fits)
    json["least_budget_bytes"] = winner.estimate.peakBytes;
  return formatv("{0:2}\n", llvm::json::Value(std::move(json)));
}
