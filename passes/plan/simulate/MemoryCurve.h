//===- MemoryCurve.h - A stage's memory over simulated time -----*- C++ -*-===//

#ifndef OSLO_PASSES_PLAN_SIMULATE_MEMORYCURVE_H
#define OSLO_PASSES_PLAN_SIMULATE_MEMORYCURVE_H

#include "passes/plan/cost/KernelTimes.h"
#include "passes/plan/simulate/Occupancy.h"
#include "passes/plan/simulate/Simulation.h"

namespace oslo {

struct MemorySample {
  double seconds = 0;
  LiveBytes live;
};

struct MemoryCurve {
  /// Each is the fullest moment from its time to the next one's: on the device,
  /// and apart from that on the host.
  std::vector<MemorySample> samples;
  /// The first of the fullest moments, and the sample that it lies in.
  double peakSeconds = 0;
  size_t peakSample = 0;
};

/// `played` must have a timeline, which tells when a stage's ops begin. Within
/// one of those, moments are as far apart as their kernels take. No sample but
/// the last is shorter than `resolution`.
std::vector<MemoryCurve> traceMemory(exec::ProgramOp program,
                                     const Simulation &played,
                                     const KernelTimes &kernels,
                                     Occupancy &occupancy, double resolution);

} // namespace oslo

#endif // OSLO_PASSES_PLAN_SIMULATE_MEMORYCURVE_H
