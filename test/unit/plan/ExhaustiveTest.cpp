//===- ExhaustiveTest.cpp - The search against trying everything ----------===//

#include "passes/plan/search/Bounds.h"
#include "passes/plan/search/Placer.h"
#include "passes/plan/search/Search.h"
#include "test/unit/plan/Steps.h"

#include <gtest/gtest.h>

#include <random>

using namespace mlir;
using namespace oslo;

namespace {
/// Every plan of a problem, by nested loops. It shares only the costs and the
/// shardings with the search.
class Enumeration {
public:
  /// Plans that are estimated to take `limit` or longer are of no interest.
  Enumeration(const Problem &problem, double limit)
      : problem(problem), measurements(problem), splits(problem), limit(limit) {
    addSizes(listAxes(axisBit(Axis::Pipeline) | kStageAxes), {},
             problem.request.cluster.devices);
  }

  /// Those that are estimated to fit, the fastest of each layout and cuts.
  std::multimap<double, Plan> plans;

private:
  void addSizes(ArrayRef<Axis> axes, AxisSizes sizes, int64_t ranks);
  void addMesh(MeshAttr mesh);
  void addSchedules(Layout layout);
  void addCuts(Estimator &estimator, Cuts cuts);
  void addOptions(Estimator &estimator, const Cuts &cuts);

  const Problem &problem;
  Measurements measurements;
  SplitSearch splits;
  double limit;
};

struct Case {
  std::string model;
  int64_t devices;
  std::string pins;
  /// Of the range from the least budget that fits to the ample plan's peak.
  double budget;
};

class ExhaustiveTest : public testing::TestWithParam<Case> {
protected:
  void SetUp() override;
  Request drawRequest() const;

  MLIRContext context;
  OwningOpRef<ModuleOp> step;
};
} // namespace

void Enumeration::addSizes(ArrayRef<Axis> axes, AxisSizes sizes,
                           int64_t ranks) {
  if (!axes.empty()) {
    for (int64_t &size = sizes[axes.front()]; size <= ranks; ++size)
      if (ranks % size == 0)
        addSizes(axes.drop_front(), sizes, ranks / size);
    return;
  }
  const Pins &pins = problem.request.pins;
  int64_t share = llvm::divideCeilSigned(
      problem.batch, sizes[Axis::Data] * sizes[Axis::Expert]);
  if (ranks > 1 || !obeys(pins.pp, sizes[Axis::Pipeline]))
    return;
  for (int64_t size = 1; size <= share; ++size) {
    sizes[Axis::Microbatch] = llvm::divideCeilSigned(share, size);
    if (obeys(pins.microbatch, size))
      addMesh(MeshAttr::get(problem.getContext(), sizes, size));
  }
}

void Enumeration::addMesh(MeshAttr mesh) {
  // No case has the eight ranks that a third dimension takes.
  if (mesh.getTd() > 1 || (mesh.getTr() > 1 && mesh.getTr() != mesh.getTp()))
    return;
  Layout layout;
  layout.mesh = mesh;
  layout.tensorMode = mesh.getTr() > 1 ? TensorMode::TwoD : TensorMode::OneD;
  for (bool sp : {false, true}) {
    for (ContextMode mode : {ContextMode::Ring, ContextMode::Heads}) {
      layout.sequenceParallel = sp;
      layout.contextMode = mode;
      layout.splits = {};
      if ((sp && (mesh.getTp() == 1 || !problem.classes.getSequence())) ||
          (mode == ContextMode::Heads && mesh.getCp() * mesh.getTr() == 1) ||
          llvm::errorToBool(
              Sharding::create(problem.getModel(), problem.classes, layout)
                  .takeError()))
        continue;
      for (const TensorSplits &choice : splits.getFront(layout)) {
        layout.splits = choice;
        if (!llvm::errorToBool(measurements.getModel(layout).takeError()))
          addSchedules(layout);
      }
    }
  }
}

void Enumeration::addSchedules(Layout layout) {
  using enum Schedule;
  int64_t stages = layout.mesh.getPp();
  for (Schedule schedule : {OneFOneB, GPipe, ZeroBubble, V, Interleaved}) {
    for (int64_t chunks = 1; stages * chunks <= std::ssize(problem.calls);
         ++chunks) {
      if (!obeys(getFixedChunks(schedule), chunks) ||
          (stages == 1 && schedule != OneFOneB))
        continue;
      layout.schedule = schedule;
      layout.chunks = chunks;
      for (layout.zero = layout.mesh.getActive(kReplicaAxes) ? 3 : 0;
           layout.zero >= 0; --layout.zero) {
        Estimator estimator(measurements, layout);
        addCuts(estimator, {0});
      }
    }
  }
}

void Enumeration::addCuts(Estimator &estimator, Cuts cuts) {
  size_t calls = problem.calls.size();
  cuts.push_back(calls);
  if (std::ssize(cuts) > estimator.shape.getNumParts())
    return addOptions(estimator, cuts);
  for (cuts.back() = cuts.end()[-2] + 1; cuts.back() < calls; ++cuts.back())
    addCuts(estimator, cuts);
}

// Calls that are still open run at their fastest, so a plan that is too slow
// already stays so.
void Enumeration::addOptions(Estimator &estimator, const Cuts &cuts) {
  size_t calls = problem.calls.size();
  std::vector<CallKind> kinds(calls);
  Plan plan{estimator.layout, std::vector<PlacementAttr>(calls)};
  auto choose = [&](size_t call, const CallCost &cost) {
    int64_t part = llvm::upper_bound(cuts, call) - cuts.begin() - 1;
    Placement placement = cost.placement;
    placement.stage = estimator.shape.getStage(part);
    placement.chunk = estimator.shape.getChunk(part);
    plan.placements[call] = PlacementAttr::get(problem.getContext(), placement);
  };
  for (int64_t stage = 0; stage < estimator.shape.stages; ++stage) {
    for (const CallGroup &group : estimator.model.footprint.groupCalls(
             getChunks(estimator.shape, cuts, stage))) {
      for (size_t call : group.calls) {
        kinds[call] = group.kind;
        choose(call, estimator.costs.getFastest(group.kind));
      }
    }
  }

  std::pair<double, std::optional<Plan>> best(limit, std::nullopt);
  std::function<void(size_t)> visit = [&](size_t call) {
    Estimate estimate = estimator.estimate(plan.placements);
    if (estimate.time.getTotal() >= best.first)
      return;
    if (getMost(estimate.stages).isWithin(problem.request.getLimits())) {
      best = {estimate.time.getTotal(), plan};
    } else if (call < calls) {
      for (const CallCost &cost : estimator.costs.getFront(kinds[call])) {
        choose(call, cost);
        visit(call + 1);
      }
      choose(call, estimator.costs.getFastest(kinds[call]));
    }
  };
  visit(0);
  if (best.second)
    plans.emplace(best.first, std::move(*best.second));
}

void ExhaustiveTest::SetUp() {
  step = buildExampleStep(GetParam().model, context);
  ASSERT_TRUE(step);
}

/// A GPU so small that these models fill it, with links of a drawn speed.
/// `OSLO_SEED` draws others.
Request ExhaustiveTest::drawRequest() const {
  const Case &given = GetParam();
  const char *seed = std::getenv("OSLO_SEED");
  std::string text = given.model + given.pins + (seed ? seed : "") +
                     std::to_string(double(given.devices) + given.budget);
  std::seed_seq sequence(text.begin(), text.end());
  std::mt19937 random(sequence);
  auto draw = [&](double least, double most) {
    return least * std::pow(most / least, double(random()) / 0x1p32);
  };

  Request request;
  Cluster &cluster = request.cluster;
  cluster =
      llvm::cantFail(parseCluster("h100:" + std::to_string(given.devices)));
  cluster.multiprocessors = 1;
  cluster.productFlopsF32 = cluster.scalarFlops = 1e10;
  cluster.memoryBandwidth = 1e10;
  cluster.launchLatency = draw(1e-7, 1e-5);
  for (Link *link : {&cluster.intraNode, &cluster.hostLink}) {
    link->bandwidth = draw(3e7, 3e9);
    link->latency = draw(1e-6, 1e-4);
  }
  request.budget = int64_t{1} << 40;
  request.pins = llvm::cantFail(parsePins(given.pins));
  return request;
}

TEST_P(ExhaustiveTest, NoPlanIsOnePercentFaster) {
  auto search = [&](const Request &request) {
    return searchPlans(Problem(*step, request)).value();
  };
  Request request = drawRequest();
  if (GetParam().budget < 1) {
    int64_t ample = search(request).winner.getPeak().device;
    request.budget = 1;
    int64_t least = search(request).shortfall.device.value();
    request.budget = least + int64_t(GetParam().budget * double(ample - least));
  }
  Candidate winner = search(request).winner;
  ASSERT_TRUE(winner.fits(request));

  Problem problem(*step, request);
  Enumeration all(problem, 1.02 * winner.estimate.time.getTotal());
  if (getMost(winner.estimate.stages).isWithin(request.getLimits()))
    ASSERT_FALSE(all.plans.empty()) << winner.plan.layout.getPins();
  constexpr size_t kSimulated = 6;
  for (const Plan &plan : llvm::make_second_range(llvm::make_range(
           all.plans.begin(),
           std::next(all.plans.begin(),
                     std::min(all.plans.size(), kSimulated))))) {
    Candidate rival = assessPlan(problem, plan).value().winner;
    if (rival.fits(request))
      EXPECT_GE(1.01 * rival.getSeconds(), winner.getSeconds())
          << plan.layout.getPins() << " beats " << winner.plan.layout.getPins();
  }
}

TEST_P(ExhaustiveTest, NoBoundIsAboveItsLayout) {
  Problem problem(*step, drawRequest());
  SearchSpace space = llvm::cantFail(SearchSpace::create(problem));
  Measurements measurements(problem);
  Probes probes(measurements, space);
  for (const Family &family : space.families) {
    while (probes.sharpen(family))
      ;
    for (const Layout &mesh : space.listMeshes(family)) {
      probes.sharpen(family, mesh.mesh.getMicrobatch());
      MeshBound bound(problem, probes, mesh, probes.getLeastWork(family, mesh));
      for (const Layout &split : space.listSplits(mesh)) {
        probes.add(family, split);
        for (const Layout &layout : space.listSchedules(split)) {
          Placer placer(measurements, layout, {});
          bound.sharpen(layout);
          double least =
              std::max(getLeastSeconds(probes, family),
                       std::max(bound.getLeastSeconds(layout),
                                bound.getLeastSeconds(
                                    layout, placer.getTotalSeconds())));
          EXPECT_LE(least, 1.005 * placer.placeFastest().value().getSeconds())
              << layout.getPins();
        }
      }
    }
  }
}

INSTANTIATE_TEST_SUITE_P(
    Small, ExhaustiveTest,
    testing::Values(Case{"transformer", 2, "", 1},
                    Case{"transformer", 4, "", 1},
                    Case{"transformer", 3, "pp=3", 1},
                    Case{"transformer", 2, "pp=2,microbatch=4", 1},
                    Case{"transformer", 2, "swap=none", 0.3},
                    Case{"transformer", 1, "microbatch=8,swap=none", 0.5},
                    Case{"skip", 3, "", 1}, Case{"skip", 4, "swap=none", 0.5},
                    Case{"mlp", 6, "", 1}, Case{"mlp", 2, "", 0.2},
                    Case{"experts", 4, "", 1},
                    Case{"experts", 2, "microbatch=4", 0.4}));
