//===- StepSettings.h - The run-time values of one step ---------*- C++ -*-===//

#ifndef OSLO_RUNTIME_OPTIM_STEPSETTINGS_H
#define OSLO_RUNTIME_OPTIM_STEPSETTINGS_H

#include "runtime/optim/LossScaling.h"
#include "runtime/options/FitOptions.h"
#include "runtime/program/Program.h"

namespace oslo::runtime {

/// All settings but the coordinates. `step` counts from 0.
program::Settings stepSettings(const FitOptions &options,
                               program::Optimizer optimizer, int64_t step,
                               double rate, int64_t samples,
                               const LossScaling &scaling = {});

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_OPTIM_STEPSETTINGS_H
