//===- Estimate.cpp - The time and memory of a whole plan -----------------===//

#include "passes/plan/cost/Estimate.h"

#include "passes/plan/problem/Trainer.h"

using namespace mlir;
using namespace oslo;

Estimator::Estimator(Measurements &measurements, const Layout &layout)
    : problem(measurements.problem), layout(layout), shape(layout.getShape()),
      model(llvm::cantFail(measurements.getModel(layout))),
      costs(problem, measurements.pins, layout, *model.profile),
      measurements(measurements), hardware(problem, layout) {
  ReserveBuilder builder(problem.request.cluster, layout.mesh, layout.order);
  model.profile->addCommunicators(builder);
  constexpr int64_t kNeighbours = 2;
  builder.addTransfers(std::min(shape.stages - 1, kNeighbours));
  if (problem.request.trainer)
    fixedHeadroom = problem.request.trainer->getFixedBytes(layout);
  reserve = builder.build().getBytes() + fixedHeadroom;
  builder.addCollective(Collective::AllReduce, axisBit(Axis::Pipeline),
                        {0, shape.stages - 1});
  tiedReserve = builder.build().getBytes() + fixedHeadroom;
}

int64_t Estimator::getFixedBytes(ArrayRef<Span> chunks) const {
  return (model.footprint.getTiedElements(chunks) > 0 ? tiedReserve : reserve) +
         shape.microbatches * model.footprint.getInputBytes(chunks) +
         model.footprint.getEdgeBytes(chunks);
}

Estimator::StageSum Estimator::sumStage(int64_t stage, const Cuts &cuts,
                                        ArrayRef<PlacementAttr> placements,
                                        MutableArrayRef<PartLoad> parts) {
  Chunks chunks = getChunks(shape, cuts, stage);
  ArrayRef<Holding> peaks = getPeaks(stage);
  SmallVector<Space> held(peaks.size());
  int64_t transient = 0, ownTransient = 0;
  StageSum sum;
  SmallVector<int64_t> keptHeadroom(peaks.size());
  SmallVector<SmallVector<const CallCost *, 16>, 2> rows;
  for (Span span : chunks)
    rows.emplace_back(span.end - span.begin);
  for (const CallGroup &group : model.footprint.groupCalls(chunks)) {
    for (ArrayRef<size_t> rest = group.calls; !rest.empty();) {
      PlacementAttr placement = placements[rest.front()];
      ArrayRef<size_t> alike = rest.take_while(
          [&](size_t call) { return placements[call] == placement; });
      rest = rest.drop_front(alike.size());
      const CallCost &cost = costs.get(group.kind, placement.getValue());
      for (size_t call : alike)
        rows[group.chunk][call - chunks[group.chunk].begin] = &cost;
      transient = std::max(transient, cost.transientBytes);
      for (auto [at, peak] : llvm::zip_equal(held, peaks))
        at = at + cost.getHeld({peak, group.chunk}) * std::ssize(alike);
      if (!problem.request.trainer)
        continue;
      const Headroom &more = cost.headroom;
      sum.headroom.state = sum.headroom.state + more.state * std::ssize(alike);
      ownTransient =
          std::max(ownTransient, cost.transientBytes - more.transient);
      sum.headroom.transient = transient - ownTransient;
      for (auto [at, peak] : llvm::zip_equal(keptHeadroom, peaks)) {
        at += more.kept * Weights(peak, group.chunk).live * std::ssize(alike);
        sum.headroom.kept = std::max(sum.headroom.kept, at);
      }
    }
  }

  sum.headroom.fixed = fixedHeadroom;
  for (auto [chunk, row] : llvm::enumerate(rows)) {
    int64_t part = shape.getPart(stage, int64_t(chunk));
    PartSum own = sumPart(row, layout, problem.request.cluster.target, part);
    parts[part] = own.load;
    sum.perMicrobatch.add(own.perMicrobatch);
    sum.update.add(own.update);
  }
  if (int64_t tied = model.footprint.getTiedElements(chunks)) {
    int64_t shares = layout.zero > 0 ? layout.mesh.getSize(kReplicaAxes) : 1;
    parts[shape.getPart(stage, 0)].closing +=
        hardware.network
            .getCollective(Collective::AllReduce, axisBit(Axis::Pipeline),
                           sizeof(float) * double(tied) / double(shares),
                           {0, shape.stages - 1})
            .getSeconds();
  }
  sum.bytes = getMost(held) + Space{getFixedBytes(chunks) + transient};
  return sum;
}

void Estimator::addTransfers(const Cuts &cuts,
                             MutableArrayRef<PartLoad> parts) const {
  double drag = 0;
  for (int64_t part = 1; part < shape.getNumParts(); ++part) {
    int64_t from = shape.getStage(part - 1), to = shape.getStage(part);
    if (from == to)
      continue;
    Trip trip = hardware.network.getTransfer(
        double(model.footprint.getCrossingBytes(cuts[part])), from, to);
    parts[part - 1].transfer = trip.getSeconds();
    drag = std::max(drag, trip.multiprocessors);
  }
  for (PartLoad &part : parts) {
    part.drag *= drag;
    part.overlaps = hardware.network.overlaps();
  }
}

double Estimator::sumScalars(AxisSet axes) const {
  return hardware.network.getCollectiveTime(
      Collective::AllReduce, layout.mesh.getActive(axes), sizeof(float));
}

// A step is the schedule played through, and then the longest update.
Estimate Estimator::estimate(ArrayRef<PlacementAttr> placements) {
  Cuts cuts = findCuts(shape, placements);
  std::vector<PartLoad> parts(shape.getNumParts());
  Estimate result;
  StepTime slowest;
  StepTime longestUpdate;
  for (int64_t stage = 0; stage < shape.stages; ++stage) {
    StageSum sum = sumStage(stage, cuts, placements, parts);
    const StepTime &own = sum.perMicrobatch;
    result.stages.push_back(sum.bytes);
    result.headroom.push_back(sum.headroom);
    result.recomputedShares.push_back(
        own.recompute > 0 ? own.recompute / (own.compute + own.recompute) : 0);
    slowest = std::ranges::max(slowest, own, {}, &StepTime::getTotal);
    longestUpdate =
        std::ranges::max(longestUpdate, sum.update, {}, &StepTime::getTotal);
  }
  addTransfers(cuts, parts);

  StepTime &time = result.time;
  time.add(slowest, double(shape.microbatches));
  double rest = std::max(
      0.0, measurements.getPipeline(shape).getSeconds(parts) - time.getTotal());
  // What the first stage waits for of its gathers and sums, all others do too.
  double state = 0;
  for (int64_t chunk = 0; chunk < shape.chunks; ++chunk) {
    const PartLoad &part = parts[shape.getPart(0, chunk)];
    state += part.opening + part.firstForward + part.closing;
  }
  time.pipeline = shape.stages > 1 ? std::max(0.0, rest - state) : 0;
  time.dataParallel += rest - time.pipeline;
  // Of the counts, the norm and the loss.
  constexpr AxisSet kStages = axisBit(Axis::Pipeline);
  time.dataParallel +=
      sumScalars(kReplicaAxes) + sumScalars(kStages | kReplicaAxes);
  time.update += sumScalars(kStages | kStageAxes);
  time.add(longestUpdate);
  return result;
}
