//===- TraceReport.h - A plan's step in Chrome's trace format ---*- C++ -*-===//

#ifndef OSLO_TOOLS_REPORT_TRACEREPORT_H
#define OSLO_TOOLS_REPORT_TRACEREPORT_H

#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"

namespace oslo {

/// The predicted step, with a process for each stage and a thread for each of
/// its streams. Takes a plan, or a run that holds one, and fails if that has no
/// `detail.timeline`.
llvm::Expected<std::string> renderTrace(llvm::StringRef planJson);

} // namespace oslo

#endif // OSLO_TOOLS_REPORT_TRACEREPORT_H
