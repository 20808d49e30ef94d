//===- StepLog.h - The record of a run, in log.jsonl ------------*- C++ -*-===//

#ifndef OSLO_RUNTIME_TRAIN_STEPLOG_H
#define OSLO_RUNTIME_TRAIN_STEPLOG_H

#include "runtime/support/File.h"
#include "runtime/train/LossScaling.h"

#include <span>

namespace oslo::runtime {

struct Statistic {
  std::string_view key;
  double value = 0;
};

struct StepRecord {
  int64_t step = 0; ///< Counts from 1.
  double loss = 0, gradNorm = 0, learningRate = 0, seconds = 0;
  uint64_t peakBytes = 0, hostBytes = 0;
  /// The scale that the step ran at, and the counts after it.
  LossScaling scaling = {};
  std::span<const Statistic> statistics = {};
  int64_t samples = 0;
  /// Seconds for which the step waited for its batch.
  double dataStall = 0;
  int64_t epoch = 0; ///< Counts from 0.
  /// Whether its batch was the epoch's last, and the last that there is.
  bool endsEpoch = false, endsData = false;

  /// Whether its gradients overflowed, so that it changed nothing.
  bool isSkipped() const { return !std::isfinite(gradNorm); }
};

class StepLog {
public:
  /// Keeps the first `stepsDone` steps of an existing log, and drops the rest.
  StepLog(const std::filesystem::path &path, int64_t stepsDone);

  /// Readers see the line on return. Its loss must be finite.
  void append(const StepRecord &record);

private:
  File file;
  uint64_t size = 0;
  std::string line;
};

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_TRAIN_STEPLOG_H
