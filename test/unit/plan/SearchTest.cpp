//===- SearchTest.cpp - What the planner promises -------------------------===//

#include "passes/plan/search/Search.h"
#include "passes/plan/problem/Layers.h"
#include "passes/plan/search/Candidates.h"
#include "test/unit/plan/Steps.h"

#include <gmock/gmock.h>

using namespace mlir;
using namespace oslo;
using testing::ElementsAre;

namespace {
class SearchTest : public testing::Test {
protected:
  void SetUp() override {
    step = buildExampleStep("transformer", context);
    ASSERT_TRUE(step);
  }

  /// GPUs with no reserve and no latency, so that this small model behaves like
  /// a large one.
  static Request makeRequest(int64_t devices, StringRef pins,
                             Space limits = kAmple) {
    Request request;
    request.cluster =
        llvm::cantFail(parseCluster("h100:" + std::to_string(devices)));
    Cluster &cluster = request.cluster;
    cluster.contextBytes = cluster.communicatorBytes = 0;
    cluster.launchLatency = cluster.intraNode.latency =
        cluster.hostLink.latency = 0;
    request.budget = limits.device;
    request.hostBudget = limits.host;
    request.pins = llvm::cantFail(parsePins(pins));
    return request;
  }

  Outcome plan(int64_t devices, StringRef pins, Space limits = kAmple) {
    Problem problem(*step, makeRequest(devices, pins, limits));
    return searchPlans(problem).value_or(Outcome());
  }
  Candidate search(int64_t devices, StringRef pins, Space limits = kAmple) {
    return plan(devices, pins, limits).winner;
  }

  static constexpr Space kAmple{int64_t{1} << 30, int64_t{1} << 30};
  MLIRContext context;
  OwningOpRef<ModuleOp> step;
};
} // namespace

static std::vector<Layout> listLayouts(const SearchSpace &space,
                                       const Family &family) {
  std::vector<Layout> layouts;
  for (const Layout &mesh : space.listMeshes(family))
    llvm::append_range(layouts, space.listSchedules(mesh));
  return layouts;
}

TEST(Layers, AreThePeriodsOfRepeats) {
  EXPECT_THAT(findLayerLinks({0, 1, 2, 1, 2, 1, 3}),
              ElementsAre(false, true, false, true, false, false, false));
  EXPECT_THAT(findLayerLinks({0, 0, 1, 0, 0, 1, 2, 2}),
              ElementsAre(true, true, false, true, true, false, false, false));
  EXPECT_THAT(findLayerLinks({0, 1, 2}), ElementsAre(false, false, false));
}

TEST_F(SearchTest, NoPinnedLayoutIsFaster) {
  int64_t ample = search(2, "").getPeak().device;
  for (Space limits : {kAmple, Space{ample / 2, kAmple.host}}) {
    Candidate best = search(2, "", limits);
    ASSERT_TRUE(best.getPeak().isWithin(limits));
    Problem problem(*step, makeRequest(2, ""));
    SearchSpace space = llvm::cantFail(SearchSpace::create(problem));
    for (const Family &family : space.families) {
      for (const Layout &layout : listLayouts(space, family)) {
        Candidate rival = search(2, layout.getPins(), limits);
        EXPECT_EQ(rival.plan.layout.getPins(), layout.getPins());
        EXPECT_TRUE(!rival.getPeak().isWithin(limits) ||
                    rival.getSeconds() >= 0.995 * best.getSeconds())
            << layout.getPins();
      }
    }
  }
}

TEST_F(SearchTest, MeetsEveryBudgetDownToTheLeast) {
  for (auto [devices, pins] : {std::pair(1, "microbatch=8"),
                               {1, "microbatch=8,swap=none"},
                               {2, "dp=2,microbatch=2"},
                               {2, "pp=2,microbatch=2,schedule=v"},
                               {2, "pp=2,microbatch=2,schedule=gpipe"}}) {
    Candidate ample = search(devices, pins);
    int64_t least =
        plan(devices, pins, {1, kAmple.host}).shortfall.device.value_or(0);
    int64_t range = ample.getPeak().device - least;
    ASSERT_GT(range, 0);
    for (int64_t sixths = 0; sixths <= 6; ++sixths) {
      Space limits{least + range * sixths / 6, kAmple.host};
      Candidate found = search(devices, pins, limits);
      EXPECT_LE(found.getPeak().device, limits.device) << pins;
      EXPECT_GE(found.getSeconds(), 0.995 * ample.getSeconds()) << pins;
    }
  }
}

TEST_F(SearchTest, SpendsNothingOnMemoryThatIsThere) {
  Candidate ample = search(1, "microbatch=8");
  for (PlacementAttr placement :
       search(1, "microbatch=8", ample.getPeak()).plan.placements)
    EXPECT_EQ(placement, PlacementAttr::get(&context, Placement()));
}

TEST_F(SearchTest, TradesHostMemoryForRecomputation) {
  constexpr StringLiteral kPins = "microbatch=8";
  int64_t withHost = plan(1, kPins, {1, kAmple.host}).shortfall.device.value();
  int64_t without = plan(1, kPins, {1, 0}).shortfall.device.value();
  ASSERT_LT(withHost, without);
  EXPECT_TRUE(search(1, kPins, {without, 0}).getPeak().isWithin({without, 0}));

  int64_t between = (withHost + without) / 2;
  Shortfall shortfall = plan(1, kPins, {between, 0}).shortfall;
  EXPECT_EQ(shortfall.device, without);
  EXPECT_FALSE(shortfall.needsBoth);
  for (int64_t times : {1, 2}) {
    Space limits{between, times * shortfall.host.value()};
    EXPECT_TRUE(search(1, kPins, limits).getPeak().isWithin(limits));
  }
}

TEST_F(SearchTest, EstimatesTheCommunicatorsThatItAllocates) {
  constexpr int64_t kCommunicator = int64_t{1} << 40;
  for (StringRef pins :
       {"dp=4,tp=2,sp=1,zero=3", "dp=2,cp=2,tp=2,sp=0,cp_mode=ring",
        "dp=2,cp=2,tp=2,sp=1,cp_mode=heads,zero=1", "dp=2,tp=4,tp_mode=2d",
        "tp=8,tp_mode=2.5d,zero=1", "tp=8,tp_mode=3d", "dp=2,cp=2,pp=2"}) {
    Request request = makeRequest(8, pins, {64 * kCommunicator, kAmple.host});
    request.cluster.communicatorBytes = kCommunicator;
    Candidate found = searchPlans(Problem(*step, request)).value().winner;
    for (auto [estimated, exact] :
         llvm::zip_equal(found.estimate.stages, found.memory))
      EXPECT_EQ(estimated.device / kCommunicator,
                exact.reserve.getBytes() / kCommunicator)
          << pins.str();
  }
}

TEST_F(SearchTest, StageCutsEqualBruteForce) {
  constexpr StringLiteral kPins = "pp=3,microbatch=1,schedule=1f1b";
  Candidate best = search(3, kPins);
  Problem problem(*step, makeRequest(3, kPins));
  int64_t calls = std::ssize(problem.calls);
  for (int64_t second = 1; second < calls; ++second) {
    for (int64_t third = second + 1; third < calls; ++third) {
      Plan plan{best.plan.layout, {}};
      for (int64_t call = 0; call < calls; ++call)
        plan.placements.push_back(PlacementAttr::get(
            &context, {.stage = (call >= second) + (call >= third)}));
      EXPECT_GE(
          assessPlan(problem, plan).value_or(Outcome()).winner.getSeconds(),
          0.995 * best.getSeconds())
          << "cuts before calls " << second << " and " << third;
    }
  }
}
