//===- TextReport.h - A plan on one screen ----------------------*- C++ -*-===//

#ifndef OSLO_TOOLS_REPORT_TEXTREPORT_H
#define OSLO_TOOLS_REPORT_TEXTREPORT_H

#include "llvm/Support/JSON.h"

namespace oslo {

/// Says what the plan chose, what it is predicted to cost, and why the others
/// lost. The text is UTF-8 with ANSI styles. With `isFull`, nothing is folded
/// or left out to keep to one screen.
llvm::Expected<std::string> renderTextReport(llvm::json::Value plan,
                                             bool isFull = false);

} // namespace oslo

#endif // OSLO_TOOLS_REPORT_TEXTREPORT_H
