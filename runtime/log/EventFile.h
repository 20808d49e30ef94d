//===- EventFile.h - The log as TensorBoard reads it ------------*- C++ -*-===//

#ifndef OSLO_RUNTIME_LOG_EVENTFILE_H
#define OSLO_RUNTIME_LOG_EVENTFILE_H

#include "runtime/log/StepRecord.h"
#include "runtime/support/File.h"

namespace oslo::runtime {

/// Each start of a run adds a file, which opens by telling the reader to forget
/// the steps that are now taken again.
class EventFile {
public:
  EventFile(const std::filesystem::path &folder, int64_t stepsDone,
            double time);

  /// One scalar for each finite field. Readers see them on return.
  void append(int64_t step, double time, std::span<const Field> fields);

  /// Removes the files of an earlier run, and no others.
  static void removeAll(const std::filesystem::path &folder);

private:
  void write(int64_t step, double time, int field, std::string_view content);

  File file;
  uint64_t size = 0;
  std::string value, summary, event, record;
};

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_LOG_EVENTFILE_H
