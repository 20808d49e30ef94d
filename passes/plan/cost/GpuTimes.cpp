//===- GpuTimes.cpp - How long a GPU takes for a shape --------------------===//
//
// docs/accuracy.md gives the measurements behind the constants.
//
//===----------------------------------------------------------------------===//

#include "passes/plan/cost/GpuTimes.h"

#include <cmath>

using namespace oslo;

static double getBandwidth(const Cluster &cluster) {
  return cluster.memoryBandwidth * cluster.memoryEfficiency;
}

/// The peak counts a fused multiply-add twice, and most instructions are none.
static double getInstructionRate(const Cluster &cluster) {
  return cluster.scalarFlops / 2;
}

static double countParts(double whole, double part) {
  return std::ceil(whole / part);
}

static double roundUp(double size, double step) {
  return countParts(size, step) * step;
}

double gpu::getProductRate(const Cluster &cluster, int64_t operandBytes) {
  return cluster.productEfficiency *
         (operandBytes > 2 ? cluster.productFlopsF32 : cluster.productFlops16);
}

double gpu::timeGenerated(const Cluster &cluster, OpCost cost) {
  double instructions = cost.scalarFlops + cost.productFlops / 2;
  return cluster.launchLatency +
         std::max(instructions / getInstructionRate(cluster),
                  cost.bytes / getBandwidth(cluster));
}

//===----------------------------------------------------------------------===//
// Products
//===----------------------------------------------------------------------===//

namespace {
/// The part of C that one multiprocessor works on at a time.
struct Tile {
  double rows, columns;
};
} // namespace

constexpr Tile kTiles[] = {{256, 128}, {128, 256}, {128, 128}, {256, 64},
                           {64, 256},  {128, 64},  {64, 128},  {64, 64},
                           {256, 32},  {32, 256},  {32, 32},   {256, 16},
                           {16, 256}};

/// A small tile loads more for each multiply-add, and waits for the L2 cache.
/// Units that work in f32 are slow enough to be fed at a quarter of the reuse.
static double getTileShare(const ProductShape &shape, Tile tile) {
  auto getReuse = [](Tile tile) {
    return tile.rows * tile.columns / (tile.rows + tile.columns);
  };
  double needed = getReuse(kTiles[0]) / (shape.operandBytes > 2 ? 4 : 1);
  return std::sqrt(std::min(getReuse(tile) / needed, 1.0));
}

/// Tensor cores are fed 16 bytes at a time, or else by slower kernels.
static double getAlignmentShare(const ProductShape &shape) {
  constexpr double kLoadBytes = 16;
  return shape.operandBytes > 2
             ? 1
             : std::sqrt(std::min(double(shape.alignment) / kLoadBytes, 1.0));
}

/// Of one call's arithmetic. Tiles run in waves, and a wave that is not full
/// takes as long as one that is.
static double timeWaves(const Cluster &cluster, const ProductShape &shape,
                        Tile tile) {
  // What a tile takes of k at a time, and the steps that fill its pipeline.
  constexpr double kStep = 32, kFillSteps = 2;
  auto units = double(cluster.multiprocessors);
  double stepSeconds = 2 * tile.rows * tile.columns * kStep * units /
                       (gpu::getProductRate(cluster, shape.operandBytes) *
                        getTileShare(shape, tile) * getAlignmentShare(shape));
  double steps = countParts(double(shape.k), kStep);
  double tiles = double(shape.batch) * countParts(double(shape.m), tile.rows) *
                 countParts(double(shape.n), tile.columns);
  double whole = countParts(tiles, units) * (steps + kFillSteps) * stepSeconds;

  // Where the tiles leave most of the device idle, each sum may be split, and a
  // further kernel adds up the parts.
  double splits = std::floor(units / tiles);
  if (splits < 2)
    return whole;
  double parts = splits * double(shape.batch * shape.m * shape.n);
  return std::min(
      whole, (countParts(steps, splits) + kFillSteps) * stepSeconds +
                 gpu::timeGenerated(cluster, {.bytes = sizeof(float) * parts}));
}

double gpu::timeProduct(const Cluster &cluster, const ProductShape &shape) {
  // Of the time that its traffic would take alone, what a product does not
  // hide: tiles wait for their first loads and last stores, and the memory
  // draws on the same power as the arithmetic.
  constexpr double kExposedTraffic = 0.55;
  auto calls = double(shape.calls);
  // Matrices far smaller than any tile go through plain loops, which load two
  // elements for each multiply-add.
  double arithmetic = 2 * shape.getFlops() /
                      std::min(getInstructionRate(cluster),
                               getProductRate(cluster, shape.operandBytes));
  for (Tile tile : kTiles)
    arithmetic = std::min(arithmetic, calls * timeWaves(cluster, shape, tile));
  double traffic = shape.bytes / getBandwidth(cluster);
  return calls * cluster.launchLatency +
         std::max(arithmetic + kExposedTraffic * traffic, traffic);
}

double gpu::timeConvolution(const Cluster &cluster, const ProductShape &shape,
                            bool channelsLast) {
  double seconds = timeProduct(cluster, shape);
  // Tensor cores want the channels last, and otherwise cuDNN copies each
  // tensor.
  bool isDepthwise = shape.m == 1;
  if (shape.operandBytes == 2 && !isDepthwise && !channelsLast)
    seconds += 3 * timeGenerated(cluster, {.bytes = 2 * shape.bytes / 3});
  return seconds;
}

//===----------------------------------------------------------------------===//
// Attention
//===----------------------------------------------------------------------===//

/// The exponential, maximum and sums of one score take as long as this many
/// FLOPs of the products. The backward kernels have no maximum to track.
constexpr double kSoftmaxFlops = 120;

namespace {
/// A kernel whose blocks each hold `blockRows` of one side, and stream the
/// other side past them.
struct Sweep {
  int64_t held, streamed;
  double blockRows, products, softmaxFlops;
};
} // namespace

static double getAttentionRate(const Cluster &cluster, int64_t operandBytes) {
  double products = gpu::getProductRate(cluster, operandBytes);
  if (operandBytes > 2)
    return products / 2;
  // The cluster's figure is for the forward pass at depth 128.
  constexpr double kFlops = 2 * 2 * 128;
  return std::min(products, cluster.attentionEfficiency *
                                cluster.productFlops16 *
                                (1 + kSoftmaxFlops / kFlops));
}

static double timeSweep(const Cluster &cluster, const AttentionWork &work,
                        Sweep sweep) {
  // Loading and storing a block's own rows takes as long as streaming these.
  constexpr double kEdgeRows = 128;
  constexpr double kDepthStep = 16;
  auto units = double(cluster.multiprocessors);
  double flopsPerScore =
      2 * sweep.products * roundUp(double(work.depth), kDepthStep) +
      sweep.softmaxFlops + (work.dropout ? kSoftmaxFlops : 0);
  double rowSeconds = sweep.blockRows * flopsPerScore * units /
                      getAttentionRate(cluster, work.operandBytes);
  auto streamed = double(sweep.streamed);
  // Tiles on the edge of a mask are computed whole.
  double mean =
      std::min(streamed * work.shareInSight + sweep.blockRows / 2, streamed);
  double longest = std::min(2 * mean, streamed);
  double blocks =
      double(work.heads) * countParts(double(sweep.held), sweep.blockRows);
  // Where blocks differ, the short ones fill the last wave.
  double waves = longest > mean ? blocks / units : countParts(blocks, units);
  return rowSeconds * std::max(waves * (mean + kEdgeRows), longest + kEdgeRows);
}

double gpu::timeAttention(const Cluster &cluster, const AttentionWork &work) {
  constexpr double kForwardRows = 128, kBackwardRows = 64;
  // For the gradients of queries, of keys and values, and of the bias.
  const Sweep backward[] = {
      {work.rows, work.keys, kBackwardRows, 3, kSoftmaxFlops / 2},
      {work.keys, work.rows, kBackwardRows, 4, kSoftmaxFlops / 2},
      {work.rows, work.keys, kBackwardRows, 2, kSoftmaxFlops / 2}};
  const Sweep forward{work.rows, work.keys, kForwardRows, 2, kSoftmaxFlops};
  llvm::ArrayRef<Sweep> sweeps(forward);
  if (work.backward)
    sweeps = llvm::ArrayRef(backward).drop_back(work.biasGrad ? 0 : 1);
  double arithmetic = 0;
  for (Sweep sweep : sweeps)
    arithmetic += timeSweep(cluster, work, sweep);
  return double(sweeps.size()) * cluster.launchLatency +
         std::max(arithmetic, work.bytes / getBandwidth(cluster));
}
