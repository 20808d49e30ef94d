//===- Forecast.h - The days and the cost of a whole run --------*- C++ -*-===//

#ifndef OSLO_TOOLS_OSLO_FORECAST_H
#define OSLO_TOOLS_OSLO_FORECAST_H

#include "tools/oslo/PlanFlags.h"

#include "llvm/Support/JSON.h"

namespace oslo {

struct ForecastFlags {
  void addTo(Command &command);
  llvm::Error check() const;

  /// The plan's JSON, with a `forecast` if one was asked for and the plan fits.
  llvm::Expected<std::string> plan(const ModelFlags &shape,
                                   const PlanFlags &planning) const;
  /// The same for a plan that has been made.
  llvm::Expected<std::string> withForecast(std::string text) const;

  std::optional<double> tokens, samples;
  /// Of one device for an hour.
  std::optional<double> price;
};

/// Those of one step, if the model of `plan` reads tokens.
std::optional<int64_t> countTokens(const llvm::json::Object &plan);

} // namespace oslo

#endif // OSLO_TOOLS_OSLO_FORECAST_H
