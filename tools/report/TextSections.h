//===- TextSections.h - The parts of a plan's text --------------*- C++ -*-===//

#ifndef OSLO_TOOLS_REPORT_TEXTSECTIONS_H
#define OSLO_TOOLS_REPORT_TEXTSECTIONS_H

#include "passes/plan/text/JsonReader.h"

namespace oslo::report {

inline constexpr int kBarWidth = 24;

/// As in "over dp, tp".
std::string describeAxes(const JsonReader &axes);

// Each starts with an empty line, or is empty. `isFull` is as for the report.

std::string drawMemory(const JsonReader &plan, bool isFull);
std::string drawRunnersUp(const JsonReader &plan, bool isFull);
/// Of a plan's `versus`, or of a comparison of files.
std::string drawComparison(const JsonReader &comparison);

} // namespace oslo::report

#endif // OSLO_TOOLS_REPORT_TEXTSECTIONS_H
