//===- LayoutWords.h - A layout in words ------------------------*- C++ -*-===//

#ifndef OSLO_PASSES_PLAN_JSON_LAYOUTWORDS_H
#define OSLO_PASSES_PLAN_JSON_LAYOUTWORDS_H

#include "passes/plan/cost/StepTime.h"
#include "passes/plan/text/JsonReader.h"

namespace oslo {

/// As in "16-way data parallel (ZeRO 1) × 4 stages (1f1b)".
std::string describeMesh(const JsonReader &layout);

/// How the batch is cut, and whatever else that leaves out and that matters.
std::vector<std::string> listLayoutNotes(const JsonReader &plan);

/// Whether any group of the ranks that `pin` counts lies on several nodes.
bool crossesNodes(const JsonReader &plan, llvm::StringRef pin);

/// The words for a cause of time in `plans`, each of which has a `layout`.
/// Where only `cp` cuts their samples, the traffic between tiles goes by its
/// name.
llvm::StringRef nameCause(const TimeTerm &term,
                          llvm::ArrayRef<JsonReader> plans);

} // namespace oslo

#endif // OSLO_PASSES_PLAN_JSON_LAYOUTWORDS_H
