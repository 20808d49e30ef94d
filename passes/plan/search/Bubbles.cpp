//===- Bubbles.cpp - How long the stages of a shape idle ------------------===//

#include "passes/plan/search/Bubbles.h"

#include "passes/plan/cost/Estimate.h"
#include "passes/plan/search/Polish.h"
#include "passes/plan/search/TimeCuts.h"

using namespace mlir;
using namespace oslo;

static double getTotal(const PartSeconds &seconds) {
  return seconds.forward + seconds.get(Work::Backward);
}

static void add(PartSeconds &sum, const PartSeconds &seconds, double times) {
  sum.forward += times * seconds.forward;
  sum.inputGrads += times * seconds.inputGrads;
  sum.weightGrads += times * seconds.weightGrads;
}

void Bubbles::setCalls(const Layout &plain) {
  Estimator estimator(measurements, plain);
  footprint = &estimator.model.footprint;
  auto getPasses = [&](const CallGroup &group) {
    const Variant &variant = *estimator.costs.getFastest(group.kind).variant;
    return PartSeconds{variant.forward.seconds, variant.inputGrads.seconds,
                       variant.weightGrads.seconds};
  };
  double whole = 0;
  for (const CallGroup &group : footprint->getAllCalls())
    whole += double(group.calls.size()) * getTotal(getPasses(group));
  calls.resize(measurements.problem.calls.size());
  for (const CallGroup &group : footprint->getAllCalls())
    for (size_t call : group.calls)
      add(calls[call], getPasses(group), 1 / whole);
}

/// As a share of a micro-batch's seconds, and rounded down so that many meshes
/// have the same.
static double getTransferShare(const Pace &pace) {
  constexpr double kNegligible = 0.01;
  double share = pace.transfer / getTotal(pace.whole);
  return share * double(pace.shape.getNumParts()) > kNegligible
             ? std::exp2(std::floor(std::log2(share)))
             : 0;
}

Bubbles::Key Bubbles::getKey(const Pace &pace) {
  auto [schedule, stages, chunks, microbatches] = pace.shape;
  return {schedule, stages, chunks, microbatches, getTransferShare(pace)};
}

double Bubbles::getIdle(const Pace &pace, std::vector<PartLoad> parts) const {
  double transfer = getTransferShare(pace);
  for (PartLoad &part : parts)
    part.transfer = transfer;
  return measurements.getPipeline(pace.shape).getSeconds(parts) -
         double(pace.shape.microbatches) / double(pace.shape.stages);
}

// A longer pipeline with as many micro-batches for each stage waits no less.
double Bubbles::getIdleOfEqualParts(Pace pace) {
  constexpr int64_t kMostStages = 8;
  PipelineShape &shape = pace.shape;
  if (shape.stages > kMostStages && shape.microbatches >= shape.stages) {
    pace.transfer *= double(shape.stages) / kMostStages;
    shape.microbatches = shape.microbatches / shape.stages * kMostStages;
    shape.stages = kMostStages;
  }
  auto [known, isNew] = idleOfEqualParts.try_emplace(getKey(pace));
  if (isNew) {
    PartLoad equal;
    for (const PartSeconds &call : calls)
      add(equal, call, 1 / double(shape.getNumParts()));
    known->second = getIdle(pace, std::vector(shape.getNumParts(), equal));
  }
  return known->second;
}

// A large table takes long to play, so there only the slowest stage counts.
double Bubbles::getIdleOfCuts(const Pace &pace, double ofEqualParts) const {
  constexpr int64_t kMostTasks = 4096;
  PipelineShape shape = pace.shape;
  double least = INFINITY;
  TimeCutter cutter(shape, *footprint, llvm::map_to_vector(calls, getTotal),
                    measurements.problem.cutPlaces, pinnedCuts);
  for (const Cuts &cuts : cutter.listCuts()) {
    if (cuts.empty())
      continue;
    if (countPlayedTasks(shape) > kMostTasks) {
      double slowest = 0;
      for (int64_t stage = 0; stage < shape.stages; ++stage)
        slowest =
            std::max(slowest, cutter.getSeconds(getChunks(shape, cuts, stage)));
      least = std::min(least, ofEqualParts +
                                  double(shape.microbatches) *
                                      (slowest - 1.0 / double(shape.stages)));
      continue;
    }
    std::vector<PartLoad> parts(shape.getNumParts());
    for (auto [index, part] : llvm::enumerate(parts))
      for (size_t call = cuts[index]; call < cuts[index + 1]; ++call)
        add(part, calls[call], 1);
    least = std::min(least, getIdle(pace, std::move(parts)));
  }
  return least;
}

// Other meshes weigh the calls a little differently, so only half of what whole
// calls add to the wait of equal parts is counted.
bool Bubbles::sharpen(const Pace &pace) {
  PipelineShape shape = pace.shape;
  if (calls.empty() || shape.stages == 1 || idleShares.contains(getKey(pace)))
    return false;
  double equal = getIdleOfEqualParts(pace);
  double cut = getIdleOfCuts(pace, equal);
  idleShares[getKey(pace)] = std::min(
      cut, canPolish(measurements.problem, shape) ? equal : (equal + cut) / 2);
  return true;
}

// Equal stages wait for a micro-batch to pass one part of each other stage.
// Stages that get shorter along the pipeline save at most half of their wait.
double Bubbles::getLeastSeconds(const Pace &pace) const {
  PipelineShape shape = pace.shape;
  PartSeconds whole = pace.whole;
  auto stages = double(shape.stages);
  double all = getTotal(whole);
  bool defers =
      shape.schedule == Schedule::ZeroBubble || shape.schedule == Schedule::V;
  double idle = (defers ? whole.forward : all) * (stages - 1) /
                double(shape.getNumParts());
  if (auto played = idleShares.find(getKey(pace)); played != idleShares.end())
    idle = std::max(idle, played->second * all);
  // With few micro-batches, the way of one through all parts takes longer.
  double way = all - (defers ? whole.weightGrads : 0);
  return std::max(canPolish(measurements.problem, shape) ? idle / 2 : idle,
                  way - all * double(shape.microbatches) / stages);
}
