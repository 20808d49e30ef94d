//===- KernelTimes.cpp - How long kernels take ----------------------------===//

#include "passes/plan/cost/KernelTimes.h"

#include "dialects/oslo/Costs.h"
#include "passes/plan/cost/CpuTimes.h"
#include "passes/plan/cost/GpuTimes.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace oslo;

static bool isGpu(const Cluster &cluster) {
  return cluster.target != Target::Cpu;
}

static double getPeakFlops(const Cluster &cluster, int64_t operandBytes) {
  return operandBytes > 2 ? cluster.productFlopsF32 : cluster.productFlops16;
}

static KernelTime time(const Cluster &cluster, exec::MatmulOp op) {
  ProductShape shape = ProductShape::of(op);
  if (!isGpu(cluster))
    return {cpu::timeCall(cluster, op), shape.bytes};
  // The device idles while the groups go to the host, which makes the calls.
  constexpr double kDownloadLaunches = 4;
  double wait = op.getGroups() ? kDownloadLaunches * cluster.launchLatency : 0;
  return {wait + gpu::timeProduct(cluster, shape), shape.bytes};
}

static KernelTime time(const Cluster &cluster, exec::ConvolutionOp op) {
  ProductShape shape = ProductShape::of(op);
  return {isGpu(cluster)
              ? gpu::timeConvolution(cluster, shape, op.getChannelsLast())
              : cpu::timeCall(cluster, op),
          shape.bytes};
}

static KernelTime time(const Cluster &cluster, exec::AttentionOp op) {
  AttentionWork work = AttentionWork::of(op);
  return {isGpu(cluster) ? gpu::timeAttention(cluster, work)
                         : cpu::timeCall(cluster, op),
          work.bytes};
}

KernelTimes::KernelTimes(const Cluster &cluster, Type computeType)
    : cluster(cluster),
      computeBytes(computeType && computeType.isF32() ? 4 : 2) {
  peakFlops = getPeakFlops(cluster, computeBytes);
}

KernelTime KernelTimes::getTime(Operation *op,
                                SymbolTableCollection &symbols) const {
  auto generated = [&](OpCost cost) {
    return KernelTime{getKernelTime(cost), cost.bytes};
  };
  return llvm::TypeSwitch<Operation *, KernelTime>(op)
      .Case<exec::MatmulOp, exec::ConvolutionOp, exec::AttentionOp>(
          [&](auto call) { return time(cluster, call); })
      .Case([&](exec::LaunchOp launch) {
        auto kernel = symbols.lookupNearestSymbolFrom<exec::KernelOp>(
            launch, launch.getKernelAttr());
        OpCost cost = getFusedCost(*kernel.getBody());
        return isGpu(cluster) ? generated(cost)
                              : KernelTime{cpu::timeLaunch(cluster, launch,
                                                           kernel, cost.bytes),
                                           cost.bytes};
      })
      .Case<exec::ZeroOp, exec::PoisonOp>([&](auto fill) {
        return generated(
            {.bytes = double(exec::getBufferBytes(fill.getBuffer()))});
      })
      // These name memory, or take their time elsewhere than in a kernel.
      .Case<exec::AllocOp, exec::ViewOp, exec::ParameterOp, exec::TableOp,
            exec::InputOp, exec::MetricsOp, exec::MeanOp, exec::OutputOp,
            exec::CollectiveOp, exec::TransferOp, exec::CopyOp, exec::AwaitOp,
            exec::CallOp>([](auto) { return KernelTime(); })
      .Default([](Operation *unknown) -> KernelTime {
        llvm::reportFatalInternalError("the cost model has no time for " +
                                       unknown->getName().getStringRef());
      });
}

double KernelTimes::getProductTime(const ProductShape &shape) const {
  return isGpu(cluster) ? gpu::timeProduct(cluster, shape)
                        : cpu::timeProduct(cluster, shape);
}

double KernelTimes::getKernelTime(OpCost cost) const {
  return isGpu(cluster) ? gpu::timeGenerated(cluster, cost)
                        : cpu::timeGenerated(cluster, cost);
}

double KernelTimes::getTrafficTime(double bytes) const {
  return getKernelTime({.bytes = bytes}) - getKernelTime({});
}

double KernelTimes::getBestProductRate() const {
  return isGpu(cluster) ? gpu::getProductRate(cluster, computeBytes)
                        : peakFlops;
}
