//===- NetworkTest.cpp - Meshes on links, and what they cost --------------===//

#include "passes/plan/cost/Network.h"
#include "passes/plan/cost/Reserve.h"
#include "passes/plan/json/Mesh.h"
#include "runtime/program/Mesh.h"

#include <gmock/gmock.h>
#include <random>

using namespace oslo;
using enum Axis;
using enum Collective;
using llvm::cantFail;
using testing::ElementsAre;
using testing::HasSubstr;

namespace {

constexpr double kMiB = 1 << 20, kGiB = 1 << 30;
constexpr AxisSet kPp = axisBit(Pipeline), kDp = axisBit(Data),
                  kCp = axisBit(Context), kTp = axisBit(Tensor);
constexpr std::array kKinds{AllReduce, AllGather, ReduceScatter, AllToAll,
                            Permute};

AxisOrder orderOf(llvm::StringRef text) {
  return cantFail(AxisOrder::parse(text));
}

class NetworkTest : public testing::Test {
protected:
  /// Makes `cluster` as large as the mesh.
  void place(const std::string &preset, AxisSizes sizes,
             AxisOrder placed = {}) {
    context.loadDialect<OsloDialect>();
    mesh = MeshAttr::get(&context, sizes, /*microbatch=*/1);
    order = placed;
    cluster = cantFail(parseCluster(
        preset + ":" + std::to_string(mesh.getSize(kPp | kStageAxes))));
  }

  /// A small mesh in any order, on nodes that it need not fill.
  void draw(const std::string &preset) {
    std::array axes{Pipeline, Data, Context, Tensor};
    AxisSizes sizes;
    for (Axis axis : axes)
      sizes[axis] = int64_t(1 + random() % 6);
    for (size_t last = axes.size() - 1; last > 0; --last)
      std::swap(axes[last], axes[random() % (last + 1)]);
    place(preset, sizes, AxisOrder(axes));
    cluster.devicesPerNode = int64_t(1 + random() % 9);
  }

  /// Of each device, in the order of `Axis`.
  std::vector<AxisSizes> listCoordinates() const {
    std::vector<AxisSizes> all(cluster.devices);
    for (auto [device, coordinates] : llvm::enumerate(all)) {
      auto rest = int64_t(device);
      for (Axis axis : llvm::reverse(order.getAxes())) {
        coordinates[axis] = rest % mesh.getSize(axis);
        rest /= mesh.getSize(axis);
      }
    }
    return all;
  }

  Spread countSpread(AxisSet axes) const {
    std::map<int64_t, std::map<AxisSizes, int64_t>> nodes;
    for (auto [device, group] : llvm::enumerate(listCoordinates())) {
      for (Axis axis : listAxes(axes))
        group[axis] = 0;
      ++nodes[int64_t(device) / cluster.devicesPerNode][group];
    }
    Spread spread{mesh.getSize(axes), mesh.getSize(axes)};
    for (const auto &[node, groups] : nodes) {
      int64_t crossing = 0;
      for (auto [group, members] : groups) {
        spread.fewest = std::min(spread.fewest, members);
        spread.most = std::max(spread.most, members);
        crossing += members < spread.ranks ? members : 0;
      }
      spread.crossing = std::max(spread.crossing, crossing);
    }
    return spread;
  }

  std::string describe() const {
    std::string text = "nodes of " + std::to_string(cluster.devicesPerNode);
    for (Axis axis : order.getActive(mesh))
      text += " " + stringifyAxis(axis).str() + "=" +
              std::to_string(mesh.getSize(axis));
    return text;
  }

  Network getNetwork() const { return {cluster, mesh, order}; }

  /// In GB/s, of what a rank sends in a ring, as nccl-tests counts it.
  double getBusRate(Collective kind, AxisSet axes, double bytes) const {
    auto ranks = double(mesh.getSize(axes));
    return (kind == AllReduce ? 2 : 1) * bytes * (ranks - 1) / ranks /
           getNetwork().getCollectiveTime(kind, axes, bytes) / 1e9;
  }

  std::vector<std::string> spellOrders() const {
    std::vector<std::string> words;
    for (AxisOrder one : listOrders(cluster, mesh))
      words.push_back(one.spell(mesh));
    return words;
  }

  mlir::MLIRContext context{mlir::MLIRContext::Threading::DISABLED};
  std::mt19937 random{7};
  Cluster cluster;
  MeshAttr mesh;
  AxisOrder order;
};

//===----------------------------------------------------------------------===//
// Orders
//===----------------------------------------------------------------------===//

TEST_F(NetworkTest, NamedAxesTakeOneAnothersPlaces) {
  place("h100", {{Pipeline, 2},
                 {Data, 2},
                 {Expert, 2},
                 {Context, 2},
                 {TensorRow, 2},
                 {Tensor, 2}});
  for (auto [text, whole] : {std::pair("cp", "pp/dp/ep/cp/tr/tp"),
                             {"dp/pp", "dp/ep/pp/cp/tr/tp"},
                             {"tp/dp", "pp/tr/tp/cp/dp/ep"},
                             {"cp / ep", "pp/dp/cp/ep/tr/tp"},
                             {"tp/tr", "pp/dp/ep/cp/tp/tr"}}) {
    EXPECT_EQ(orderOf(text).spell(mesh), whole);
    EXPECT_EQ(orderOf(whole).spell(mesh), whole);
  }
  EXPECT_TRUE(orderOf("w/h").isUsual(mesh));
  EXPECT_FALSE(orderOf("dp/pp").isUsual(mesh));
}

TEST_F(NetworkTest, BadOrdersAreRefused) {
  for (auto [text, message] : {std::pair("dp/xp", "has 'xp', wanted some of"),
                               {"", "has '', wanted"},
                               {"dp//tp", "has '', wanted"},
                               {"mb/dp", "has 'mb', wanted"},
                               {"dp/tp/dp", "names dp twice"}})
    EXPECT_THAT(llvm::toString(AxisOrder::parse(text).takeError()),
                HasSubstr(message));
}

TEST_F(NetworkTest, ListsOnlyOrdersThatBringAGroupTogether) {
  place("h100", {{Pipeline, 2}, {Data, 2}, {Tensor, 2}});
  EXPECT_THAT(spellOrders(), ElementsAre("pp/dp/tp"));
  place("h100", {{Pipeline, 16}, {Data, 128}, {Tensor, 8}});
  EXPECT_THAT(spellOrders(), ElementsAre("pp/dp/tp"));
  place("h100", {{Pipeline, 4}, {Data, 8}, {Tensor, 2}});
  EXPECT_THAT(spellOrders(), ElementsAre("pp/dp/tp", "dp/pp/tp"));
  place("h100", {{Data, 4}, {Expert, 8}, {Context, 8}});
  EXPECT_EQ(spellOrders().size(), 3);
  EXPECT_THAT(spellOrders(), testing::Contains("dp/cp/ep"));
}

//===----------------------------------------------------------------------===//
// Topology
//===----------------------------------------------------------------------===//

TEST_F(NetworkTest, SpreadsEqualACountOverAllDevices) {
  for (int trial = 0; trial < 300; ++trial) {
    draw("h100");
    for (AxisSet axes : {kPp, kDp, kTp, kDp | kCp, kPp | kDp | kCp | kTp})
      ASSERT_EQ(Topology(cluster, mesh, order).getSpread(axes),
                countSpread(axes))
          << describe() << ", axes " << axes;
  }
}

TEST_F(NetworkTest, AReportPlacesRanksAsTheRuntimeDoes) {
  for (int trial = 0; trial < 40; ++trial) {
    draw("h100");
    program::Program planned;
    for (unsigned axis = 0; axis < kNumAxes; ++axis)
      planned.mesh[axis] = mesh.getSize(Axis(axis));
    for (Axis axis : order.getAxes())
      planned.axisOrder.push_back(program::Axis(axis));

    llvm::json::Object json = describeMesh(cluster, mesh, order);
    ASSERT_EQ(json.getInteger("ranks"), program::numRanks(planned.mesh));
    for (int rank = 0; rank < cluster.devices; ++rank) {
      program::Coordinates shown{};
      for (const llvm::json::Value &entry : *json.getArray("axes")) {
        const llvm::json::Object &axis = *entry.getAsObject();
        shown[unsigned(*symbolizeAxis(*axis.getString("name")))] =
            rank / *axis.getInteger("stride") % *axis.getInteger("size");
      }
      ASSERT_EQ(shown,
                program::coordinatesOf(planned.mesh,
                                       program::rankOfProcess(planned, rank)));
    }
  }
}

TEST_F(NetworkTest, ATransferCrossesIfAnyPairDoes) {
  for (int trial = 0; trial < 300; ++trial) {
    draw("h100");
    std::map<AxisSizes, int64_t> nodes;
    for (auto [device, coordinates] : llvm::enumerate(listCoordinates()))
      nodes[coordinates] = int64_t(device) / cluster.devicesPerNode;
    auto from = int64_t(random() % mesh.getPp());
    auto to = int64_t(random() % mesh.getPp());
    bool crosses = llvm::any_of(nodes, [&](const auto &entry) {
      AxisSizes peer = entry.first;
      return std::exchange(peer[Pipeline], to) == from &&
             nodes.at(peer) != entry.second;
    });
    ASSERT_EQ(getNetwork().getTransfer(kMiB, from, to).wire,
              crosses ? Wire::Cards : Wire::NvLink)
        << describe() << ", from " << from << " to " << to;
  }
}

//===----------------------------------------------------------------------===//
// Times
//===----------------------------------------------------------------------===//

/// The figures and their sources are in docs/accuracy.md.
TEST_F(NetworkTest, AllReducesAreNearWhatOthersMeasured) {
  struct Measured {
    const char *preset;
    int64_t devices;
    double bytes, busRate, predicted, tolerance;
  };
  for (auto [preset, devices, bytes, busRate, predicted, tolerance] :
       {Measured{"h200", 8, 16 * kMiB, 219.89, 276, 0.3},
        {"h200", 8, 64 * kMiB, 346.51, 378, 0.1},
        {"h200", 8, 256 * kMiB, 436.15, 431, 0.03},
        {"h200", 8, 16 * kGiB, 482.26, 471, 0.03},
        {"h100", 64, 512 * kMiB, 356.01, 311, 0.15},
        {"h100", 64, 8 * kGiB, 386.56, 351, 0.15}}) {
    place(preset, {{Data, devices}});
    double found = getBusRate(AllReduce, kDp, bytes);
    EXPECT_NEAR(found / busRate, 1, tolerance) << preset << ", " << bytes;
    EXPECT_NEAR(found, predicted, 0.5) << "the manual's table is out of date";
  }
}

TEST_F(NetworkTest, ARingUsesTheCardsOfItsMembers) {
  constexpr double kCard = 25 * 0.92, kHuge = 1024 * kGiB;
  for (int64_t tp : {1, 2, 4, 8}) {
    place("a100-80g", {{Data, 32}, {Tensor, tp}});
    EXPECT_NEAR(getBusRate(AllGather, kDp, kHuge) / (8.0 / double(tp) * kCard),
                1, 0.01);
  }
  // Of 9 ranks, the last is alone in its node.
  place("a100-80g", {{Data, 9}});
  EXPECT_NEAR(getBusRate(AllGather, kDp, kHuge) / kCard, 1, 0.01);
  // A group of 3 may lie 2 and 1.
  place("a100-80g", {{Data, 8}, {Tensor, 3}});
  EXPECT_NEAR(getBusRate(AllGather, kTp, kHuge) / kCard, 1, 0.01);
  EXPECT_NEAR(getBusRate(AllGather, kDp, kHuge) / kCard, 2, 0.02);
}

TEST_F(NetworkTest, GroupsShareTheLinksOfANode) {
  constexpr double kHuge = 1024 * kGiB;
  auto getRate = [&](Trip trip) { return kHuge / trip.streaming / 1e9; };
  place("h100", {{Pipeline, 2}, {Data, 4}, {Tensor, 4}});
  cluster.interNode = {LinkKind::Network, 12e9, 20e-6, /*nodeBandwidth=*/12e9};
  cluster.hostLink = {LinkKind::Pcie, 32e9, 10e-6, /*nodeBandwidth=*/128e9};
  EXPECT_NEAR(getBusRate(AllGather, kDp, kHuge), 12.0 / 4, 0.01);
  EXPECT_NEAR(getBusRate(AllGather, kDp | kTp, kHuge), 12, 0.04);
  EXPECT_DOUBLE_EQ(getRate(getNetwork().getTransfer(kHuge, 0, 1)), 12.0 / 8);
  // One member of each of the node's four groups sends to the next node.
  EXPECT_DOUBLE_EQ(getRate(getNetwork().getCollective(Permute, kDp, kHuge)),
                   12.0 / 4);
  // All eight send half of what they have there.
  EXPECT_DOUBLE_EQ(getRate(getNetwork().getCollective(AllToAll, kDp, kHuge)),
                   12.0 / 8 * 2);
  EXPECT_DOUBLE_EQ(getRate(getNetwork().getHostCopy(kHuge)), 128.0 / 8);
}

TEST_F(NetworkTest, WithoutNvLinkAllTrafficTakesOnePort) {
  place("l40s", {{Pipeline, 2}, {Data, 2}, {Tensor, 4}});
  Network network = getNetwork();
  for (Trip trip : {network.getCollective(AllReduce, kTp, kMiB),
                    network.getTransfer(kMiB, 0, 1), network.getHostCopy(kMiB)})
    EXPECT_EQ(trip.wire, Wire::Pcie);
}

TEST_F(NetworkTest, SmallSumsOverManyNodesGoThroughTrees) {
  auto getTime = [&](Collective kind, int64_t devices) {
    place("a100-80g", {{Data, devices}});
    return getNetwork().getCollectiveTime(kind, kDp, 4);
  };
  EXPECT_LT(getTime(AllReduce, 4096), 3 * getTime(AllReduce, 64));
  EXPECT_GT(getTime(AllGather, 4096), 32 * getTime(AllGather, 64));
}

TEST_F(NetworkTest, CpuRanksTradeSlicesDirectly) {
  place("local", {{Data, 4}});
  cluster.intraNode = {LinkKind::SharedMemory, 3e9, 1e-3};
  EXPECT_DOUBLE_EQ(getNetwork().getCollectiveTime(AllGather, kDp, 4e9), 1.001);
  EXPECT_DOUBLE_EQ(getNetwork().getCollectiveTime(AllReduce, kDp, 4e9), 2.002);
}

TEST_F(NetworkTest, TimesGrowWithBytes) {
  for (int trial = 0; trial < 200; ++trial) {
    draw(std::array{"a100-80g", "h100", "l40s", "rtx4090"}[trial % 4]);
    for (Collective kind : kKinds) {
      double last = 0;
      for (double bytes : {0.0, 1e3, 1e5, 1e6, 1e7, 1e8, 1e11}) {
        double time = getNetwork().getCollectiveTime(kind, kDp | kCp, bytes);
        ASSERT_GE(time, std::exchange(last, time)) << describe();
      }
    }
  }
}

TEST_F(NetworkTest, KeysPartOnlyLayoutsWhoseGroupsLieDifferently) {
  auto getKey = [&](int64_t dp, llvm::StringRef text) {
    place("h100", {{Data, dp}, {Tensor, 4}}, orderOf(text));
    return getNetwork().getKey(kTp);
  };
  EXPECT_EQ(getKey(2, "dp/tp"), getKey(512, "dp/tp"));
  EXPECT_NE(getKey(512, "tp/dp"), getKey(512, "dp/tp"));
}

//===----------------------------------------------------------------------===//
// Reserve
//===----------------------------------------------------------------------===//

TEST_F(NetworkTest, GroupsOfTheSameRanksShareACommunicator) {
  place("h100", {{Pipeline, 3}, {Data, 2}});
  ReserveBuilder builder(cluster, mesh, order);
  builder.addCollective(AllReduce, kPp | kReplicaAxes, {0, 1, 2});
  builder.addCollective(AllReduce, kTp);
  EXPECT_EQ(builder.build().communicators.size(), 1);
  builder.addCollective(AllGather, kDp);
  builder.addCollective(AllReduce, kPp | kReplicaAxes, {1});
  builder.addCollective(AllReduce, kPp | kDp, {0, 2});
  EXPECT_THAT(llvm::map_to_vector(builder.build().communicators,
                                  std::mem_fn(&ReservedCommunicator::ranks)),
              ElementsAre(6, 2, 4));
}

/// https://github.com/NVIDIA/nccl/issues/1685
TEST_F(NetworkTest, AnAllToAllInANodeTakesGigabytes) {
  place("h100", {{Expert, 8}});
  ReserveBuilder builder(cluster, mesh, order);
  EXPECT_EQ(builder.build().getBytes(), getLeastReserve(cluster));
  builder.addCollective(AllReduce, axisBit(Expert));
  int64_t before = builder.build().getBytes();
  builder.addCollective(AllToAll, axisBit(Expert));
  EXPECT_NEAR(double(builder.build().getBytes() - before), 3.28e9, 0.1e9);
}

} // namespace
