//===- Search.cpp - The fastest plan that fits ----------------------------===//

#include "passes/plan/search/Search.h"

#include "passes/plan/search/BestFirst.h"
#include "passes/plan/search/Confirm.h"
#include "passes/plan/search/Leanest.h"

using namespace mlir;
using namespace oslo;

/// Makes the plan that needs the least memory the winner, and notes what it is
/// short of. Fails if there is no plan at all.
static LogicalResult settleForLeanest(Measurements &measurements,
                                      SearchSpace &space, Outcome &outcome) {
  const Problem &problem = measurements.problem;
  Space limits = problem.request.getLimits();
  auto free = findLeanest(measurements, space, Memory::Device, kNoLimit);
  if (failed(free))
    return failure();
  if (!*free)
    return emitError(UnknownLoc::get(problem.getContext()),
                     "the time or the memory of a step is too large to count; "
                     "check the sizes of the model, and the cluster's figures");

  Space needed = (*free)->getPeak();
  outcome.winner = **free;
  outcome.shortfall = {needed.device, std::nullopt};
  if (needed.host <= limits.host)
    return success();

  outcome.shortfall = {};
  for (Memory memory : {Memory::Host, Memory::Device}) {
    if (memory == Memory::Host && needed.device > limits.device)
      continue;
    auto found =
        findLeanest(measurements, space, memory, limits[getOther(memory)]);
    if (failed(found))
      return failure();
    if (!*found)
      continue;
    outcome.winner = **found;
    if (outcome.winner.fits(problem.request))
      return success();
    (memory == Memory::Host ? outcome.shortfall.host
                            : outcome.shortfall.device) =
        outcome.winner.getPeak()[memory];
  }
  if (!outcome.shortfall.host && needed.device <= limits.device)
    outcome.shortfall.host = needed.host;
  if (!outcome.shortfall.host && !outcome.shortfall.device)
    outcome.shortfall = {needed.device, needed.host, /*needsBoth=*/true};
  return success();
}

static void listCollectives(Measurements &measurements, Outcome &outcome) {
  const Problem &problem = measurements.problem;
  const Plan &plan = outcome.winner.plan;
  Profile &profile =
      *llvm::cantFail(measurements.getModel(plan.layout)).profile;
  for (size_t segment = 0; segment < problem.segments.size(); ++segment) {
    size_t call = llvm::find(problem.segmentOfCall, segment) -
                  problem.segmentOfCall.begin();
    outcome.collectives.push_back(
        profile.getOption(segment, plan.placements[call].getValue())
            .variant->collectives);
  }
}

static LogicalResult report(const Problem &problem, llvm::Error error) {
  return emitError(UnknownLoc::get(problem.getContext()),
                   llvm::toString(std::move(error)));
}

FailureOr<Outcome> oslo::searchPlans(const Problem &problem) {
  llvm::Expected<SearchSpace> space = SearchSpace::create(problem);
  if (!space)
    return report(problem, space.takeError());
  Measurements measurements(problem);
  BestFirst search(measurements, *space);
  auto winner = search.findWinner();
  if (failed(winner))
    return failure();

  Outcome outcome;
  if (*winner) {
    outcome.winner = **winner;
    outcome.runnersUp = search.findRunnersUp(outcome.winner);
  } else if (failed(settleForLeanest(measurements, *space, outcome))) {
    return failure();
  } else if (outcome.winner.fits(problem.request)) {
    // The estimates were too high, so there may be room for a faster plan.
    outcome.shortfall = {};
    Layout layout = outcome.winner.plan.layout;
    Placer placer(measurements, layout, space->pinnedCuts);
    if (failed(confirm(problem, placer, outcome.winner)))
      return failure();
  }
  outcome.layouts = std::max<int64_t>(search.layouts, 1);
  listCollectives(measurements, outcome);
  return outcome;
}

FailureOr<Outcome> oslo::assessPlan(const Problem &problem, const Plan &plan) {
  Measurements measurements(problem);
  if (auto model = measurements.getModel(plan.layout); !model)
    return report(problem, model.takeError());
  Outcome outcome;
  outcome.winner.plan = plan;
  // An edit may ask for a replay that has no effect, and so costs nothing.
  std::vector<PlacementAttr> effective;
  for (auto [call, written] : llvm::enumerate(plan.placements)) {
    Placement placement = written.getValue();
    placement.replay = plan.isReplayed(call);
    effective.push_back(PlacementAttr::get(problem.getContext(), placement));
  }
  outcome.winner.estimate =
      Estimator(measurements, plan.layout).estimate(effective);
  if (failed(allocate(problem, outcome.winner)))
    return failure();

  Space needed = outcome.winner.getPeak();
  Space limits = problem.request.getLimits();
  Shortfall &shortfall = outcome.shortfall;
  if (needed.device > limits.device)
    shortfall.device = needed.device;
  if (needed.host > limits.host)
    shortfall.host = needed.host;
  shortfall.needsBoth = shortfall.device && shortfall.host;
  listCollectives(measurements, outcome);
  return outcome;
}
