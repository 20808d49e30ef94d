//===- Placer.cpp - The best placements under one layout ------------------===//

#include "passes/plan/search/Placer.h"

#include "passes/plan/problem/Trainer.h"

using namespace mlir;
using namespace oslo;

using Solution = StageKnapsack::Solution;

static std::vector<double> listFastestSeconds(Estimator &estimator) {
  std::vector<double> seconds(estimator.problem.calls.size());
  for (const CallGroup &group : estimator.model.footprint.getAllCalls()) {
    double each = estimator.costs.getFastest(group.kind).seconds;
    for (size_t call : group.calls)
      seconds[call] = each;
  }
  return seconds;
}

Placer::Placer(Measurements &measurements, const Layout &layout,
               ArrayRef<size_t> pinnedCuts)
    : pins(measurements.pins), estimator(measurements, layout),
      shape(layout.getShape()), calls(measurements.problem.calls.size()),
      cutter(shape, estimator.model.footprint, listFastestSeconds(estimator),
             measurements.problem.cutPlaces, pinnedCuts) {}

//===----------------------------------------------------------------------===//
// Bounds
//===----------------------------------------------------------------------===//

int64_t Placer::getLeastBytes(Memory memory, int64_t otherLimit) {
  Holding one{{1}, {0}};
  SmallVector<StageKnapsack::Item> items;
  for (const CallGroup &group : estimator.model.footprint.getAllCalls())
    items.push_back(
        {estimator.costs.getFront(group.kind), 0, std::ssize(group.calls)});
  return StageKnapsack(items, one, estimator.getFixedBytes({}))
      .getLeast(memory, otherLimit, shape.stages);
}

double Placer::getLeastDelay(const Plan &fastest, Space limits) {
  Cuts cuts = findCuts(shape, fastest.placements);
  Space room;
  double slowest = 0;
  for (int64_t stage = 0; stage < shape.stages; ++stage) {
    Chunks chunks = getChunks(shape, cuts, stage);
    int64_t besides =
        makeKnapsack(chunks, estimator.getPeaks(stage)).addTo(relaxation);
    room = {std::min(room.device + limits.device - besides, kNoLimit),
            std::min(room.host + limits.host, kNoLimit)};
    slowest = std::max(slowest, cutter.getSeconds(chunks));
  }
  double mean = relaxation.solve(room) / double(shape.stages);
  // Other cuts may fit where these do not.
  return std::isfinite(mean) ? std::max(mean - slowest, 0.0) : 0;
}

//===----------------------------------------------------------------------===//
// Stages
//===----------------------------------------------------------------------===//

StageKnapsack Placer::makeKnapsack(ArrayRef<Span> chunks,
                                   ArrayRef<Holding> peaks, bool onlyFastest) {
  SmallVector<StageKnapsack::Item> items;
  for (const CallGroup &group : estimator.model.footprint.groupCalls(chunks))
    items.push_back({onlyFastest
                         ? ArrayRef(estimator.costs.getFastest(group.kind))
                         : estimator.costs.getFront(group.kind),
                     group.chunk, std::ssize(group.calls)});
  return {std::move(items), peaks, estimator.getFixedBytes(chunks)};
}

/// The first calls of a group take its slowest costs, which are its leanest:
/// what they keep waits the longest.
static void distribute(Solution solution, ArrayRef<CallGroup> groups,
                       int64_t stage, MutableArrayRef<Placement> placements) {
  std::ranges::stable_sort(solution.lots, std::greater(),
                           [](const auto &lot) { return lot.cost->seconds; });
  SmallVector<size_t> placed(groups.size());
  for (auto [item, cost, count] : solution.lots) {
    for (size_t call :
         ArrayRef(groups[item].calls).slice(placed[item], count)) {
      placements[call] = cost->placement;
      placements[call].stage = stage;
      placements[call].chunk = groups[item].chunk;
    }
    placed[item] += count;
  }
}

std::optional<Candidate> Placer::place(const Cuts &cuts, Solver solve,
                                       bool onlyFastest) {
  if (cuts.empty())
    return std::nullopt;
  std::vector<Placement> placements(calls);
  for (int64_t stage = 0; stage < shape.stages; ++stage) {
    Chunks chunks = getChunks(shape, cuts, stage);
    std::optional<Solution> solution = solve(
        stage, makeKnapsack(chunks, estimator.getPeaks(stage), onlyFastest));
    if (!solution)
      return std::nullopt;
    distribute(*solution, estimator.model.footprint.groupCalls(chunks), stage,
               placements);
  }
  // A replayed call keeps its operand in place of the next call's, and there.
  for (size_t call = calls - 1; call > 0; --call)
    if (placements[call - 1].replay)
      placements[call - 1].swap = placements[call].swap;
  return estimate(placements);
}

std::optional<Candidate>
Placer::placeForTrainer(const Cuts &cuts,
                        function_ref<bool(const Candidate &)> suffices) {
  if (cuts.empty())
    return std::nullopt;
  const Trainer &trainer = *estimator.problem.request.trainer;
  std::optional<Candidate> found;
  auto fallsShort = [&](Recomputation way) {
    std::optional<Candidate> tried =
        estimate(trainer.place(estimator.layout, cuts, way, *pins.offload));
    if (!tried || !suffices(*tried))
      return true;
    found = std::move(tried);
    return false;
  };
  SmallVector<Recomputation> ways =
      trainer.listRecomputations(pins, trainer.countMostLayers(cuts));
  // Those that recompute no whole layer are not in the order of their memory.
  Recomputation *counted =
      llvm::find_if(ways, [](Recomputation way) { return way.layers > 0; });
  if (std::all_of(ways.begin(), counted, fallsShort))
    (void)std::partition_point(counted, ways.end(), fallsShort);
  return found;
}

std::optional<Candidate> Placer::estimate(ArrayRef<Placement> placements) {
  Candidate candidate;
  candidate.plan.layout = estimator.layout;
  for (const Placement &placement : placements)
    candidate.plan.placements.push_back(
        PlacementAttr::get(estimator.problem.getContext(), placement));
  candidate.estimate = estimator.estimate(candidate.plan.placements);
  if (!std::isfinite(candidate.getSeconds()))
    return std::nullopt;
  return candidate;
}

//===----------------------------------------------------------------------===//
// Cuts
//===----------------------------------------------------------------------===//

/// Remembers the results of `cost`, which cutting asks for again and again.
template <typename Cost> static auto memoize(Cost cost) {
  return [cost, known = std::map<SmallVector<size_t, 9>, double>()](
             int64_t stage, ArrayRef<Span> chunks) mutable {
    SmallVector<size_t, 9> key{size_t(stage)};
    for (Span span : chunks)
      key.append({span.begin, span.end});
    auto [entry, isNew] = known.try_emplace(key);
    if (isNew)
      entry->second = cost(stage, chunks);
    return entry->second;
  };
}

/// A stage that does not fit costs more than any that does, and less the nearer
/// it comes.
constexpr double kUnfit = 1e4;

double Placer::getUnfitSeconds(const StageKnapsack &knapsack,
                               Space limits) const {
  double excess = double(knapsack.getLeast(Memory::Device, limits.host)) /
                  double(limits.device + 1);
  return kUnfit * cutter.getTotalSeconds() * std::clamp(excess, 1.0, kUnfit);
}

Cuts Placer::cutWithin(const Plan &fastest, Space limits, double toBeat) {
  auto cost = memoize([&](int64_t stage, ArrayRef<Span> chunks) {
    StageKnapsack knapsack = makeKnapsack(chunks, estimator.getPeaks(stage));
    double seconds =
        relaxation.solve(limits - Space{knapsack.addTo(relaxation)});
    return std::isfinite(seconds) ? seconds : getUnfitSeconds(knapsack, limits);
  });
  // The chunks of a stage share its memory, so they cannot be filled one by
  // one.
  Cuts cuts = shape.chunks > 1
                  ? findCuts(shape, fastest.placements)
                  : cutter.balance(
                        [&](int64_t stage, Span span, double limit) {
                          return cutter.getSeconds(span) < limit
                                     ? cost(stage, span)
                                     : limit;
                        },
                        cutter.getTotalSeconds() / double(shape.stages),
                        std::min(toBeat, kUnfit * cutter.getTotalSeconds()));
  if (!cuts.empty())
    cutter.refine(cuts, cost, cutter.getWeightOfOthers());
  return cuts;
}

//===----------------------------------------------------------------------===//
// Plans
//===----------------------------------------------------------------------===//

static void keepFaster(std::optional<Candidate> &best,
                       std::optional<Candidate> other) {
  if (other && (!best || other->getSeconds() < best->getSeconds()))
    best = std::move(other);
}

std::optional<Candidate> Placer::placeFastest(const Cuts &cuts) {
  if (estimator.problem.request.trainer)
    return placeForTrainer(cuts, [](const Candidate &) { return true; });
  return place(
      cuts,
      [](int64_t, const StageKnapsack &knapsack) {
        return knapsack.solve({kNoLimit, kNoLimit});
      },
      /*onlyFastest=*/true);
}

std::optional<Candidate> Placer::placeWithin(const Cuts &cuts, Space limits) {
  if (estimator.problem.request.trainer)
    return placeForTrainer(cuts, [&](const Candidate &tried) {
      return tried.getPeak().isWithin(limits);
    });
  return place(cuts, [&](int64_t, const StageKnapsack &knapsack) {
    return knapsack.solve(limits);
  });
}

std::optional<Candidate> Placer::placeFastest() {
  std::optional<Candidate> best;
  for (const Cuts &cuts : cutter.listCuts())
    keepFaster(best, placeFastest(cuts));
  return best;
}

std::optional<Candidate> Placer::placeWithin(const Plan &fastest, Space limits,
                                             double toBeat) {
  Cuts byTime = findCuts(shape, fastest.placements);
  if (estimator.problem.request.trainer) {
    // These cuts suppose that each stage recomputes as much as it alone needs.
    std::optional<Candidate> best =
        placeWithin(cutWithin(fastest, limits, toBeat), limits);
    keepFaster(best, placeWithin(byTime, limits));
    return best;
  }
  std::optional<Candidate> best = cutAndPlace(fastest, limits, toBeat);
  if (shape.chunks > 1 && best &&
      findCuts(shape, best->plan.placements) != byTime)
    keepFaster(best, placeWithin(byTime, limits));
  return best;
}

std::optional<Candidate> Placer::cutAndPlace(const Plan &fastest, Space limits,
                                             double toBeat) {
  constexpr double kCloseEnough = 1.02, kHopeless = 1.04;
  constexpr int64_t kExactSolutions = 32;
  Cuts cuts = cutWithin(fastest, limits, toBeat);
  if (cuts.empty())
    return std::nullopt;
  bool isClose = true;
  std::optional<Candidate> placed =
      place(cuts, [&](int64_t, const StageKnapsack &knapsack) {
        double bound =
            relaxation.solve(limits - Space{knapsack.addTo(relaxation)});
        std::optional<Solution> solution =
            std::isfinite(bound) ? knapsack.solve(limits) : std::nullopt;
        isClose &= !std::isfinite(bound) ||
                   (solution && solution->seconds < kCloseEnough * bound);
        return solution;
      });
  if (isClose || shape.stages == 1 ||
      (placed && placed->getSeconds() > kHopeless * toBeat))
    return placed;

  // The relaxation has misled, as it does where transients take much room.
  // Exact solutions are dear, so only a few moves are tried.
  int64_t solutionsLeft = shape.stages + kExactSolutions;
  auto cost = memoize([&](int64_t stage, ArrayRef<Span> chunks) -> double {
    if (solutionsLeft-- <= 0)
      return INFINITY;
    StageKnapsack knapsack = makeKnapsack(chunks, estimator.getPeaks(stage));
    std::optional<Solution> solution = knapsack.solve(limits);
    return solution ? solution->seconds : getUnfitSeconds(knapsack, limits);
  });
  cutter.refine(cuts, cost, cutter.getWeightOfOthers());
  keepFaster(placed, placeWithin(cuts, limits));
  return placed;
}

std::optional<Candidate> Placer::placeAgain(const Plan &plan,
                                            ArrayRef<Space> limits) {
  if (estimator.problem.request.trainer)
    return placeForTrainer(findCuts(shape, plan.placements),
                           [&](const Candidate &tried) {
                             return llvm::equal(tried.estimate.stages, limits,
                                                std::mem_fn(&Space::isWithin));
                           });
  return place(findCuts(shape, plan.placements),
               [&](int64_t stage, const StageKnapsack &knapsack) {
                 return knapsack.solve(limits[stage]);
               });
}

/// The bound is all but reached, so the limit starts there and grows slowly.
static std::optional<Solution> solveLeanest(const StageKnapsack &knapsack,
                                            Memory memory, int64_t otherLimit) {
  Space limits;
  limits[getOther(memory)] = otherLimit;
  limits[memory] = knapsack.getLeast(memory, otherLimit);
  for (int64_t more = limits[memory] / 1024 + 1; limits[memory] < kNoLimit;
       limits[memory] += more, more += more / 2 + 1)
    if (auto solution = knapsack.solve(limits))
      return solution;
  return std::nullopt;
}

std::optional<Candidate> Placer::placeLeanest(Memory memory, int64_t otherLimit,
                                              int64_t toBeat) {
  auto cost = memoize([&](int64_t stage, ArrayRef<Span> chunks) {
    return double(makeKnapsack(chunks, estimator.getPeaks(stage))
                      .getLeast(memory, otherLimit));
  });
  Cuts cuts;
  if (shape.chunks == 1) {
    cuts = cutter.balance(
        [&](int64_t stage, Span span, double) { return cost(stage, span); },
        double(getLeastBytes(memory, otherLimit)), double(toBeat));
  } else if (cuts = cutter.cutEvenly(); !cuts.empty()) {
    cutter.refine(cuts, cost, /*weightOfOthers=*/0);
    for (int64_t stage = 0; stage < shape.stages; ++stage)
      if (cost(stage, getChunks(shape, cuts, stage)) >= double(toBeat))
        return std::nullopt;
  }
  std::optional<Candidate> leanest;
  if (estimator.problem.request.trainer)
    placeForTrainer(cuts, [&](const Candidate &tried) {
      Space peak = tried.getPeak();
      if (peak[getOther(memory)] <= otherLimit &&
          (!leanest || peak[memory] < leanest->getPeak()[memory]))
        leanest = tried;
      return false;
    });
  else
    leanest = place(cuts, [&](int64_t, const StageKnapsack &knapsack) {
      return solveLeanest(knapsack, memory, otherLimit);
    });
  return leanest && leanest->getPeak()[memory] < toBeat ? leanest
                                                        : std::nullopt;
}
