//===- Forecast.cpp - The days and the cost of a whole run ----------------===//

#include "tools/oslo/Forecast.h"

#include "passes/plan/json/JsonPrinter.h"
#include "tools/oslo/Compilation.h"
#include "tools/support/Messages.h"

#include "llvm/ADT/StringExtras.h"

#include <cmath>

using namespace llvm;
using namespace oslo;

static Store storeCount(std::optional<double> &place) {
  return [&place](StringRef value) {
    constexpr double kMost = 1e18;
    double scale = 1;
    for (auto [suffix, factor] :
         {std::pair("k", 1e3), {"m", 1e6}, {"b", 1e9}, {"g", 1e9}, {"t", 1e12}})
      if (scale == 1 && value.consume_back_insensitive(suffix))
        scale = factor;
    double number = 0;
    bool isNumber = to_float(value.rtrim(), number);
    place = std::round(number * scale);
    return isNumber && number * scale >= 1 && place <= kMost
               ? ""
               : "a count from 1 to 1e18, such as 15T, 300B or 1e12";
  };
}

void ForecastFlags::addTo(Command &command) {
  auto storePrice = [store = storePositive(price)](StringRef value) {
    constexpr double kMost = 1e12;
    value.consume_front("$");
    double number = 0;
    return to_float(value, number) && number <= kMost && store(value).empty()
               ? ""
               : "a number above 0, such as 2.50";
  };
  Flags flags{
      {"--tokens", "N", storeCount(tokens),
       "predict the days for this many, such as 15T or 300B"},
      {"--samples", "N", storeCount(samples),
       "likewise, for a run that is counted in samples"},
      {"--price", "X", storePrice,
       "predict the cost, at this price for a device-hour"},
  };
  append_range(command.flags, flags);
}

Error ForecastFlags::check() const {
  if (tokens && samples)
    return wrongUsage("--tokens and --samples both give the length of the run; "
                      "drop one of them");
  return Error::success();
}

std::optional<int64_t> oslo::countTokens(const json::Object &plan) {
  const json::Object &model = *plan.getObject("model");
  if (std::optional<int64_t> count = model.getInteger("tokens"))
    return count;
  if (std::optional<int64_t> sequence = model.getInteger("seq"))
    return *sequence * *model.getInteger("batch");
  return std::nullopt;
}

Expected<std::string> ForecastFlags::withForecast(std::string text) const {
  constexpr double kHour = 3600, kDay = 24 * kHour;
  json::Object plan = parseWithoutDetail(text);
  std::optional<int64_t> stepTokens = countTokens(plan);
  if (tokens && !stepTokens)
    return makeError("--tokens needs a model that reads tokens, and this one "
                     "does not; use --samples");
  if (!*plan.getBoolean("fits") || !(tokens || samples || price))
    return text;

  auto devices = double(*plan.getObject("cluster")->getInteger("devices"));
  auto batch = double(*plan.getObject("model")->getInteger("batch"));
  double stepSeconds = *plan.getNumber("step_seconds");
  double stepHours = devices * stepSeconds / kHour;
  json::Object forecast;
  if (price) {
    forecast["price"] = *price;
    if (stepTokens)
      forecast["cost_per_billion_tokens"] =
          *price * stepHours * 1e9 / double(*stepTokens);
    else
      forecast["cost_per_million_samples"] = *price * stepHours * 1e6 / batch;
  }
  if (tokens || samples) {
    double steps =
        std::ceil(tokens ? *tokens / double(*stepTokens) : *samples / batch);
    forecast[tokens ? "tokens" : "samples"] =
        int64_t(tokens ? *tokens : *samples);
    forecast["steps"] = int64_t(steps);
    forecast["days"] = steps * stepSeconds / kDay;
    forecast["device_hours"] = steps * stepHours;
    if (price)
      forecast["cost"] = steps * stepHours * *price;
  }
  return withField(text, "forecast", std::move(forecast));
}

Expected<std::string> ForecastFlags::plan(const ModelFlags &shape,
                                          const PlanFlags &planning) const {
  Expected<Compilation> compilation = Compilation::start(shape, planning);
  if (!compilation)
    return compilation.takeError();
  Expected<std::string> text = compilation->plan();
  if (!text)
    return text.takeError();
  return withForecast(std::move(*text));
}
