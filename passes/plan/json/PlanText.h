//===- PlanText.h - A plan before its fields are read -----------*- C++ -*-===//

#ifndef OSLO_PASSES_PLAN_JSON_PLANTEXT_H
#define OSLO_PASSES_PLAN_JSON_PLANTEXT_H

#include "passes/plan/text/JsonText.h"

namespace oslo {

/// `remat` and `swap` in a plan's `layout` sum up its placements, and its
/// splits were chosen for its `tp`. Under this key, the plan has all four once
/// more as they were written, which tells which side was edited.
inline constexpr llvm::StringLiteral kAsWritten = "as_written";

/// Fails unless `text` is a plan of this version.
llvm::Expected<llvm::json::Object> parsePlanText(llvm::StringRef text);

} // namespace oslo

#endif // OSLO_PASSES_PLAN_JSON_PLANTEXT_H
