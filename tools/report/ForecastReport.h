//===- ForecastReport.h - Sweeps, days and costs as text --------*- C++ -*-===//

#ifndef OSLO_TOOLS_REPORT_FORECASTREPORT_H
#define OSLO_TOOLS_REPORT_FORECASTREPORT_H

#include "passes/plan/text/JsonReader.h"

namespace oslo {

// Both are UTF-8 with ANSI escapes.

/// Empty if `plan` has no forecast.
std::string renderForecast(const JsonReader &plan);
std::string renderSweep(const llvm::json::Value &sweep);

} // namespace oslo

#endif // OSLO_TOOLS_REPORT_FORECASTREPORT_H
