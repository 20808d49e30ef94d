//===- StoredFigures.h - A plan's file, read for its figures ----*- C++ -*-===//

#ifndef OSLO_TOOLS_REPORT_STOREDFIGURES_H
#define OSLO_TOOLS_REPORT_STOREDFIGURES_H

#include "llvm/Support/JSON.h"

namespace oslo {

/// Fails unless the figures of `plan` agree with one another, and its choices
/// are still those that they were worked out for.
llvm::Error checkStoredFigures(const llvm::json::Value &plan);

/// What a document is that is no plan, as in "a sweep"; empty if unknown.
llvm::StringRef nameOtherDocument(const llvm::json::Value &json);

} // namespace oslo

#endif // OSLO_TOOLS_REPORT_STOREDFIGURES_H
