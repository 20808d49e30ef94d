//===- CpuTimes.cpp - How long a CPU rank's kernels take ------------------===//

#include "passes/plan/cost/CpuTimes.h"

#include "dialects/oslo/FilledRows.h"
#include "dialects/oslo/Windows.h"
#include "passes/codegen/kernel/Space.h"
#include "passes/plan/cluster/CpuUnits.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "llvm/ADT/TypeSwitch.h"

#include <cmath>

using namespace mlir;
using namespace oslo;

/// Of the vectors of generated kernels, and the columns of a register tile.
constexpr int64_t kLanes = 16;
/// About the least that a generated kernel gives a thread at once.
constexpr double kTaskElements = 1 << 14;

namespace {
/// The seconds that one core would take for a kernel.
class CoreWork {
public:
  explicit CoreWork(const Cluster &cluster)
      : threads(double(cluster.multiprocessors)), cluster(cluster) {}

  void add(CpuUnit unit, double count) {
    arithmetic += count > 0 ? count * getCoreSeconds(cluster, unit) : 0;
  }
  void addFlops(double flops, double rate) {
    arithmetic += flops * threads / rate;
  }
  void addOperations(double count) { addFlops(count, cluster.scalarFlops); }
  /// A line that is written is read first, and has to be written back as well.
  void addTraffic(double bytes, double written, double cachedShare) {
    double cold = bytes * threads / cluster.memoryBandwidth +
                  written * getCoreSeconds(cluster, CpuUnit::WrittenByte);
    traffic +=
        (1 - cachedShare) * cold +
        cachedShare * bytes * getCoreSeconds(cluster, CpuUnit::CachedByte);
  }
  /// Only `share` of the arithmetic so far is done.
  void skipRows(double share) { arithmetic *= share; }

  /// When the last of its equal `tasks` ends. A core runs ahead of its loads
  /// only so far, so the shorter of arithmetic and traffic is partly hidden.
  double finish(double tasks) const {
    tasks = std::max(std::ceil(tasks), 1.0);
    bool forks = tasks > 1 && threads > 1;
    return cluster.launchLatency +
           (forks ? getCoreSeconds(cluster, CpuUnit::Fork) : 0) +
           std::hypot(arithmetic, traffic) * std::ceil(tasks / threads) / tasks;
  }

  const double threads;

private:
  const Cluster &cluster;
  double arithmetic = 0, traffic = 0;
};
} // namespace

static double roundUp(int64_t size, int64_t unit) {
  return double(llvm::alignTo(size, unit));
}

static double countBlocks(int64_t size, int64_t block) {
  return double(llvm::divideCeilSigned(size, block));
}

/// The share of the bytes of `op`'s buffers that it finds in the cache. Those
/// are a routine's own, whose frame every call reuses, and those that it has
/// touched already; but only as long as not too much passes through.
static double getCachedShare(Operation *op) {
  constexpr double kCacheBytes = 16 << 20;
  if (!isa<exec::RoutineOp>(op->getParentOp()))
    return 0;
  double all = 0, cached = 0;
  for (Value buffer : op->getOperands()) {
    auto bytes = double(exec::getBufferBytes(buffer));
    all += bytes;
    if (buffer.getDefiningOp<exec::AllocOp>() ||
        llvm::any_of(buffer.getUsers(), [&](Operation *user) {
          return user->isBeforeInBlock(op);
        }))
      cached += bytes;
  }
  return cached / std::max(all, 1.0) / (1 + std::pow(all / kCacheBytes, 2));
}

static double getProductRate(const Cluster &cluster, int64_t operandBytes) {
  return operandBytes > 2 ? cluster.productFlopsF32 : cluster.productFlops16;
}

//===----------------------------------------------------------------------===//
// Library calls
//===----------------------------------------------------------------------===//

static double timeMatmul(const Cluster &cluster, const ProductShape &shape,
                         bool transposesA, bool transposesB,
                         double cachedShare) {
  constexpr int64_t kTaskSide = 1024, kBlockDepth = 256, kTileRows = 12;
  CoreWork work(cluster);
  auto matrices = double(shape.calls * shape.batch);
  auto m = double(shape.m), n = double(shape.n), k = double(shape.k);

  // The longer side is cut until each thread has a task, and each task packs
  // its own operands.
  double down = countBlocks(shape.m, kTaskSide);
  double across = countBlocks(shape.n, kTaskSide);
  double mostDown = countBlocks(shape.m, kTileRows);
  double mostAcross = countBlocks(shape.n, 2 * kLanes);
  while (matrices * down * across < work.threads &&
         down * across < mostDown * mostAcross)
    ++(across == mostAcross || (down < mostDown && m / down > n / across)
           ? down
           : across);
  auto getPacking = [](bool transposed) {
    return transposed ? CpuUnit::TransposedElement : CpuUnit::PackedElement;
  };
  work.add(getPacking(transposesA), matrices * m * k * across);
  work.add(getPacking(transposesB), matrices * n * k * down);
  work.add(CpuUnit::SummedElement,
           matrices * m * n * countBlocks(shape.k, kBlockDepth));
  work.add(CpuUnit::StreamedByte, shape.bytes * (1 - cachedShare));
  work.addFlops(2 * matrices * m * roundUp(shape.n, kLanes) * k,
                getProductRate(cluster, shape.operandBytes));
  // With tasks to spare, the runtime cuts them so that all threads end at once.
  return work.finish(std::min(matrices * down * across, work.threads));
}

double cpu::timeProduct(const Cluster &cluster, const ProductShape &shape) {
  return timeMatmul(cluster, shape, /*transposesA=*/false,
                    /*transposesB=*/false, /*cachedShare=*/0);
}

double cpu::timeCall(const Cluster &cluster, exec::MatmulOp op) {
  ProductShape shape = ProductShape::of(op);
  // The runtime joins the runs of each group, and reads its matrix once.
  if (int64_t groups = op.getShape().front(); shape.calls > groups) {
    int64_t &rows = op.getTransposeA() ? shape.k : shape.m;
    int64_t matrixBytes = op.getTransposeA()
                              ? shape.m * shape.n * shape.resultBytes
                              : shape.k * shape.n * shape.operandBytes;
    shape.bytes -= double(shape.calls - groups) * double(matrixBytes);
    rows = llvm::divideCeilSigned(rows * shape.calls, groups);
    shape.calls = groups;
  }
  return timeMatmul(cluster, shape, op.getTransposeA(), op.getTransposeB(),
                    getCachedShare(op));
}

/// The search takes the cluster's rate of products for a bound.
static double atMostPeak(const Cluster &cluster, double seconds, double flops,
                         int64_t operandBytes) {
  return std::max(seconds, flops / getProductRate(cluster, operandBytes));
}

double cpu::timeCall(const Cluster &cluster, exec::ConvolutionOp op) {
  constexpr int64_t kUnfoldedLanes = 8, kTaskRows = 256, kTaskColumns = 256;
  ProductShape shape = ProductShape::of(op);
  bool isFilter = op.getKind() == ConvolutionKind::Filter;
  CoreWork work(cluster);
  work.add(isFilter ? CpuUnit::FilterFlop : CpuUnit::ConvolutionFlop,
           shape.getFlops());
  // No vector spans two lines of windows.
  int64_t line = op.getFeatures().back();
  double vectors =
      double(shape.batch) * countBlocks(line, kUnfoldedLanes) / double(line);
  double unfolded = double(shape.n) * double(shape.k);
  work.add(CpuUnit::UnfoldedVector,
           vectors * (unfolded * countBlocks(shape.m, kTaskRows) +
                      double(shape.m) * double(isFilter ? shape.k : shape.n)));
  work.add(CpuUnit::StreamedByte, shape.bytes * (1 - getCachedShare(op)));
  double tasks = double(shape.batch) * countBlocks(shape.m, kLanes) *
                 countBlocks(std::max(shape.n, shape.k), kTaskColumns);
  return atMostPeak(cluster, work.finish(std::min(tasks, work.threads)),
                    shape.getFlops(), shape.operandBytes);
}

double cpu::timeCall(const Cluster &cluster, exec::AttentionOp op) {
  constexpr int64_t kBlockRows = 256;
  AttentionWork shape = AttentionWork::of(op);
  CoreWork work(cluster);
  auto heads = double(shape.heads), keys = double(shape.keys);
  double blocks = countBlocks(shape.rows, kBlockRows);
  double rows = roundUp(shape.rows, kLanes);
  double depth = roundUp(shape.depth, kLanes);
  // A panel of rows visits the keys that any of them sees.
  double seen = std::min(keys * shape.shareInSight + kLanes / 2.0, keys);
  double scores = heads * rows * seen;

  // Cut into tasks that share no sums, the backward pass takes two sweeps.
  bool takesWholeHeads =
      shape.backward &&
      5 * std::ceil(heads / work.threads) * work.threads <= 7 * heads;
  double extraSweeps =
      shape.backward ? double(!takesWholeHeads) + double(shape.biasGrad) : 0;
  double products = shape.backward ? 5 + 2 * extraSweeps : 2;
  work.add(CpuUnit::AttentionFlop, 2 * products * scores * depth);
  work.add(shape.backward ? CpuUnit::ScoreGradient : CpuUnit::Score,
           scores * (1 + extraSweeps));
  work.add(CpuUnit::DroppedScore, shape.dropout * scores * (1 + extraSweeps));
  double vectors = shape.backward ? 4 * rows + 2 * keys : 2 * rows;
  work.add(CpuUnit::AttentionElement,
           heads * depth * (vectors + 2 * blocks * seen));
  work.add(CpuUnit::StreamedByte, shape.bytes * (1 - getCachedShare(op)));
  double seconds = work.finish(
      takesWholeHeads ? heads : std::min(heads * blocks, work.threads));
  return atMostPeak(cluster, seconds,
                    2 * products * shape.countScores() * double(shape.depth),
                    shape.operandBytes);
}

//===----------------------------------------------------------------------===//
// Generated kernels
//===----------------------------------------------------------------------===//

static double countElements(Value tensor) {
  return double(codegen::getNumElements(tensor));
}

/// Functions count by the length of their polynomials, beside that of `exp`.
static void addScalarOp(Operation *op, double count, CoreWork &work) {
  llvm::TypeSwitch<Operation *>(op)
      .Case<arith::DivFOp, math::SqrtOp>(
          [&](auto) { work.add(CpuUnit::Division, count); })
      .Case<math::RsqrtOp>(
          [&](auto) { work.add(CpuUnit::Division, 2 * count); })
      .Case<math::ExpOp, math::Exp2Op>(
          [&](auto) { work.add(CpuUnit::Exponential, count); })
      .Case<math::TanhOp, math::LogOp, math::Log1pOp, math::Log2Op,
            math::ExpM1Op>(
          [&](auto) { work.add(CpuUnit::Exponential, 2 * count); })
      .Case<math::ErfOp, math::SinOp, math::CosOp>(
          [&](auto) { work.add(CpuUnit::Exponential, 4 * count); })
      .Case<math::PowFOp, math::TanOp, math::AtanOp, math::Atan2Op>(
          [&](auto) { work.add(CpuUnit::Exponential, 8 * count); })
      .Case<arith::DivSIOp, arith::DivUIOp, arith::RemSIOp, arith::RemUIOp>(
          [&](auto) { work.add(CpuUnit::ScatteredElement, count); })
      // x86 has no instruction that keeps a NaN from either side.
      .Case<arith::MaximumFOp, arith::MinimumFOp>(
          [&](auto) { work.addOperations(3 * count); })
      .Default([&](Operation *other) {
        work.addOperations(other->getNumOperands() > 0 ? count : 0);
      });
}

/// Whether the lanes of a vector of `op`'s result need elements of its operand
/// `input` that are neither adjacent nor all the same.
static bool scatters(MapOp op, StringRef term, Value input) {
  StringRef resultTerm = op.getParsedIndices().result;
  std::string own = codegen::dropUnitIndices(term, input);
  std::string all = codegen::dropUnitIndices(resultTerm, op);
  if (own.empty() || own == all)
    return false;
  bool isBroadcast = !llvm::is_contained(own, all.back());
  int64_t run = 1;
  for (char index : llvm::reverse(all)) {
    if (isBroadcast ? llvm::is_contained(own, index)
                    : own.empty() || own.back() != index)
      break;
    if (!isBroadcast)
      own.pop_back();
    run *= op.getType().getDimSize(resultTerm.find(index));
  }
  return run < kLanes / 2;
}

/// Returns the number of tasks.
static double addBody(Block &body, CoreWork &work) {
  double elements = 0, rows = INFINITY;
  for (ReduceOp op : body.getOps<ReduceOp>())
    if (codegen::isRowReduction(op))
      rows = std::min(rows, countElements(op));

  double tasks = 0;
  for (Operation &op : body.without_terminator()) {
    double count = countElements(op.getResult(0));
    llvm::TypeSwitch<Operation *>(&op)
        .Case([&](FusionOp part) {
          tasks = std::max(tasks, addBody(*part.getBody(), work));
          count = 0;
        })
        .Case([&](MapOp map) {
          for (Operation &scalar : map.getBody()->without_terminator())
            addScalarOp(&scalar, count, work);
          // Rounding to a 16-bit type is done on the bits.
          if (map.getType().getElementType().isBF16())
            work.addOperations(6 * count);
          Indices indices = map.getParsedIndices();
          for (auto [term, input] :
               llvm::zip(indices.operands, map.getInputs()))
            if (scatters(map, term, input))
              work.add(CpuUnit::ScatteredElement, count);
        })
        .Case([&](ReduceOp reduce) {
          if (codegen::isRowReduction(reduce))
            work.add(CpuUnit::Row, count);
          count = countElements(reduce.getInput());
          work.add(CpuUnit::ReducedElement, count);
        })
        .Case<PoolOp, UnpoolOp>([&](auto pool) {
          work.add(CpuUnit::ScatteredElement,
                   count * double(countVisits(pool)));
        })
        .Case([&](GatherOp gather) {
          int64_t inner =
              codegen::Sections::around(gather.getTable(), gather.getDim())
                  .inner;
          work.add(CpuUnit::ScatteredElement, inner % kLanes ? count : 0);
        })
        .Case([&](ScatterOp scatter) {
          count = countElements(scatter.getUpdates());
          work.add(CpuUnit::ReducedElement, count);
          work.add(CpuUnit::Row, countElements(scatter.getPositions()));
        })
        .Case<PadOp, ConcatOp, IotaOp>([&](auto) { work.addOperations(count); })
        // A view or a slice of a large buffer costs only what is read of it.
        .Case<ReshapeOp, ConstantOp>([&](auto) { count = 0; });
    elements = std::max(elements, count);
  }
  return std::max(tasks, std::min(elements / kTaskElements, rows));
}

double cpu::timeLaunch(const Cluster &cluster, exec::LaunchOp op,
                       exec::KernelOp kernel, double bytes) {
  CoreWork work(cluster);
  double tasks = addBody(*kernel.getBody(), work);
  if (std::optional<FilledRows> rows = findFilledRows(*kernel.getBody()))
    work.skipRows(rows->share);
  double all = 0, fresh = 0, inPlace = 0;
  for (Value buffer : op->getOperands())
    all += double(exec::getBufferBytes(buffer));
  for (Value output : op.getOutputs())
    (llvm::is_contained(op.getInputs(), output) ? inPlace : fresh) +=
        double(exec::getBufferBytes(output));
  // What is written in place has just been read, and nothing waits for it.
  work.addTraffic(bytes * (1 - inPlace / all), bytes * fresh / all,
                  getCachedShare(op));
  return work.finish(tasks);
}

double cpu::timeGenerated(const Cluster &cluster, OpCost cost) {
  CoreWork work(cluster);
  work.addFlops(cost.productFlops, cluster.productFlopsF32);
  work.addOperations(cost.scalarFlops);
  work.addTraffic(cost.bytes, /*written=*/0, /*cachedShare=*/0);
  // Callers add such times up, so they do not grow in steps.
  return work.finish(work.threads);
}
