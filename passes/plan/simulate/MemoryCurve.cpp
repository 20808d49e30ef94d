//===- MemoryCurve.cpp - A stage's memory over simulated time -------------===//

#include "passes/plan/simulate/MemoryCurve.h"

using namespace mlir;
using namespace oslo;

namespace {
/// Takes moments in order, and keeps the fullest of those that lie close.
class Thinner {
public:
  explicit Thinner(double resolution) : resolution(resolution) {}

  void add(double seconds, const LiveBytes &live);
  MemoryCurve finish(double seconds);

private:
  void closeAt(double seconds);
  void emit(const MemorySample &sample);

  double resolution;
  MemoryCurve curve;
  MemorySample open;
  /// The moment that was added last.
  LiveBytes latest;
  int64_t peakBytes = 0;
};

/// All the moments of a routine, those of its callees included, at the times
/// that its kernels alone would give them.
struct Moments {
  std::vector<MemorySample> samples;
  double seconds = 0;
  size_t peak = 0;
};

class MemoryTracer {
public:
  MemoryTracer(const KernelTimes &kernels, Occupancy &occupancy,
               double resolution)
      : kernels(kernels), occupancy(occupancy), resolution(resolution) {}

  MemoryCurve trace(exec::StageOp op, const StageSimulation &played,
                    double stepSeconds);

private:
  const Moments &getMoments(const Occupancy::Body &body,
                            ArrayRef<Occupancy::Tenancy> tenancies);

  const KernelTimes &kernels;
  Occupancy &occupancy;
  double resolution;
  std::map<std::pair<const Occupancy::Body *, const Occupancy::Tenancy *>,
           Moments>
      known;
};
} // namespace

void Thinner::emit(const MemorySample &sample) {
  if (curve.samples.empty() || curve.samples.back().live != sample.live)
    curve.samples.push_back(sample);
}

/// A brief peak must not seem to last through a long moment that follows it.
void Thinner::closeAt(double seconds) {
  emit(open);
  if (seconds >= open.seconds + 2 * resolution)
    emit({open.seconds + resolution, latest});
}

void Thinner::add(double seconds, const LiveBytes &live) {
  if (seconds >= open.seconds + resolution) {
    closeAt(seconds);
    open = {seconds, live};
  }
  if (live.getTotal() > open.live.getTotal())
    open.live.device = live.device;
  open.live.host = std::max(open.live.host, live.host);
  latest = live;
  if (live.getTotal() > peakBytes) {
    peakBytes = live.getTotal();
    curve.peakSeconds = seconds;
  }
}

MemoryCurve Thinner::finish(double seconds) {
  closeAt(seconds);
  curve.peakSample = std::ranges::max_element(curve.samples, {},
                                              [](const MemorySample &sample) {
                                                return sample.live.getTotal();
                                              }) -
                     curve.samples.begin();
  return std::move(curve);
}

const Moments &
MemoryTracer::getMoments(const Occupancy::Body &body,
                         ArrayRef<Occupancy::Tenancy> tenancies) {
  auto [entry, isNew] = known.try_emplace({&body, tenancies.data()});
  Moments &moments = entry->second;
  if (!isNew)
    return moments;
  auto add = [&](double seconds, const LiveBytes &live) {
    moments.samples.push_back({moments.seconds + seconds, live});
    if (live.getTotal() > moments.samples[moments.peak].live.getTotal())
      moments.peak = moments.samples.size() - 1;
  };
  for (auto [index, step] : llvm::enumerate(body.steps)) {
    LiveBytes own = step.live;
    for (const Occupancy::Tenancy &part : tenancies) {
      if (part.isVacant(index)) {
        own[Contents::Activations] -= part.bytes;
        own[Contents::Vacant] += part.bytes;
      }
    }
    if (!step.callee || step.callee->steps.empty()) {
      add(0, own);
      moments.seconds += kernels.getTime(step.op, occupancy.symbols).seconds;
      continue;
    }
    const Moments &inner = getMoments(*step.callee, {});
    for (MemorySample sample : inner.samples)
      add(sample.seconds, sample.live += own);
    moments.seconds += inner.seconds;
  }
  return moments;
}

/// Of each step, and of the end. A step that takes no time begins with the
/// next.
static std::vector<double> findStarts(const Occupancy::Body &stage,
                                      const StageSimulation &played,
                                      double stepSeconds) {
  DenseMap<Operation *, double> reached;
  for (auto [op, seconds] : played.reached)
    reached.try_emplace(op, seconds);
  std::vector<double> starts(stage.steps.size() + 1, stepSeconds);
  for (size_t step = stage.steps.size(); step-- > 0;)
    starts[step] = reached.lookup_or(stage.steps[step].op, starts[step + 1]);
  return starts;
}

MemoryCurve MemoryTracer::trace(exec::StageOp op, const StageSimulation &played,
                                double stepSeconds) {
  const Occupancy::Body &stage = occupancy.getBody(*op.getBody());
  std::vector<double> starts = findStarts(stage, played, stepSeconds);
  Thinner thinner(resolution);
  for (auto [index, step] : llvm::enumerate(stage.steps)) {
    double start = starts[index], length = starts[index + 1] - start;
    if (!step.callee || step.callee->steps.empty()) {
      thinner.add(start, step.live);
      continue;
    }
    const Moments &task =
        getMoments(*step.callee, occupancy.getTenancies(stage, index));
    double stretch = task.seconds > 0 ? length / task.seconds : 0;
    ArrayRef<MemorySample> samples = task.samples;
    if (length < resolution)
      samples = samples.slice(task.peak, 1);
    for (MemorySample sample : samples)
      thinner.add(start + stretch * sample.seconds, sample.live += step.live);
  }
  return thinner.finish(stepSeconds);
}

std::vector<MemoryCurve> oslo::traceMemory(exec::ProgramOp program,
                                           const Simulation &played,
                                           const KernelTimes &kernels,
                                           Occupancy &occupancy,
                                           double resolution) {
  MemoryTracer tracer(kernels, occupancy, resolution);
  std::vector<MemoryCurve> curves;
  for (auto [op, stage] :
       llvm::zip(program.getOps<exec::StageOp>(), played.stages))
    curves.push_back(tracer.trace(op, stage, played.seconds));
  return curves;
}
