//===- HtmlReport.h - A report as one offline page --------------*- C++ -*-===//

#ifndef OSLO_TOOLS_REPORT_HTMLREPORT_H
#define OSLO_TOOLS_REPORT_HTMLREPORT_H

#include "llvm/ADT/StringRef.h"

#include <string>

namespace oslo {

/// What a page shows, which decides its views.
enum class Document { Plan, Comparison, Run };

/// The page that draws `json` in a browser. The text must be JSON, but its
/// strings may hold any bytes: what is not UTF-8 is replaced.
std::string renderHtmlReport(Document kind, llvm::StringRef json);

} // namespace oslo

#endif // OSLO_TOOLS_REPORT_HTMLREPORT_H
