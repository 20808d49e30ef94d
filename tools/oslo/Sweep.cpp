//===- Sweep.cpp - One plan for each of several values --------------------===//

#include "tools/oslo/Sweep.h"

#include "passes/plan/problem/LayoutPins.h"
#include "passes/plan/text/Bytes.h"
#include "tools/oslo/Output.h"
#include "tools/report/ForecastReport.h"
#include "tools/support/Messages.h"

#include "llvm/ADT/StringExtras.h"

using namespace llvm;
using namespace oslo;

constexpr int64_t kSweepVersion = 1;
constexpr size_t kMaxRows = 1000;
constexpr std::array<StringRef, 5> kKeys{"devices", "batch", "seq", "memory",
                                         "cluster"};

//===----------------------------------------------------------------------===//
// The flag
//===----------------------------------------------------------------------===//

void Sweep::addTo(Command &command) {
  command.flags.push_back(
      {"--sweep", "KEY=A,B,...", storeEach(texts),
       "a table of plans over devices, batch, seq, memory or\n"
       "cluster; may be repeated, for every combination"});
}

static Expected<json::Value> parseValue(StringRef key, StringRef text) {
  auto needs = [&](StringRef wanted) {
    return wrongUsage("--sweep " + key + " needs " + wanted +
                      " for each value, but got '" + text + "'");
  };
  if (key == "cluster") {
    if (text.empty())
      return needs("a cluster");
    return json::fixUTF8(text);
  }
  if (key == "memory") {
    if (std::optional<int64_t> bytes = expectedToOptional(parseBytes(text)))
      return *bytes;
    return needs("a size such as 70GiB");
  }
  std::optional<int64_t> size;
  if (StringRef wanted = storeSize(size)(text); !wanted.empty())
    return needs(wanted);
  return *size;
}

static Expected<Sweep::Axis> parseAxis(StringRef text) {
  auto [key, values] = text.split('=');
  if (!is_contained(kKeys, key) || values.empty())
    return wrongUsage("--sweep needs one of " + join(kKeys, ", ") +
                      " and its values, as in devices=8,16,32, but got '" +
                      text + "'" +
                      (values.empty() ? "" : suggestName(key, kKeys)));
  Sweep::Axis axis{key, {}};
  for (StringRef word : split(values, ',')) {
    Expected<json::Value> value = parseValue(key, word.trim());
    if (!value)
      return value.takeError();
    if (!is_contained(axis.values, *value))
      axis.values.push_back(std::move(*value));
  }
  return axis;
}

Error Sweep::check(const ModelFlags &shape, const PlanFlags &planning) {
  if (empty())
    return Error::success();
  if (!planning.planFile.empty() || planning.report.listsActivations)
    return wrongUsage("--sweep searches for many plans; drop --plan and "
                      "--list-activations, which are about one");
  for (const NamedFile &file : planning.report.files)
    if (!file.path.empty() && file.name != "--json")
      return wrongUsage("--sweep searches for many plans; drop " + file.name +
                        ", which draws one");
  if (planning.report.isFull)
    return wrongUsage("--sweep searches for many plans; drop --full, which is "
                      "about one");
  StringMap<bool> isFixed{{"batch", shape.batch.has_value()},
                          {"seq", shape.sequence.has_value()},
                          {"memory", !planning.memory.empty()},
                          {"cluster", !planning.cluster.empty()}};
  size_t rows = 1;
  for (const std::string &text : texts) {
    Expected<Axis> axis = parseAxis(text);
    if (!axis)
      return axis.takeError();
    if (any_of(axes, [&](const Axis &other) { return other.key == axis->key; }))
      return wrongUsage("--sweep " + axis->key +
                        " is given twice; list its values in one flag");
    if (isFixed.lookup(axis->key))
      return wrongUsage("--sweep " + axis->key + " takes the place of --" +
                        axis->key + "; drop one of them");
    rows *= axis->values.size();
    if (rows > kMaxRows)
      return wrongUsage("the sweep would have over " + Twine(kMaxRows) +
                        " rows; give fewer values");
    axes.push_back(std::move(*axis));
  }
  return Error::success();
}

//===----------------------------------------------------------------------===//
// The rows
//===----------------------------------------------------------------------===//

/// The last axis changes fastest.
static std::vector<json::Object> listCombinations(ArrayRef<Sweep::Axis> axes) {
  std::vector<json::Object> all(1);
  for (const Sweep::Axis &axis : axes)
    for (const json::Object &outer : std::exchange(all, {}))
      for (const json::Value &value : axis.values)
        all.emplace_back(outer)[axis.key] = value;
  return all;
}

static std::string resizeCluster(StringRef cluster, int64_t devices) {
  if (auto [name, count] = cluster.rsplit(':'); all_of(count, isDigit))
    cluster = name;
  return formatv("{0}:{1}", cluster.empty() ? "local" : cluster, devices);
}

static Expected<json::Object> planRow(const json::Object &values,
                                      ModelFlags shape, PlanFlags planning,
                                      const ForecastFlags &forecast) {
  if (std::optional<int64_t> batch = values.getInteger("batch"))
    shape.batch = batch;
  if (std::optional<int64_t> sequence = values.getInteger("seq"))
    shape.sequence = sequence;
  if (std::optional<int64_t> bytes = values.getInteger("memory"))
    planning.memory = std::to_string(*bytes);
  if (std::optional<StringRef> cluster = values.getString("cluster"))
    planning.cluster = *cluster;
  if (std::optional<int64_t> devices = values.getInteger("devices"))
    planning.cluster = resizeCluster(planning.cluster, *devices);

  planning.withDetail = false;
  Expected<std::string> text = forecast.plan(shape, planning);
  if (!text)
    return text.takeError();
  json::Object plan = parseWithoutDetail(*text);

  const json::Object &model = *plan.getObject("model");
  const json::Object &cluster = *plan.getObject("cluster");
  json::Object row{{"model", *model.get("name")},
                   {"cluster", *cluster.get("name")},
                   {"pins", spellLayoutPins(plan)}};
  auto copy = [&](const json::Object &from, ArrayRef<StringRef> keys) {
    for (StringRef key : keys)
      if (const json::Value *value = from.get(key))
        row[key] = *value;
  };
  copy(model, {"parameters", "batch", "seq", "dtype"});
  copy(cluster, {"devices", "target"});
  copy(plan, {"fits", "layout", "step_seconds", "mfu", "peak_bytes",
              "budget_bytes", "host_bytes", "least_budget_bytes",
              "least_host_budget_bytes", "needs_both_budgets", "forecast"});
  double seconds = *plan.getNumber("step_seconds");
  row["samples_per_second"] = *model.getNumber("batch") / seconds;
  if (std::optional<int64_t> tokens = countTokens(plan))
    row["tokens_per_second"] = double(*tokens) / seconds;
  return row;
}

Error Sweep::run(const ModelFlags &shape, const PlanFlags &planning,
                 const ForecastFlags &forecast) const {
  std::vector<json::Object> combinations = listCombinations(axes);
  json::Array rows;
  std::vector<std::string> errors;
  bool anyFits = false;
  for (json::Object &values : combinations) {
    Progress progress(
        formatv("planning {0} of {1}", rows.size() + 1, combinations.size()));
    json::Object row;
    if (Error error =
            planRow(values, shape, planning, forecast).moveInto(row)) {
      errors.push_back(json::fixUTF8(toString(std::move(error))));
      row = json::Object{{"fits", false}, {"error", errors.back()}};
    }
    anyFits |= *row.getBoolean("fits");
    row["values"] = std::move(values);
    rows.push_back(std::move(row));
  }
  bool allFailed = errors.size() == rows.size();
  // Then the cause is not what was swept.
  if (allFailed && all_equal(errors))
    return createStringError(errors.front());

  json::Array keys;
  for (const Axis &axis : axes)
    keys.push_back(axis.key);
  json::Value sweep = json::Object{{"version", kSweepVersion},
                                   {"swept", std::move(keys)},
                                   {"rows", std::move(rows)}};
  if (Error error = publish(renderSweep(sweep), printJson(sweep),
                            planning.report.getPath("--json")))
    return error;
  if (allFailed)
    return makeError("no row of the sweep could be planned; for the first, {0}",
                     errors.front());
  if (!anyFits)
    return make_error<StatusError>(ExitStatus::NoPlanFits,
                                   "no plan fits in any row of the sweep");
  return Error::success();
}
