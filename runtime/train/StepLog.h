//===- StepLog.h - The record of a run, in log.jsonl ------------*- C++ -*-===//

#ifndef OSLO_RUNTIME_TRAIN_STEPLOG_H
#define OSLO_RUNTIME_TRAIN_STEPLOG_H

#include "runtime/support/File.h"

namespace oslo::runtime {

struct StepRecord {
  int64_t step = 0; ///< Counts from 1.
  double loss = 0, gradNorm = 0, learningRate = 0, seconds = 0;
  uint64_t peakBytes = 0;
};

class StepLog {
public:
  /// Keeps the first `stepsDone` steps of an existing log, and drops the rest.
  StepLog(const std::filesystem::path &path, int64_t stepsDone);

  /// Readers see the line on return. Its numbers must be finite.
  void append(const StepRecord &record);

private:
  File file;
  uint64_t size = 0;
};

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_TRAIN_STEPLOG_H
