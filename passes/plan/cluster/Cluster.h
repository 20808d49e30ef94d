//===- Cluster.h - The hardware that a plan is made for ---------*- C++ -*-===//

#ifndef OSLO_PASSES_PLAN_CLUSTER_CLUSTER_H
#define OSLO_PASSES_PLAN_CLUSTER_CLUSTER_H

#include "dialects/oslo/OsloAttrs.h"
#include "passes/plan/text/Bytes.h"

#include "llvm/Support/JSON.h"

#include <map>

namespace oslo {

enum class LinkKind : uint8_t { NvLink, Pcie, Network, SharedMemory };

struct Link {
  LinkKind kind = LinkKind::SharedMemory;
  /// Bytes a second, for one device in one direction, when it is alone.
  double bandwidth = 0;
  /// Seconds for an empty message.
  double latency = 0;
  /// What all the devices of a node get together; 0 if they share nothing.
  double nodeBandwidth = 0;
  /// The share of both bandwidths that large messages attain.
  double efficiency = 1;
};

/// Equal devices, one rank each. Rates are one device's peaks, per second.
struct Cluster {
  static constexpr int64_t kVersion = 1;

  /// As in "h100" or "local"; it does not hold the number of devices.
  std::string name;
  Target target = Target::Cpu;
  /// The compute capability, such as 90; 0 on CPU ranks.
  int64_t cudaArchitecture = 0;
  int64_t devices = 1, devicesPerNode = 1;
  int64_t memoryBytes = 0;
  /// One device's share of its host's memory.
  int64_t hostMemoryBytes = 0;
  /// Of a GPU; or the threads of a CPU rank.
  int64_t multiprocessors = 1;
  /// Of dense matrix products, with f32 and with 16-bit operands.
  double productFlopsF32 = 0, productFlops16 = 0;
  double scalarFlops = 0;
  double memoryBandwidth = 0;
  /// The shares of `productFlops16` that large products and long forward
  /// attention sustain on a GPU, and of `memoryBandwidth` that its kernels do.
  double productEfficiency = 1, attentionEfficiency = 1, memoryEfficiency = 1;
  /// Seconds.
  double launchLatency = 0;
  /// On CPU ranks, what one core takes for each further unit of work.
  std::map<std::string, double> coreSeconds;
  /// If `intraNode` is PCIe, all three go through the GPU's one port.
  Link intraNode, interNode, hostLink;
  /// Whether the switch inside a node can sum, as NVLink SHARP does.
  bool switchReduces = false;
  /// Device memory outside the arena: once, and for each communicator.
  int64_t contextBytes = 0, communicatorBytes = 0;
};

/// Takes `local`, `local:N`, `PRESET:N`, or a JSON file as `PATH` or `PATH:N`.
llvm::Expected<Cluster> parseCluster(llvm::StringRef text);

/// The form of a cluster file, and of the cluster in a plan.
llvm::json::Value toJSON(const Cluster &cluster);
llvm::Expected<Cluster> readCluster(const llvm::json::Value &json);

} // namespace oslo

#endif // OSLO_PASSES_PLAN_CLUSTER_CLUSTER_H
