//===- StoredPlans.h - Plans' files, reported as they are -------*- C++ -*-===//

#ifndef OSLO_TOOLS_OSLO_STOREDPLANS_H
#define OSLO_TOOLS_OSLO_STOREDPLANS_H

#include "tools/oslo/ReportFlags.h"

#include "llvm/Support/JSON.h"

namespace oslo {

/// Reports one plan, or sets each of the others beside the first. A folder
/// stands for the plan of its run.
llvm::Error reportStoredPlans(const ReportFlags &flags,
                              llvm::ArrayRef<std::string> paths);

/// What `reportStoredPlans` wrote of several.
llvm::Error reportComparison(const ReportFlags &flags,
                             const llvm::json::Value &comparison);

} // namespace oslo

#endif // OSLO_TOOLS_OSLO_STOREDPLANS_H
