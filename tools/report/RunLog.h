//===- RunLog.h - The steps of a run, from its log.jsonl --------*- C++ -*-===//

#ifndef OSLO_TOOLS_REPORT_RUNLOG_H
#define OSLO_TOOLS_REPORT_RUNLOG_H

#include "llvm/ADT/MapVector.h"
#include "llvm/Support/JSON.h"

namespace oslo::report {

struct RunLog {
  /// Leaves out a last line that was cut off. Where the steps go back, as when
  /// logs were joined, the later lines hold. `text` must outlive the result.
  static llvm::Expected<RunLog> parse(llvm::StringRef text);

  /// One value for each step, and NaN where it has none. Empty if no line has
  /// the key.
  llvm::ArrayRef<double> get(llvm::StringRef key) const;

  /// Rising.
  std::vector<int64_t> steps;
  llvm::MapVector<llvm::StringRef, std::vector<double>> columns;
};

/// At most a thousand points, each with the mean and the extremes of the steps
/// that it stands for, so that a spike of one step stays.
llvm::json::Object thinCurves(const RunLog &log);

} // namespace oslo::report

#endif // OSLO_TOOLS_REPORT_RUNLOG_H
