//===- Calibrate.cpp - This machine, as measured --------------------------===//

#include "tools/calibrate/Calibrate.h"

#include "passes/driver/Pipeline.h"
#include "passes/plan/cluster/CpuUnits.h"
#include "passes/plan/cluster/LocalCluster.h"
#include "passes/plan/cost/KernelTimes.h"
#include "passes/plan/cost/Network.h"
#include "tools/calibrate/Fit.h"
#include "tools/calibrate/ProbeProgram.h"
#include "tools/support/Files.h"
#include "tools/support/Messages.h"
#include "tools/support/Workspace.h"

using namespace mlir;
using namespace oslo;
using llvm::Error;
using llvm::Expected;

/// The seconds of each probe but the empty one.
static Expected<std::vector<double>> measure(ProbeProgram &program,
                                             double seconds) {
  // Two rounds always run, and GPUs take a while to connect.
  constexpr double kGraceSeconds = 300;
  std::optional<Workspace> workspace;
  if (Error error = catchRuntimeError([&] {
        workspace.emplace(seconds + kGraceSeconds, "try fewer ranks");
      }))
    return error;
  if (Error error = catchDiagnostic(*program.getContext(), [&] {
        return program.emit(workspace->getPath("probes"));
      }))
    return error;
  std::string output = workspace->getPath("times");
  if (Error error =
          workspace->run("probes", {"probe", std::to_string(seconds), output}))
    return makeError("the probes failed: {0}", toString(std::move(error)));

  Expected<std::string> text = readFile(output);
  if (!text)
    return text.takeError();
  std::vector<double> times;
  for (StringRef line : llvm::split(StringRef(*text).trim(), '\n'))
    line.getAsDouble(times.emplace_back());
  if (times.size() != program.getProbes().size())
    return makeError("the runtime timed {0} of {1} probes; build Oslo again",
                     times.size(), program.getProbes().size());
  double overhead = times.front();
  times.erase(times.begin());
  for (double &time : times)
    time = std::max({time - overhead, time / 4, 1e-9});
  return times;
}

static std::vector<double> predict(const Cluster &cluster,
                                   const ProbeProgram &program,
                                   SymbolTableCollection &symbols) {
  KernelTimes kernels(cluster);
  Network network(cluster, program.mesh);
  auto countBytes = [](auto op) {
    return double(std::max(exec::getBufferBytes(op.getSource()),
                           exec::getBufferBytes(op.getDestination())));
  };
  std::vector<double> times;
  for (Probe probe : program.getProbes().drop_front()) {
    double &seconds = times.emplace_back();
    for (Operation &op : *probe.routine.getBody()) {
      if (auto collective = dyn_cast<exec::CollectiveOp>(op))
        seconds += network.getCollectiveTime(collective.getKind(),
                                             collective.getAxes().getValue(),
                                             countBytes(collective));
      else if (auto copy = dyn_cast<exec::CopyOp>(op))
        seconds += network.getHostCopyTime(countBytes(copy));
      else
        seconds += kernels.getTime(&op, symbols).seconds;
    }
  }
  return times;
}

/// The figures of `cluster` that probes show.
static std::vector<double *> openFigures(Cluster &cluster) {
  std::vector<double *> figures{&cluster.productFlopsF32,
                                &cluster.launchLatency};
  SmallVector<Link *> links{&cluster.hostLink};
  if (cluster.devices > 1)
    links.push_back(&cluster.intraNode);
  for (Link *link : links) {
    // All devices use it at once, so what they share is measured with it.
    link->bandwidth *= std::exchange(link->efficiency, 1);
    link->nodeBandwidth = 0;
    figures.insert(figures.end(), {&link->bandwidth, &link->latency});
  }
  if (cluster.target == Target::Cuda) {
    figures.insert(figures.end(),
                   {&cluster.productEfficiency, &cluster.attentionEfficiency,
                    &cluster.memoryEfficiency});
    return figures;
  }
  figures.insert(figures.end(), {&cluster.productFlops16, &cluster.scalarFlops,
                                 &cluster.memoryBandwidth});
  for (const CpuUnitInfo &info : kCpuUnits) {
    double seconds = getCoreSeconds(cluster, info.unit);
    figures.push_back(&(cluster.coreSeconds[info.key.str()] = seconds));
  }
  return figures;
}

/// A GPU that beats its estimated peaks has higher ones.
static void raisePeaks(ArrayRef<double *> peaks, ArrayRef<double *> shares) {
  double most = 1;
  for (double *share : shares)
    most = std::max(most, *share);
  for (double *peak : peaks)
    *peak *= most;
  for (double *share : shares)
    *share /= most;
}

static std::vector<Agreement> compare(ArrayRef<Probe> probes,
                                      ArrayRef<double> predicted,
                                      ArrayRef<double> measured) {
  llvm::MapVector<StringRef, std::vector<double>> families;
  for (auto [probe, guess, time] : llvm::zip_equal(probes, predicted, measured))
    families[probe.family].push_back(std::abs(guess / time - 1));
  std::vector<Agreement> agreements;
  for (auto &[family, errors] : families) {
    llvm::sort(errors);
    agreements.push_back(
        {family.str(), errors.size(), errors[errors.size() / 2]});
  }
  return agreements;
}

Expected<Calibration> oslo::calibrate(const Cluster &estimate, double seconds) {
  if (estimate.devices > estimate.devicesPerNode)
    return makeError("only this machine can be measured, but the cluster has "
                     "{0} devices at {1} to a node; give it {1} or fewer",
                     estimate.devices, estimate.devicesPerNode);
  // Ranks that share a core take turns that are longer than a probe.
  Cluster machine = describeCpu();
  if (int64_t most = std::max<int64_t>(machine.multiprocessors, 2);
      estimate.target == Target::Cpu && estimate.devices > most) {
    Expected<Calibration> fewer =
        calibrate(shareMachine(machine, most), seconds);
    if (!fewer)
      return fewer;
    Cluster &cluster = fewer->cluster;
    cluster = shareMachine(cluster, estimate.devices);
    cluster.name = estimate.name;
    cluster.memoryBytes = estimate.memoryBytes;
    cluster.hostMemoryBytes = estimate.hostMemoryBytes;
    return fewer;
  }
  DialectRegistry registry;
  registerDialects(registry);
  MLIRContext context(registry);
  context.loadAllAvailableDialects();
  ProbeProgram program(context, estimate);
  addProbes(program);
  Expected<std::vector<double>> measured = measure(program, seconds);
  if (!measured)
    return measured.takeError();

  Cluster cluster = estimate;
  SymbolTableCollection symbols;
  auto getTimes = [&] { return predict(cluster, program, symbols); };
  fitFigures(openFigures(cluster), getTimes, *measured);
  raisePeaks({&cluster.productFlops16, &cluster.productFlopsF32},
             {&cluster.productEfficiency, &cluster.attentionEfficiency});
  raisePeaks(&cluster.memoryBandwidth, &cluster.memoryEfficiency);
  // A part of a node does not show what all of it shares.
  for (Link Cluster::*link : {&Cluster::hostLink, &Cluster::intraNode})
    if (const Link &before = estimate.*link;
        cluster.devices < cluster.devicesPerNode && before.nodeBandwidth > 0)
      (cluster.*link).nodeBandwidth = std::max(
          before.nodeBandwidth * before.efficiency / (cluster.*link).efficiency,
          double(cluster.devices) * (cluster.*link).bandwidth);
  return Calibration{cluster, compare(program.getProbes().drop_front(),
                                      getTimes(), *measured)};
}
