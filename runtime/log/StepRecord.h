//===- StepRecord.h - What is known of a step -------------------*- C++ -*-===//

#ifndef OSLO_RUNTIME_LOG_STEPRECORD_H
#define OSLO_RUNTIME_LOG_STEPRECORD_H

#include <cmath>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

namespace oslo::program {
struct Program;
} // namespace oslo::program

namespace oslo::runtime {

/// A number under a key of the log.
struct Statistic {
  std::string_view key;
  double value = 0;
};

struct StepRecord {
  int64_t step = 0; ///< Counts from 1.
  double loss = 0, gradNorm = 0, learningRate = 0, seconds = 0;
  int64_t samples = 0;
  int64_t epoch = 0; ///< Counts from 0, but in the log from 1.
  /// Whether its batch was the epoch's last, and the last that there is.
  bool endsEpoch = false, endsData = false;
  /// Seconds of waiting, on the rank that waited longest.
  double dataStall = 0, swapStall = 0, saveStall = 0;
  uint64_t swappedBytes = 0, peakBytes = 0, hostBytes = 0;
  /// The scale that the step ran at, and the counts after it.
  std::optional<float> lossScale = std::nullopt;
  int64_t goodSteps = 0, skippedSteps = 0;
  /// The model's own, and those of a validation after the step.
  std::span<const Statistic> statistics = {}, validation = {};

  /// Whether its gradients overflowed, so that it changed nothing.
  bool isSkipped() const { return !std::isfinite(gradNorm); }
};

/// What one sample amounts to, by the plan. Zero where it does not say.
struct SampleWork {
  double tokens = 0;
  /// Its FLOPs, at the peak of all devices.
  double idealSeconds = 0;

  static SampleWork of(const program::Program &program);
};

struct Field {
  std::string_view key;
  double value;
  int digits;
};

/// Replaces `fields` by the record's, in the order of the log.
void listFields(const StepRecord &record, const SampleWork &work, double time,
                std::vector<Field> &fields);

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_LOG_STEPRECORD_H
