//===- HtmlReport.h - A report as one offline page --------------*- C++ -*-===//

#ifndef OSLO_TOOLS_REPORT_HTMLREPORT_H
#define OSLO_TOOLS_REPORT_HTMLREPORT_H

#include "llvm/ADT/StringRef.h"

#include <string>

namespace oslo {

/// The page that draws `json` in a browser. The text must be JSON, but its
/// strings may hold any bytes: what is not UTF-8 is replaced. `kind` is
/// "plan", "comparison" or "run", and decides the views.
std::string renderHtmlReport(llvm::StringRef kind, llvm::StringRef json);

} // namespace oslo

#endif // OSLO_TOOLS_REPORT_HTMLREPORT_H
