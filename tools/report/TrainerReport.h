//===- TrainerReport.h - Another trainer's settings -------------*- C++ -*-===//

#ifndef OSLO_TOOLS_REPORT_TRAINERREPORT_H
#define OSLO_TOOLS_REPORT_TRAINERREPORT_H

#include "passes/plan/text/JsonReader.h"

#include "llvm/Support/Error.h"

namespace oslo {

/// The terminal's section; empty for a plan that was not made with `--for`.
std::string renderTrainer(const JsonReader &plan);

/// The file of settings alone; empty if the plan does not fit.
llvm::Expected<std::string> renderSettings(llvm::StringRef planJson);

} // namespace oslo

#endif // OSLO_TOOLS_REPORT_TRAINERREPORT_H
