//===- Schedule.h - The rate as a function of the step ----------*- C++ -*-===//

#ifndef OSLO_RUNTIME_CONTROL_SCHEDULE_H
#define OSLO_RUNTIME_CONTROL_SCHEDULE_H

#include "runtime/options/RateOptions.h"

namespace oslo::runtime {

/// Follows the schedulers of transformers. `step` counts from 0, and
/// `totalSteps` matters only if the schedule decays.
double scheduledRate(const RateOptions &options, int64_t step,
                     int64_t totalSteps);

/// Throws `UsageError` if the schedule does not fit a run of that length.
void checkSchedule(const RateOptions &options,
                   std::optional<int64_t> totalSteps);

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_CONTROL_SCHEDULE_H
