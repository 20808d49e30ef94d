//===- GridTest.cpp - What 2-D, 2.5-D and 3-D promise each rank -----------===//

#include "passes/memory/Remat.h"
#include "passes/partition/Partitioner.h"
#include "passes/plan/search/TensorSplits.h"
#include "test/unit/plan/Steps.h"

#include <gtest/gtest.h>

using namespace mlir;
using namespace oslo;

namespace {
struct GridCase {
  TensorMode mode;
  int64_t depth, side;
  bool splitsSequence;
};

/// Of one rank, over the distinct segments.
struct Load {
  double contractionFlops = 0, attentionFlops = 0;
  int64_t keptBytes = 0;
  llvm::StringMap<int64_t> weights;
  /// The elements of the MLP's largest tensor, and of the largest that it
  /// gathers or scatters.
  int64_t largest = 0, largestMoved = 0;
  bool keepsGathered = false, movesRowByRow = false;
};

class GridTest : public testing::TestWithParam<GridCase> {
protected:
  void SetUp() override;
  Load measure(GridCase grid) const;

  MLIRContext context;
  OwningOpRef<ModuleOp> step;
  std::optional<Problem> problem;
  Load alone, shared;
  int64_t ranks = 0;
};
} // namespace

static int64_t countElements(Value tensor) {
  return getTensorType(tensor).getNumElements();
}

static bool isGathered(Value value) {
  Operation *op = value.getDefiningOp();
  if (auto collective = dyn_cast_if_present<CollectiveOp>(op))
    return collective.getKind() == Collective::AllGather;
  return isa_and_nonnull<ReshapeOp, MapOp>(op) && op->getNumOperands() == 1 &&
         isGathered(op->getOperand(0));
}

static void addOp(CostedOp op, bool isInMlp, Load &load) {
  (isa<ContractOp>(op) ? load.contractionFlops : load.attentionFlops) +=
      op.getCost().productFlops;
  if (!isInMlp)
    return;
  Value result = op->getResult(0);
  load.largest = std::max(load.largest, countElements(result));
  auto collective = dyn_cast<CollectiveOp>(*op);
  if (!collective || collective.getKind() == Collective::AllReduce)
    return;
  load.largestMoved = std::max({load.largestMoved, countElements(result),
                                countElements(collective.getInput())});
  load.movesRowByRow |=
      ShapedType::getNumElements(
          getTensorType(result).getShape().take_front(collective.getDim())) > 1;
}

Load GridTest::measure(GridCase grid) const {
  ModelOp model = problem->getModel();
  auto mesh = MeshAttr::get(model.getContext(),
                            {{Axis::TensorDepth, grid.depth},
                             {Axis::TensorRow, grid.side},
                             {Axis::Tensor, grid.side}},
                            problem->batch);
  Layout layout{{.mesh = mesh,
                 .sequenceParallel = grid.splitsSequence,
                 .tensorMode = grid.mode}};
  layout.splits = SplitSearch(*problem).getFront(layout).front();
  Sharding sharding =
      llvm::cantFail(Sharding::create(model, problem->classes, layout));
  Load load;
  for (ParameterOp weight : model.getOps<ParameterOp>())
    load.weights[weight.getName()] = sharding.getLayout(weight)
                                         .getLocalType(weight.getType(), mesh)
                                         .getNumElements();
  for (CallOp call : problem->segments) {
    auto graph = llvm::cantFail(partitionGraph(call, sharding));
    for (CostedOp op : graph->getOps<CostedOp>())
      addOp(op, call.getCallee() == "mlp", load);
    RematProblem remat(*graph, call, {});
    load.keptBytes += remat.getBytesKeptUnder(Remat::None);
    OpSet recomputed = remat.chooseRecomputed({});
    for (Value value : llvm::make_first_range(remat.getActivations()))
      load.keepsGathered |=
          remat.isKept(value, recomputed) && isGathered(value);
  }
  return load;
}

void GridTest::SetUp() {
  step = buildExampleStep("transformer", context);
  ASSERT_TRUE(step);
  Request request;
  request.cluster = llvm::cantFail(parseCluster("h100:64"));
  problem.emplace(*step, request);
  alone = measure({TensorMode::OneD, 1, 1, false});
  shared = measure(GetParam());
  ranks = GetParam().depth * GetParam().side * GetParam().side;
}

TEST_P(GridTest, NoRankRepeatsAnothersProducts) {
  EXPECT_EQ(shared.contractionFlops * double(ranks), alone.contractionFlops);
  EXPECT_DOUBLE_EQ(shared.attentionFlops * double(ranks), alone.attentionFlops);
}

TEST_P(GridTest, WeightsAreCopiedOnlyAlongTheDepthOfTwoAndAHalfD) {
  int64_t copies =
      GetParam().mode == TensorMode::TwoAndAHalfD ? GetParam().depth : 1;
  for (StringRef name : {"tokens", "0.attention.query", "0.attention.out",
                         "0.mlp.up", "0.mlp.down"})
    EXPECT_EQ(shared.weights.at(name) * ranks, alone.weights.at(name) * copies)
        << name.str();
  EXPECT_EQ(shared.weights.at("norm") * GetParam().side,
            alone.weights.at("norm"));
}

// Each rank along the features has a copy of the statistics of its tokens.
TEST_P(GridTest, KeepsItsShareOfTheActivations) {
  EXPECT_FALSE(shared.keepsGathered);
  EXPECT_LE(shared.keptBytes * ranks, alone.keptBytes * 21 / 20);
}

TEST_P(GridTest, MovesOnePanelAtATime) {
  EXPECT_EQ(shared.largest * ranks, alone.largest);
  EXPECT_FALSE(shared.movesRowByRow);
  if (GetParam().mode != TensorMode::ThreeD)
    EXPECT_LE(
        shared.largestMoved,
        std::max<int64_t>(shared.weights.at("0.mlp.up"), 8 * 32 * 64 / ranks));
}

INSTANTIATE_TEST_SUITE_P(
    Modes, GridTest,
    testing::Values(GridCase{TensorMode::TwoD, 1, 2, false},
                    GridCase{TensorMode::TwoD, 1, 2, true},
                    GridCase{TensorMode::TwoD, 1, 4, false},
                    GridCase{TensorMode::TwoAndAHalfD, 4, 2, false},
                    GridCase{TensorMode::TwoAndAHalfD, 2, 2, true},
                    GridCase{TensorMode::ThreeD, 2, 2, false},
                    GridCase{TensorMode::ThreeD, 2, 2, true}));
