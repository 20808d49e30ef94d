//===- Summary.h - What every report says of a plan -------------*- C++ -*-===//

#ifndef OSLO_PASSES_PLAN_JSON_SUMMARY_H
#define OSLO_PASSES_PLAN_JSON_SUMMARY_H

#include "passes/plan/text/JsonReader.h"

namespace oslo {

struct Pins;

/// Adds `summary`, which puts the plan's other fields into words.
void addSummary(llvm::json::Object &plan, const Pins &pins);

/// Of a plan that does not fit: in which budgets, and what would do.
std::string describeBudgets(const JsonReader &plan);
/// The same as an error message.
std::string describeShortfall(const JsonReader &plan);

/// Plans whose speeds differ by a smaller share are as fast as each other.
inline constexpr double kSpeedTie = 5e-4;

/// As in "4% slower", "2.50 times as fast" or "as fast", where `base` and
/// `other` are the seconds that the same work takes.
std::string describeSpeed(double base, double other);

/// The causes in which the `time` of the plan `other` differs most from
/// `base`'s, as in "recomputation +1.20 s; compute −310 ms". Empty if none
/// does.
std::string describeTimeGaps(const JsonReader &base, const JsonReader &other);

/// Why `time` has recomputation under `remat=none`; empty if it has none.
std::string explainRegathering(const JsonReader &layout,
                               const JsonReader &time);

} // namespace oslo

#endif // OSLO_PASSES_PLAN_JSON_SUMMARY_H
