//===- Comparison.h - Plans side by side ------------------------*- C++ -*-===//

#ifndef OSLO_TOOLS_REPORT_COMPARISON_H
#define OSLO_TOOLS_REPORT_COMPARISON_H

#include "llvm/Support/JSON.h"

namespace oslo {

/// The keys of a stage's `memory`.
inline constexpr llvm::StringLiteral kMemoryKinds[] = {
    "parameters", "gradients", "optimizer", "activations", "reserve"};

struct ComparedPlan {
  /// At the head of a column, and in a sentence.
  std::string name, subject;
  /// Its file, or the pins that were asked for.
  std::string origin;
  /// Null if there is an `error`, which says why it could not be planned.
  llvm::json::Value plan = nullptr;
  std::string error = "";
};

/// Sets each of `rivals` beside `base`, as under a plan's `versus`. Fails if a
/// plan lacks a figure.
llvm::Expected<llvm::json::Object>
comparePlans(const ComparedPlan &base, llvm::ArrayRef<ComparedPlan> rivals);

/// Of a comparison that is no part of a plan. The text has ANSI styles.
llvm::Expected<std::string> renderComparison(llvm::json::Value comparison);

} // namespace oslo

#endif // OSLO_TOOLS_REPORT_COMPARISON_H
