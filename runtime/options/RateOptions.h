//===- RateOptions.h - The learning rate over a run -------------*- C++ -*-===//

#ifndef OSLO_RUNTIME_OPTIONS_RATEOPTIONS_H
#define OSLO_RUNTIME_OPTIONS_RATEOPTIONS_H

#include "runtime/options/Flag.h"

namespace oslo::runtime {

enum class RateSchedule : uint8_t { Constant, Linear, Cosine };

struct RateOptions {
  double peak = 1e-4;
  RateSchedule schedule = RateSchedule::Constant;
  int64_t warmupSteps = 0;

  FlagGroup flags();
};

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_OPTIONS_RATEOPTIONS_H
