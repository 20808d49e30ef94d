//===- Candidates.h - The layouts that the pins allow -----------*- C++ -*-===//

#ifndef OSLO_PASSES_PLAN_CANDIDATES_H
#define OSLO_PASSES_PLAN_CANDIDATES_H

#include "passes/plan/Plan.h"

namespace oslo {

/// A stage's table, and so the time to compile it, grows with their number.
inline constexpr int64_t kMaxMicrobatches = 1 << 16;

/// Layouts that differ only in the size of a micro-batch, ascending.
using LayoutFamily = llvm::SmallVector<Layout>;

/// At least one family, or why the pins allow none.
llvm::Expected<std::vector<LayoutFamily>> listLayouts(const Problem &problem);

} // namespace oslo

#endif // OSLO_PASSES_PLAN_CANDIDATES_H
