//===- StepLog.h - The record of a run, in log.jsonl ------------*- C++ -*-===//

#ifndef OSLO_RUNTIME_LOG_STEPLOG_H
#define OSLO_RUNTIME_LOG_STEPLOG_H

#include "runtime/log/StepRecord.h"
#include "runtime/support/File.h"

namespace oslo::runtime {

class StepLog {
public:
  /// Keeps the first `stepsDone` steps of an existing log, and drops the rest.
  StepLog(const std::filesystem::path &path, int64_t stepsDone);

  /// Readers see the line on return. Gives it, until the next call.
  std::string_view append(std::span<const Field> fields);

private:
  File file;
  uint64_t size = 0;
  std::string line;
};

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_LOG_STEPLOG_H
