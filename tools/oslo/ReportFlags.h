//===- ReportFlags.h - The flags that say where a report goes ---*- C++ -*-===//

#ifndef OSLO_TOOLS_OSLO_REPORTFLAGS_H
#define OSLO_TOOLS_OSLO_REPORTFLAGS_H

#include "tools/oslo/Command.h"
#include "tools/report/ReportFiles.h"

namespace oslo {

struct ReportFlags {
  void addTo(Command &command);

  /// Empty if the flag of that form, such as "--json", was not given.
  llvm::StringRef getPath(llvm::StringRef flag) const;

  /// Before the work: fails unless these files, and the command's
  /// `otherOutputs`, can all be written and spare the `inputs`.
  llvm::Error checkFiles(llvm::ArrayRef<NamedFile> inputs,
                         llvm::ArrayRef<NamedFile> otherOutputs = {}) const;

  /// Writes the files that were asked for, and prints `text` unless one of
  /// them takes the standard output.
  llvm::Error publish(llvm::StringRef text, llvm::StringRef planJson) const;

  /// One for each of `listReportForms`.
  std::vector<NamedFile> files;
  bool isFull = false, listsActivations = false;
};

/// Publishes a plan's JSON, and only then fails if the plan does not fit.
llvm::Error reportPlan(const ReportFlags &flags,
                       llvm::Expected<std::string> text);

} // namespace oslo

#endif // OSLO_TOOLS_OSLO_REPORTFLAGS_H
