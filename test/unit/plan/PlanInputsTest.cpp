//===- PlanInputsTest.cpp - Sizes, clusters and pins ----------------------===//

#include "passes/plan/cluster/CpuUnits.h"
#include "passes/plan/problem/Pins.h"

#include "llvm/Support/FormatVariadic.h"

#include <fstream>
#include <gmock/gmock.h>

using namespace oslo;
using llvm::cantFail;
using testing::HasSubstr;

namespace {

template <typename T> std::string getError(llvm::Expected<T> result) {
  return result ? "no error" : llvm::toString(result.takeError());
}

llvm::Expected<Cluster> parseFile(const std::string &text,
                                  const std::string &suffix = "") {
  std::string path =
      testing::TempDir() + "oslo-cluster-" + std::to_string(getpid()) + ".json";
  std::ofstream(path) << text;
  llvm::Expected<Cluster> cluster = parseCluster(path + suffix);
  std::remove(path.c_str());
  return cluster;
}

TEST(Bytes, Parse) {
  EXPECT_EQ(cantFail(parseBytes("70GiB")), int64_t{70} << 30);
  EXPECT_EQ(cantFail(parseBytes("1.5 mb")), 1500000);
  EXPECT_EQ(cantFail(parseBytes("4096")), 4096);
  for (const char *bad : {"", "GiB", "-1", "1.2.3MB", "7 apples", "9999999TiB"})
    EXPECT_THAT(getError(parseBytes(bad)), HasSubstr("is not a size")) << bad;
}

TEST(Bytes, FormatRoundsUp) {
  EXPECT_EQ(formatBytes(0), "0 B");
  EXPECT_EQ(formatBytes(900 << 20), "900 MiB");
  EXPECT_EQ(formatBytes((900 << 20) + 1), "900.1 MiB");
  for (int tenths = 101; tenths < 10240; tenths += 2) {
    std::string size = std::to_string(tenths / 10) + "." +
                       std::to_string(tenths % 10) + " GiB";
    EXPECT_EQ(formatBytes(cantFail(parseBytes(size))), size);
  }
  for (int64_t bytes = 1; bytes < int64_t{1} << 45; bytes = bytes * 3 + 1)
    EXPECT_GE(cantFail(parseBytes(formatBytes(bytes))), bytes);
}

TEST(Cluster, Presets) {
  Cluster cluster = cantFail(parseCluster("h100:64"));
  EXPECT_EQ(cluster.target, Target::Cuda);
  EXPECT_EQ(cluster.devices, 64);
  EXPECT_EQ(cluster.devicesPerNode, 8);
  EXPECT_EQ(cluster.cudaArchitecture, 90);
  EXPECT_GT(cluster.intraNode.bandwidth, cluster.interNode.bandwidth);
}

TEST(Cluster, CpuRanksShareTheMachine) {
  Cluster one = cantFail(parseCluster("local:1"));
  Cluster four = cantFail(parseCluster("local:4"));
  EXPECT_EQ(four.target, Target::Cpu);
  EXPECT_EQ(four.memoryBytes, one.memoryBytes / 4);
  // Cores that cannot be shared equally stay idle.
  EXPECT_LE(four.productFlopsF32, one.productFlopsF32 / 4);
  EXPECT_GT(four.productFlopsF32, one.productFlopsF32 / 8);
  EXPECT_EQ(four.contextBytes + four.communicatorBytes, 0);
}

TEST(Cluster, AMeasuredMachineIsSharedAnew) {
  Cluster two = cantFail(parseCluster("local:2"));
  two.multiprocessors = 4;
  two.coreSeconds = {{"row", 3e-9}};
  std::string text = llvm::formatv("{0}", toJSON(two));
  // Threads, the speed of a rank, and the time of a row on one of its threads.
  for (auto [ranks, threads, speed, row] :
       {std::tuple(1, 8, 2.0, 3e-9), {3, 2, 0.5, 3e-9}, {16, 1, 0.125, 6e-9}}) {
    Cluster shared = cantFail(parseFile(text, ":" + std::to_string(ranks)));
    EXPECT_EQ(shared.devicesPerNode, ranks);
    EXPECT_EQ(shared.multiprocessors, threads);
    EXPECT_DOUBLE_EQ(shared.productFlopsF32, speed * two.productFlopsF32);
    EXPECT_DOUBLE_EQ(getCoreSeconds(shared, CpuUnit::Row), row);
    EXPECT_EQ(shared.memoryBytes, two.memoryBytes * 2 / ranks);
  }
}

TEST(Cluster, JsonRoundTrips) {
  for (const char *text : {"local:3", "a100-40g:1", "a100-80g:8", "h200:16",
                           "b200:72", "l40s:4", "rtx4090:2"}) {
    llvm::json::Value json = toJSON(cantFail(parseCluster(text)));
    EXPECT_TRUE(toJSON(cantFail(readCluster(json))) == json) << text;
  }
}

TEST(Cluster, FileOverridesAPreset) {
  Cluster cluster = cantFail(parseFile(
      R"({"version": 1, "preset": "h100", "devices": 12, "memory_bytes": "60GiB"})"));
  EXPECT_EQ(cluster.devices, 12);
  EXPECT_EQ(cluster.memoryBytes, int64_t{60} << 30);
  EXPECT_EQ(cluster.cudaArchitecture, 90);
}

TEST(Cluster, FileGivesNodesAndPartsOfLinks) {
  std::string text = R"({"version": 1, "preset": "h100", "nodes": 3,
      "devices_per_node": 4, "inter_node": {"bandwidth": 1e9}})";
  Cluster cluster = cantFail(parseFile(text));
  EXPECT_EQ(cluster.devices, 12);
  EXPECT_EQ(cluster.interNode.bandwidth, 1e9);
  EXPECT_EQ(cluster.interNode.kind, LinkKind::Network);
  Cluster larger = cantFail(parseFile(text, ":40"));
  EXPECT_EQ(larger.devices, 40);
  EXPECT_EQ(larger.devicesPerNode, 4);
  EXPECT_THAT(getError(parseFile(text, ":many")), HasSubstr("wanted 1 to"));
}

TEST(Cluster, Refusals) {
  for (auto [text, message] :
       std::vector<std::pair<const char *, const char *>>{
           {"h1000:8", "unknown preset 'h1000', wanted one of a100-40g, "},
           {"h100", "as in h100:8"},
           {"local:0", "wanted 1 to"},
           {"absent.json", "cannot read it: no such file"}})
    EXPECT_THAT(getError(parseCluster(text)), HasSubstr(message));
  for (
      auto [text, message] : std::vector<std::pair<const char *, const char *>>{
          {"{", "it is not JSON"},
          {"[]", "wanted a JSON object"},
          {R"({"version": 2})", "'version' is 2, wanted 1"},
          {R"({"version": 1})", "'name' is missing"},
          {"{}", "'version' is missing, wanted 1"},
          {R"({"version": 1, "memory": "70GB"})",
           "did you mean 'memory_bytes'"},
          {R"({"version": 1, "xyz": 1})", "'xyz', wanted one of version, "},
          {R"({"version": 1, "device": 2})", "did you mean 'devices'"},
          {R"({"version": 1, "preset": "h100", "devices": 0})", "count of 0"},
          {R"({"version": 1, "preset": "h100", "scalar_flops": 0})",
           "'scalar_flops' is 0, wanted 1e4 to 1e30"},
          {R"({"version": 1, "preset": "h100", "launch_latency": 5})",
           "'launch_latency' is 5, wanted seconds"},
          {R"({"version": 1, "preset": "h100", "host_link": 5})",
           "wanted an object with a kind"},
          {R"({"version": 1, "preset": "h100", "core_seconds": {"rows": 1}})",
           "unknown key 'core_seconds.rows'; did you mean 'row'"},
          {R"({"version": 1, "preset": 7})", "'preset' is 7, wanted a name"},
          {R"({"version": 1, "preset": "h100", "host_link": {"speed": 1}})",
           "unknown key 'host_link.speed'"},
          {R"({"version": 1, "preset": "h100", "intra_node": {"kind": "usb"}})",
           "wanted one of nvlink, pcie, network, shared_memory"},
          {R"({"version": 1, "preset": "h100", "target": "cpu"})",
           "wanted shared_memory for CPU ranks"},
          {R"({"version": 1, "preset": "h100", "memory_efficiency": 88})",
           "'memory_efficiency' is 88, wanted a share"},
          {R"({"version": 1, "preset": "h100", "nodes": 0})", "'nodes' is 0"},
          {R"({"version": 1, "preset": "h100", "nodes": 3, "devices": 9})",
           "wanted the 2 that 9 devices take at 8 to a node"}})
    EXPECT_THAT(getError(parseFile(text)), HasSubstr(message));
}

TEST(Pins, Parse) {
  Pins pins = cantFail(
      parsePins("tp=2, sp=1,schedule=1f1b,remat=auto,swap=none,tp=2,zero=0,"
                "attention=unfused"));
  EXPECT_EQ(pins.tp, 2);
  EXPECT_EQ(pins.dp, std::nullopt);
  EXPECT_EQ(pins.sp, true);
  EXPECT_EQ(pins.schedule, Schedule::OneFOneB);
  EXPECT_EQ(pins.remat, std::nullopt);
  EXPECT_EQ(pins.swap, false);
  EXPECT_EQ(pins.unfusedAttention, true);
  EXPECT_EQ(cantFail(parsePins("")).swap, std::nullopt);
  EXPECT_EQ(pins.zero, 0);
  EXPECT_EQ(pins.offload, Offload::None);
}

TEST(Pins, SwapCoversActivationsAndState) {
  for (std::string value :
       {"none", "activations", "optimizer", "state", "all"}) {
    Pins pins = cantFail(parsePins("swap=" + value));
    EXPECT_EQ(spellSwap(pins.swap.value(), pins.offload.value()), value);
  }
  EXPECT_EQ(cantFail(parsePins("swap=all")).offload, Offload::Weights);
  EXPECT_EQ(cantFail(parsePins("swap=auto")).offload, std::nullopt);
}

TEST(Pins, Refusals) {
  for (auto [text, message] :
       std::vector<std::pair<const char *, const char *>>{
           {"tp", "pin 'tp' has no value"},
           {"tp=0", "pin tp=0 is not a size"},
           {"tp=2,tp=4", "pins tp=2 and tp=4 contradict each other"},
           {"microbatches=2", "did you mean 'microbatch'"},
           {"remat=priced",
            "unknown value; use remat=none|selective|full|auto"},
           {"zero=4", "unknown value; use zero=0|1|2|3"},
           {"cp=0", "pin cp=0 is not a size"},
           {"tp_mode=4d", "unknown value; use tp_mode=1d|2d|2.5d|3d"},
           {"schedule=v,chunks=3", "schedule=v has chunks=2, found chunks=3"},
           {"schedule=1f1b,chunks=2", "or use schedule=interleaved"}})
    EXPECT_THAT(getError(parsePins(text)), HasSubstr(message));
}

} // namespace
