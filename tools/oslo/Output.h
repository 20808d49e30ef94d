//===- Output.h - What commands print and write -----------------*- C++ -*-===//

#ifndef OSLO_TOOLS_OSLO_OUTPUT_H
#define OSLO_TOOLS_OSLO_OUTPUT_H

#include "passes/plan/json/JsonPrinter.h"
#include "tools/report/ReportFiles.h"

namespace oslo {

/// On a terminal, a line that shows for as long as this lasts.
class Progress {
public:
  explicit Progress(const llvm::Twine &text);
  Progress(const Progress &) = delete;
  ~Progress();
};

/// Before the work: fails unless all `outputs` can be written, and spare the
/// `inputs`.
llvm::Error checkOutputs(llvm::ArrayRef<NamedFile> outputs,
                         llvm::ArrayRef<NamedFile> inputs);

/// In colour where that suits.
void printReport(llvm::StringRef report);

/// Prints `report`, and writes `json` to
/// `jsonPath` unless that is empty. "-" prints the JSON in place of the report.
llvm::Error publish(llvm::StringRef report, llvm::StringRef json,
                    llvm::StringRef jsonPath);

} // namespace oslo

#endif // OSLO_TOOLS_OSLO_OUTPUT_H
