//===- Recorder.h - Everywhere that a step is told --------------*- C++ -*-===//

#ifndef OSLO_RUNTIME_LOG_RECORDER_H
#define OSLO_RUNTIME_LOG_RECORDER_H

#include "runtime/log/EventFile.h"
#include "runtime/log/Progress.h"
#include "runtime/log/StepLog.h"
#include "runtime/support/Stopwatch.h"

namespace oslo::runtime {

/// The log, the event files and the screen. Only the leader has one.
class Recorder {
public:
  /// Forgets what `out` holds of the steps after `stepsDone`.
  Recorder(const std::filesystem::path &out, int64_t stepsDone,
           bool writesEvents, const Progress::Setup &screen);

  /// Gives the line of the log, until the next call. Allocates nothing.
  std::string_view write(const StepRecord &record);
  /// Leaves the screen ready for other output.
  void finish() { progress.finish(); }

private:
  StepLog log;
  std::optional<EventFile> events;
  Progress progress;
  SampleWork work;
  std::vector<Field> fields;
  Stopwatch clock;
};

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_LOG_RECORDER_H
