//===- RunReport.h - A run on one screen ------------------------*- C++ -*-===//

#ifndef OSLO_TOOLS_REPORT_RUNREPORT_H
#define OSLO_TOOLS_REPORT_RUNREPORT_H

#include "llvm/Support/JSON.h"

namespace oslo {

/// Sets what `readRun` gives beside its plan. The text has ANSI escapes.
llvm::Expected<std::string> renderRunReport(llvm::json::Value run);

} // namespace oslo

#endif // OSLO_TOOLS_REPORT_RUNREPORT_H
