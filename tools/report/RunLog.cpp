//===- RunLog.cpp - The steps of a run, from its log.jsonl ----------------===//

#include "tools/report/RunLog.h"

#include "runtime/support/Text.h"
#include "tools/support/Messages.h"

#include "llvm/ADT/Sequence.h"

#include <cmath>

using namespace llvm;
using namespace oslo;
using namespace oslo::report;

using Fields = SmallVector<std::pair<StringRef, double>, 16>;

/// Reads an object of numbers and nulls. A JSON parser would refuse the NaN and
/// Infinity that other tools write, and take seconds for a million lines.
static bool scanFields(StringRef line, Fields &fields) {
  fields.clear();
  if (!line.consume_front("{") || !line.consume_back("}"))
    return false;
  while (!(line = line.ltrim()).empty()) {
    if (!line.consume_front("\""))
      return false;
    auto [key, rest] = line.split('"');
    if (!(rest = rest.ltrim()).consume_front(":"))
      return false;
    StringRef text;
    std::tie(text, line) = rest.split(',');
    text = text.trim();
    std::optional<double> value =
        text == "null" ? NAN : runtime::parseNumber<double>(text);
    if (!value)
      return false;
    fields.emplace_back(key, *value);
  }
  return true;
}

static std::optional<int64_t> findStep(const Fields &fields) {
  constexpr double kMostSteps = 1e15;
  for (auto [key, value] : fields)
    if (key == "step" && value >= 1 && value < kMostSteps &&
        value == std::floor(value))
      return int64_t(value);
  return std::nullopt;
}

static void addStep(RunLog &log, int64_t step, const Fields &fields) {
  constexpr size_t kMostColumns = 64;
  while (!log.steps.empty() && log.steps.back() >= step)
    log.steps.pop_back();
  log.steps.push_back(step);
  for (std::vector<double> &column : make_second_range(log.columns)) {
    column.resize(log.steps.size());
    column.back() = NAN;
  }
  for (auto [key, value] : fields) {
    auto *column = find_if(
        log.columns, [&](const auto &known) { return known.first == key; });
    if (column != log.columns.end())
      column->second.back() = value;
    else if (key != "step" && log.columns.size() < kMostColumns &&
             json::isUTF8(key))
      (log.columns[key] = std::vector<double>(log.steps.size(), NAN)).back() =
          value;
  }
}

Expected<RunLog> RunLog::parse(StringRef text) {
  RunLog log;
  Fields fields;
  for (int64_t number = 1; !text.empty(); ++number) {
    size_t end = text.find_first_of("\r\n");
    StringRef line = text.take_front(end).trim();
    text = text.substr(end);
    if (!text.consume_front("\r\n"))
      text = text.substr(1);
    bool isCutOff =
        end == StringRef::npos && line.starts_with("{") && !line.ends_with("}");
    std::optional<int64_t> step =
        scanFields(line, fields) ? findStep(fields) : std::nullopt;
    if (step)
      addStep(log, *step, fields);
    else if (!line.empty() && !isCutOff)
      return makeError("line {0} is no step; wanted an object of numbers on "
                       "one line, such as {1}",
                       number, R"({"step": 1, "loss": 2.5})");
  }
  if (!log.steps.empty() && log.get("loss").empty())
    return makeError("no line has a \"loss\"");
  return log;
}

ArrayRef<double> RunLog::get(StringRef key) const {
  const auto *column = columns.find(key);
  if (column == columns.end())
    return {};
  return column->second;
}

static json::Object thinColumn(StringRef key, ArrayRef<double> values,
                               ArrayRef<int64_t> steps, size_t stride) {
  json::Array means, lows, highs, highSteps;
  for (size_t first = 0; first < values.size(); first += stride) {
    double mean = 0, low = INFINITY, high = -INFINITY, count = 0;
    int64_t highStep = 0;
    for (size_t i = first; i < std::min(first + stride, values.size()); ++i) {
      if (!std::isfinite(values[i]))
        continue;
      ++count;
      mean += values[i] / count - mean / count;
      low = std::min(low, values[i]);
      if (values[i] > high)
        std::tie(high, highStep) = std::pair(values[i], steps[i]);
    }
    auto ifAny = [&](json::Value value) { return count > 0 ? value : nullptr; };
    means.push_back(ifAny(mean));
    lows.push_back(ifAny(low));
    highs.push_back(ifAny(high));
    highSteps.push_back(ifAny(highStep));
  }
  json::Object series{{"key", key.str()}, {"mean", std::move(means)}};
  if (stride > 1) {
    series["min"] = std::move(lows);
    series["max"] = std::move(highs);
    series["max_step"] = std::move(highSteps);
  }
  return series;
}

json::Object report::thinCurves(const RunLog &log) {
  constexpr size_t kMostPoints = 1000;
  constexpr std::array kNoCurves{"good_steps", "skipped_steps", "peak_bytes",
                                 "host_bytes", "swapped_bytes", "epoch",
                                 "time",       "samples_per_s", "tokens_per_s",
                                 "mfu"};
  size_t size = log.steps.size();
  size_t stride = std::max<size_t>(1, divideCeil(size, kMostPoints));
  ArrayRef<double> losses = log.get("loss"), norms = log.get("grad_norm");

  json::Array firsts, lasts, overflows, series;
  for (size_t first = 0; first < size; first += stride) {
    size_t end = std::min(first + stride, size);
    firsts.push_back(log.steps[first]);
    lasts.push_back(log.steps[end - 1]);
    overflows.push_back(count_if(seq(first, end), [&](size_t i) {
      return !std::isfinite(losses[i]) ||
             (!norms.empty() && !std::isfinite(norms[i]));
    }));
  }
  SmallVector<StringRef> keys(log.columns.keys());
  std::ranges::sort(
      keys, {}, [](StringRef key) { return std::pair(key != "loss", key); });
  for (StringRef key : keys)
    if (!is_contained(kNoCurves, key))
      series.push_back(thinColumn(key, log.get(key), log.steps, stride));
  return json::Object{{"steps_per_point", stride},
                      {"first_step", std::move(firsts)},
                      {"last_step", std::move(lasts)},
                      {"not_finite", std::move(overflows)},
                      {"series", std::move(series)}};
}
