//===- ResharderTest.cpp - Every layout into every other ------------------===//
//
// After https://github.com/openxla/xla/issues/40034, where resharding a partial
// sum to a layout that is part split and part replicated seemed to lose an
// all-reduce. The resharder's ops are interpreted here, on all ranks at once.
//
//===----------------------------------------------------------------------===//

#include "passes/partition/Resharder.h"

#include "test/unit/partition/RankInterpreter.h"

#include "llvm/Support/FormatVariadic.h"

#include <gmock/gmock.h>

#include <random>

using namespace mlir;
using namespace oslo;
using enum Axis;
using enum Collective;
using testing::ElementsAre;

namespace {
constexpr AxisSet kDp = axisBit(Data), kMb = axisBit(Microbatch),
                  kEp = axisBit(Expert), kCp = axisBit(Context),
                  kTp = axisBit(Tensor);

/// One change of layout of a matrix.
struct Change {
  /// Expects every element to arrive, and gives the collectives that it took.
  /// Nothing if the resharder refuses.
  std::optional<std::vector<Collective>> run() const;

  Point locate(LayoutAttr layout, const Rank &rank, Point at) const;
  bool isPadding(const Point &global) const {
    return global[0] >= shape[0] || global[1] >= shape[1];
  }
  AxisSet getTermAxes() const {
    return from.getPartialSum() | from.getPartialMax();
  }
  double getTerm(const Rank &rank, const Point &global) const;
  double getWanted(const Rank &rank, const Point &global) const;
  void expectSameTensor(Value result) const;

  MeshAttr mesh;
  std::array<int64_t, 2> shape;
  LayoutAttr from, to;
};

class Resharding : public testing::Test {
protected:
  Resharding() { context.loadDialect<OsloDialect>(); }

  MeshAttr getMesh(const AxisSizes &sizes, int64_t microbatch = 1) {
    return MeshAttr::get(&context, sizes, microbatch);
  }
  LayoutAttr split(AxisSet rows, AxisSet columns, AxisSet sums = 0) {
    return LayoutAttr::get(&context, {rows, columns}, sums, 0);
  }
  SmallVector<LayoutAttr> listLayouts(AxisSet axes, bool withMax);
  void checkEveryPair(MeshAttr mesh, std::array<int64_t, 2> shape);

  MLIRContext context{MLIRContext::Threading::DISABLED};
};
} // namespace

Point Change::locate(LayoutAttr layout, const Rank &rank, Point at) const {
  for (auto [position, extent, axes] :
       llvm::zip_equal(at, shape, layout.getSplits()))
    position += getIndex(mesh, rank, axes) * mesh.getShardExtent(extent, axes);
  return at;
}

/// Whole numbers, which differ between the terms. Padding is NaN.
double Change::getTerm(const Rank &rank, const Point &global) const {
  if (isPadding(global))
    return std::nan("");
  std::minstd_rand random(getIndex(mesh, rank, getTermAxes()) * 10000 +
                          global[0] * 100 + global[1] + 1);
  return double(1 + random() % 100000);
}

double Change::getWanted(const Rank &rank, const Point &global) const {
  double wanted = 0;
  for (const Rank &other : getGroup(mesh, rank, getTermAxes())) {
    double term = getTerm(other, global);
    wanted = from.getPartialMax() ? std::max(wanted, term) : wanted + term;
  }
  return wanted;
}

void Change::expectSameTensor(Value result) const {
  auto input = [&](const Rank &rank, Point at) {
    return getTerm(rank, locate(from, rank, std::move(at)));
  };
  RankInterpreter interpreter(mesh, input);
  ArrayRef<int64_t> local = getTensorType(result).getShape();
  AxisSet sums = to.getPartialSum();
  for (const Rank &rank :
       getGroup(mesh, {}, mesh.getActive((kStageAxes | kMb) & ~sums))) {
    for (int64_t element = 0; element < local[0] * local[1]; ++element) {
      Point at{element / local[1], element % local[1]};
      Point global = locate(to, rank, at);
      if (isPadding(global))
        continue;
      double found = 0;
      for (const Rank &other : getGroup(mesh, rank, sums))
        found += interpreter.read(result, other, at);
      ASSERT_EQ(found, getWanted(rank, global))
          << "at " << global[0] << ", " << global[1];
    }
  }
}

std::optional<std::vector<Collective>> Change::run() const {
  MLIRContext *context = mesh.getContext();
  auto global = RankedTensorType::get(shape, Float32Type::get(context));
  SCOPED_TRACE(
      llvm::formatv("{0} from {1} to {2} on {3}", global, from, to, mesh)
          .str());
  Block block;
  TensorBuilder b(UnknownLoc::get(context), context);
  b.setInsertionPointToEnd(&block);
  Value source = block.addArgument(from.getLocalType(global, mesh), b.getLoc());
  FailureOr<Value> result =
      Resharder(b, mesh).reshard({source, from}, shape, to);
  if (failed(result))
    return std::nullopt;
  std::vector<Collective> kinds;
  for (CollectiveOp op : block.getOps<CollectiveOp>()) {
    EXPECT_TRUE(succeeded(op.verify()));
    kinds.push_back(op.getKind());
  }
  EXPECT_EQ(result->getType(), to.getLocalType(global, mesh));
  if (!testing::Test::HasFailure())
    expectSameTensor(*result);
  return kinds;
}

/// Each axis replicates, splits either dimension, or holds terms of a sum; or
/// all that split nothing hold terms of a maximum.
SmallVector<LayoutAttr> Resharding::listLayouts(AxisSet axes, bool withMax) {
  SmallVector<LayoutAttr> layouts;
  for (int choice = 0; choice < 1 << 2 * llvm::popcount(axes); ++choice) {
    std::array<AxisSet, 4> roles = {};
    for (auto [index, axis] : llvm::enumerate(listAxes(axes)))
      roles[choice >> 2 * index & 3] |= axisBit(axis);
    layouts.push_back(split(roles[0], roles[1], roles[2]));
    if (withMax && roles[2])
      layouts.push_back(
          LayoutAttr::get(&context, {roles[0], roles[1]}, 0, roles[2]));
  }
  return layouts;
}

void Resharding::checkEveryPair(MeshAttr mesh, std::array<int64_t, 2> shape) {
  AxisSet axes = mesh.getActive(kStageAxes);
  for (LayoutAttr from : listLayouts(axes, llvm::popcount(axes) < 3))
    for (LayoutAttr to : listLayouts(axes, /*withMax=*/false))
      ASSERT_TRUE((Change{mesh, shape, from, to}.run() && !HasFailure()));
}

TEST_F(Resharding, KeepsEveryElementBetweenAnyTwoLayouts) {
  for (int64_t tp : {2, 3})
    checkEveryPair(getMesh({{Data, 2}, {Tensor, tp}}), {5, 7});
}

TEST_F(Resharding, KeepsThemWhereShardsAreEvenOrEmpty) {
  for (std::array<int64_t, 2> shape : {std::array<int64_t, 2>{6, 12}, {1, 2}})
    checkEveryPair(getMesh({{Height, 2}, {Width, 3}}), shape);
}

TEST_F(Resharding, KeepsThemOnThreeAxes) {
  checkEveryPair(getMesh({{Data, 2}, {Expert, 2}, {Context, 2}}), {5, 4});
}

TEST_F(Resharding, MovesAnAxisWithoutGathering) {
  MeshAttr mesh = getMesh({{Data, 2}, {Context, 2}, {Tensor, 3}});
  auto route = [&](std::array<int64_t, 2> shape, LayoutAttr from,
                   LayoutAttr to) {
    return Change{mesh, shape, from, to}.run().value();
  };
  EXPECT_THAT(route({5, 7}, split(kTp, 0), split(0, kTp)),
              ElementsAre(AllToAll));
  EXPECT_THAT(route({5, 7}, split(0, kCp | kTp), split(kCp | kTp, 0)),
              ElementsAre(AllToAll));
  EXPECT_THAT(route({6, 12}, split(kDp | kTp, kCp), split(kDp, kCp | kTp)),
              ElementsAre(AllToAll));
  EXPECT_THAT(route({6, 12}, split(kTp, 0, kCp), split(0, kCp | kTp)),
              ElementsAre(ReduceScatter, AllToAll));
}

TEST_F(Resharding, SendsSamplesToExpertsWithinTheirMicrobatch) {
  constexpr AxisSet kOwn = kDp | kMb | kEp, kShared = kDp | kMb;
  for (int64_t samples : {1, 7, 12, 13, 24}) {
    for (int64_t microbatch : {1, 2, 3}) {
      int64_t count = llvm::divideCeilSigned(samples, 2 * 3 * microbatch);
      MeshAttr mesh =
          getMesh({{Data, 2}, {Microbatch, count}, {Expert, 3}}, microbatch);
      auto route = [&](LayoutAttr from, LayoutAttr to) {
        return Change{mesh, {samples, 4}, from, to}.run();
      };
      using testing::Optional;
      EXPECT_THAT(route(split(kOwn, 0), split(kShared, kEp)),
                  Optional(ElementsAre(AllToAll)));
      EXPECT_THAT(route(split(kShared, kEp), split(kOwn, 0)),
                  Optional(ElementsAre(AllToAll)));
      EXPECT_THAT(route(split(kShared, 0, kEp), split(kOwn, 0)),
                  Optional(ElementsAre(ReduceScatter)));
      EXPECT_THAT(route(split(kShared, 0), split(kOwn, 0)),
                  Optional(ElementsAre()));
      EXPECT_THAT(route(split(0, 0), split(kOwn, 0)), Optional(ElementsAre()));
      if (count > 1)
        EXPECT_EQ(route(split(kOwn, 0), split(0, kEp)), std::nullopt);
    }
  }
}
