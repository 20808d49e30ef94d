//===- RateOptions.h - The learning rate over a run -------------*- C++ -*-===//

#ifndef OSLO_RUNTIME_OPTIONS_RATEOPTIONS_H
#define OSLO_RUNTIME_OPTIONS_RATEOPTIONS_H

#include "runtime/options/Flag.h"

namespace oslo::runtime {

enum class RateSchedule : uint8_t { Constant, Linear, Cosine, Wsd, Plateau };
enum class DecayShape : uint8_t { Linear, Cosine, OneMinusSqrt };

/// With the defaults of torch's ReduceLROnPlateau.
struct PlateauOptions {
  double factor = 0.1, threshold = 1e-4;
  int64_t patience = 10, cooldown = 0;
};

struct RateOptions {
  double peak = 1e-4, least = 0;
  RateSchedule schedule = RateSchedule::Constant;
  int64_t warmupSteps = 0;
  /// Of warmup-stable-decay. A tenth of the run if absent.
  std::optional<int64_t> decaySteps;
  DecayShape decayShape = DecayShape::Cosine;
  PlateauOptions plateau;
  /// The last flag given that only that schedule obeys.
  std::string_view wsdFlag, plateauFlag;

  /// Whether a rate depends on the length of the run.
  bool decays() const {
    return schedule != RateSchedule::Constant &&
           schedule != RateSchedule::Plateau;
  }
  FlagGroup flags();
};

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_OPTIONS_RATEOPTIONS_H
