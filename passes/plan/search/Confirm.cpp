//===- Confirm.cpp - From estimated memory to exact -----------------------===//

#include "passes/plan/search/Confirm.h"

using namespace mlir;
using namespace oslo;

LogicalResult oslo::allocate(const Problem &problem, Candidate &candidate) {
  if (!candidate.memory.empty())
    return success();
  FailureOr<Allocation> allocation = allocatePlan(problem, candidate.plan);
  if (failed(allocation))
    return failure();
  candidate.memory = std::move(allocation->memory);
  candidate.simulation = std::move(allocation->simulation);
  candidate.compiled = std::move(allocation->compiled);
  if (!problem.request.trainer)
    return success();
  // Headroom is counted from the estimate, so a smaller arena frees none.
  for (auto [exact, estimated, headroom] :
       llvm::zip_equal(candidate.memory, candidate.estimate.stages,
                       candidate.estimate.headroom)) {
    exact.reserve.headroom =
        std::max(headroom.getDeviceBytes(), estimated.device - exact.getPeak());
    exact.host += headroom.state.host;
  }
  return success();
}

/// The limits on its estimates under which `tried` would just have fitted. Each
/// of the `misses` before it adds a margin, and after a miss no stage gets
/// more.
static void correct(MutableArrayRef<Space> limits, const Candidate &tried,
                    Space budget, int64_t misses) {
  bool fits = tried.getPeak().isWithin(budget);
  for (auto [limit, estimated, exact] :
       llvm::zip_equal(limits, tried.estimate.stages, tried.memory)) {
    for (Memory memory : {Memory::Device, Memory::Host}) {
      int64_t slack = budget[memory] - exact.getSpace()[memory];
      if (fits || slack < 0)
        limit[memory] = estimated[memory] + slack * (fits ? 1 : 1 + misses);
    }
  }
}

LogicalResult oslo::confirm(const Problem &problem, Placer &placer,
                            Candidate &candidate) {
  constexpr int kTries = 5;
  // Less than this is not worth another allocation.
  constexpr double kLeastGain = 2e-3;
  const Request &request = problem.request;
  std::vector<Space> limits(candidate.estimate.stages.size(),
                            request.getLimits());
  std::optional<Candidate> next = candidate;
  std::optional<Candidate> best;
  auto isWorthTrying = [&](const Candidate &other) {
    return !best || other.estimate.time.getTotal() <
                        (1 - kLeastGain) * best->estimate.time.getTotal();
  };
  for (int tries = 0, misses = 0;
       tries < kTries && next && isWorthTrying(*next); ++tries) {
    if (failed(allocate(problem, *next)))
      return failure();
    candidate = *next;
    correct(limits, candidate, request.getLimits(), misses);
    if (!candidate.fits(request))
      ++misses;
    else if (!best || candidate.getSeconds() < best->getSeconds())
      best = candidate;
    else
      break;
    next = placer.placeFastest();
    if (!next || isWorthTrying(*next))
      next = placer.placeAgain(candidate.plan, limits);
  }
  if (best)
    candidate = std::move(*best);
  return success();
}
