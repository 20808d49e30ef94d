//===- Candidate.h - A plan and its figures ---------------------*- C++ -*-===//

#ifndef OSLO_PASSES_PLAN_SIMULATE_CANDIDATE_H
#define OSLO_PASSES_PLAN_SIMULATE_CANDIDATE_H

#include "passes/plan/cost/Estimate.h"
#include "passes/plan/simulate/Allocation.h"

namespace oslo {

struct Candidate {
  Plan plan;
  Estimate estimate;
  /// These are only there once the plan has been allocated.
  std::vector<StageMemory> memory;
  std::optional<Simulation> simulation = std::nullopt;
  CompiledPlan compiled = {};

  /// Both are estimated until simulated. The causes are the busiest stage's.
  double getSeconds() const {
    return simulation ? simulation->seconds : estimate.time.getTotal();
  }
  StepTime getTime() const {
    return simulation ? getStageTime(simulation->getBusiest()) : estimate.time;
  }
  /// Once simulated.
  StepTime getStageTime(size_t stage) const {
    StepTime time = simulation->stages[stage].time;
    time.recompute = time.compute * estimate.recomputedShares[stage];
    time.compute -= time.recompute;
    return time;
  }
  /// Of the fullest device and the fullest host; estimated until allocated.
  Space getPeak() const {
    if (memory.empty())
      return getMost(estimate.stages);
    return getMost(
        llvm::map_to_vector(memory, std::mem_fn(&StageMemory::getSpace)));
  }
  /// Once allocated: the first stage with the highest peak.
  size_t getFullestStage() const {
    return std::ranges::max_element(memory, {}, &StageMemory::getPeak) -
           memory.begin();
  }
  bool fits(const Request &request) const {
    return getPeak().isWithin(request.getLimits());
  }
};

} // namespace oslo

#endif // OSLO_PASSES_PLAN_SIMULATE_CANDIDATE_H
