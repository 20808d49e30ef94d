//===- ReportFiles.h - A report's forms, written to files -------*- C++ -*-===//

#ifndef OSLO_TOOLS_REPORT_REPORTFILES_H
#define OSLO_TOOLS_REPORT_REPORTFILES_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/Support/Error.h"

namespace oslo {

/// What can be drawn from a plan's JSON, apart from the terminal's text.
struct ReportForm {
  llvm::StringLiteral flag;
  /// How the name of such a file ends, where no flag tells the form.
  llvm::StringLiteral suffix;
  llvm::StringLiteral help;
  llvm::Expected<std::string> (*render)(llvm::StringRef planJson);
};

llvm::ArrayRef<ReportForm> listReportForms();

/// The form with the longest suffix that `path` has. Null stands for text.
const ReportForm *findReportForm(llvm::StringRef path);

/// A file that a command reads or writes, and the flag or words that name it.
struct NamedFile {
  std::string name, path;
};

// Both find out before the work is done, and skip an empty path.

/// Fails if an output would replace an input or another output.
llvm::Error checkDistinct(llvm::ArrayRef<NamedFile> outputs,
                          llvm::ArrayRef<NamedFile> inputs);
/// Leaves nothing behind.
llvm::Error checkWritable(llvm::StringRef path);

/// Null stands for plain text, and "-" for the standard output.
llvm::Error writeReport(const ReportForm *form, llvm::StringRef planJson,
                        llvm::StringRef path);

} // namespace oslo

#endif // OSLO_TOOLS_REPORT_REPORTFILES_H
