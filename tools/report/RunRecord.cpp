//===- RunRecord.cpp - A run's folder, summed up as JSON ------------------===//

#include "tools/report/RunRecord.h"

#include "passes/plan/cost/StepTime.h"
#include "passes/plan/json/PlanText.h"
#include "passes/plan/text/JsonReader.h"
#include "tools/report/RunLog.h"
#include "tools/support/Files.h"
#include "tools/support/Messages.h"

#include "llvm/ADT/StringSwitch.h"

#include <cmath>
#include <map>

using namespace llvm;
using namespace oslo;
using namespace oslo::report;
using json::Array;
using json::Object;
namespace fs = std::filesystem;

static constexpr int64_t kRunFileVersion = 1;

static bool isFiniteValue(double value) { return std::isfinite(value); }

static std::optional<std::string> stateAfter(StringRef reason) {
  return StringSwitch<std::optional<std::string>>(reason)
      .Cases({"finished", "diverged", "failed"}, reason.str())
      .Cases({"early_stop", "callback", "signal", "time_limit"}, "stopped")
      .Default(std::nullopt);
}

static void addEnding(Object &run, const JsonReader &ended, int64_t steps) {
  std::string reason = ended["reason"].text();
  Object ending{{"step", ended["step"].integer(steps)},
                {"message", ended["message"].text()}};
  run["state"] = ended["reason"].name(stateAfter);
  if (reason == "diverged") {
    run["diverged"] = std::move(ending);
  } else if (reason != "finished") {
    ending["reason"] = reason;
    run["stopped"] = std::move(ending);
  }
}

static void addProgress(Object &run, const RunLog &log,
                        const JsonReader &notes) {
  int64_t steps = log.steps.empty() ? 0 : log.steps.back();
  run["steps"] = steps;
  run["state"] = "unknown";
  if (notes.exists())
    run["state"] = "unfinished";
  if (JsonReader total = notes["total_steps"]; total.exists())
    run["total_steps"] = total.integer();
  // A step that diverges is not logged.
  if (JsonReader ended = notes["ended"];
      ended.exists() && ended["step"].integer(steps) <=
                            steps + (ended["reason"].text() == "diverged"))
    addEnding(run, ended, steps);
  Array resumed;
  for (const JsonReader &start : notes["starts"].items())
    if (start.integer() > 1 && start.integer() <= steps)
      resumed.push_back(start.integer());
  run["resumed_at"] = std::move(resumed);

  ArrayRef<double> losses = log.get("loss"), norms = log.get("grad_norm");
  run["skipped_steps"] =
      norms.empty() ? 0 : count_if(zip_equal(losses, norms), [](auto step) {
        return std::isfinite(std::get<0>(step)) &&
               !std::isfinite(std::get<1>(step));
      });
  // The trainer stops before it would log such a loss, but other tools may not.
  size_t finite = losses.rend() - find_if(reverse(losses), isFiniteValue);
  if (!run.get("diverged") && finite < losses.size())
    run["diverged"] = Object{{"step", log.steps[finite]},
                             {"message", "no later loss is finite"}};
  if (run.get("diverged"))
    run["state"] = "diverged";
  if (finite == 0)
    return;
  const double *least = min_element(losses, [](double a, double b) {
    return std::isfinite(a) && (!std::isfinite(b) || a < b);
  });
  run["loss"] = Object{{"first", *find_if(losses, isFiniteValue)},
                       {"last", losses[finite - 1]},
                       {"least", *least},
                       {"least_step", log.steps[least - losses.begin()]}};
}

static void addValidation(Object &run, const RunLog &log,
                          const JsonReader &notes) {
  Array metrics;
  for (const auto &[key, values] : log.columns) {
    if (!key.starts_with("val_"))
      continue;
    double sign = key.ends_with("accuracy") ? -1 : 1;
    std::optional<size_t> best, last;
    for (auto [i, value] : enumerate(values)) {
      if (!std::isfinite(value))
        continue;
      last = i;
      if (!best || sign * value < sign * values[*best])
        best = i;
    }
    if (best && last)
      metrics.push_back(Object{{"key", key.str()},
                               {"last", values[*last]},
                               {"last_step", log.steps[*last]},
                               {"best", values[*best]},
                               {"best_step", log.steps[*best]}});
  }
  if (!metrics.empty())
    run["validation"] = std::move(metrics);
  if (JsonReader best = notes["best"]; best.exists())
    run["kept_best"] =
        Object{{"key", best["key"].text()}, {"step", best["step"].integer()}};
}

static void addStalls(Object &run, const RunLog &log) {
  auto total = [&](const Twine &key) {
    double sum = 0;
    for (double seconds : log.get(key.str()))
      sum += seconds > 0 && std::isfinite(sum + seconds) ? seconds : 0;
    return sum;
  };
  // The other stalls are a part of the step's time.
  double whole = total("step_s") + total("save_stall_s");
  if (log.get("data_stall_s").empty() || !std::isnormal(whole))
    return;
  Object stalls;
  for (StringRef cause : {"data", "swap", "save"})
    stalls[cause] = std::min(1.0, total(cause + "_stall_s") / whole);
  run["stalls"] = std::move(stalls);
}

/// The first of the steps that ran under the folder's plan.
static size_t findPlannedSteps(const RunLog &log, const JsonReader &notes) {
  return lower_bound(log.steps, notes["plan_since"].integer(1)) -
         log.steps.begin();
}

/// A start touches pages and loads code, and a profile adds its marks. Such
/// steps count only if there are no others.
static void addSpeed(Object &run, const RunLog &log, const JsonReader &notes,
                     const JsonReader &plan) {
  enum Quality { Steady, Profiled, Cold };
  std::vector<int64_t> starts{1};
  for (const JsonReader &start : notes["starts"].items())
    starts.push_back(start.integer());
  int64_t first = notes["profile"]["first_step"].integer(0),
          last = notes["profile"]["last_step"].integer(0);
  std::map<Quality, std::vector<double>> samples;
  ArrayRef<double> seconds = log.get("step_s");
  for (size_t i = findPlannedSteps(log, notes); i < seconds.size(); ++i) {
    int64_t step = log.steps[i];
    if (std::isnormal(seconds[i]) && seconds[i] > 0)
      samples[is_contained(starts, step)      ? Cold
              : first <= step && step <= last ? Profiled
                                              : Steady]
          .push_back(seconds[i]);
  }
  if (samples.empty())
    return;
  auto &[quality, times] = *samples.begin();
  sort(times);
  auto quantile = [&](double share) {
    double place = share * double(times.size() - 1);
    return std::lerp(times[size_t(place)], times[size_t(std::ceil(place))],
                     place - std::floor(place));
  };
  double median = quantile(0.5);
  Object speed{{"timed_steps", times.size()},
               {"timed", std::array{"steady", "profiled", "first"}[quality]},
               {"step_seconds", median},
               {"fast_seconds", quantile(0.1)},
               {"slow_seconds", quantile(0.9)}};
  if (plan.exists()) {
    JsonReader model = plan["model"];
    speed["samples_per_second"] = model["batch"].number() / median;
    if (model["tokens"].exists())
      speed["tokens_per_second"] = model["tokens"].number() / median;
    speed["mfu"] =
        plan["mfu"].number() * plan["step_seconds"].number() / median;
  }
  run["speed"] = std::move(speed);
}

static void addMemory(Object &run, const RunLog &log, const JsonReader &notes) {
  constexpr double kMostBytes = 1e18;
  Object memory;
  for (StringRef key : {"peak_bytes", "host_bytes"}) {
    ArrayRef<double> values = log.get(key);
    int64_t most = 0;
    for (size_t i = findPlannedSteps(log, notes); i < values.size(); ++i)
      if (values[i] > double(most) && values[i] < kMostBytes)
        most = int64_t(values[i]);
    memory[key] = most;
  }
  if (memory.getInteger("peak_bytes") == 0)
    return;
  Array stages;
  for (const JsonReader &stage : notes["stages"].items())
    stages.push_back(Object{{"peak_bytes", stage["peak_bytes"].integer()},
                            {"host_bytes", stage["host_bytes"].integer()}});
  memory["stages"] = std::move(stages);
  run["memory"] = std::move(memory);
}

/// The mean of `times` by cause. A trace cannot tell kernels that run again
/// from the others, so they are `compute` on both sides.
static Object averageCauses(ArrayRef<JsonReader> times) {
  std::map<std::string, double> sums;
  auto add = [&](StringRef key) {
    for (const JsonReader &time : times)
      sums[key == "recompute" ? "compute" : key.str()] +=
          time[key].exists() ? time[key].number() / double(times.size()) : 0;
  };
  for (const TimeTerm &term : kTimeTerms)
    add(term.key);
  add("data");
  Object causes;
  double total = 0;
  for (const auto &[key, seconds] : sums) {
    causes[key] = seconds;
    total += seconds;
  }
  return Object{{"seconds", total},
                {"busy_seconds", std::max(0.0, total - sums["pipeline"])},
                {"time", std::move(causes)}};
}

/// Whether a kind of slice is work of its own, and no wait for other work.
static std::optional<bool> isWork(StringRef kind) {
  return StringSwitch<std::optional<bool>>(kind)
      .Cases({"kernel", "traffic"}, true)
      .Cases({"wait", "host"}, false)
      .Default(std::nullopt);
}

static Array listLongestWork(const JsonReader &rank) {
  constexpr size_t kMostRows = 24;
  Array rows;
  for (const JsonReader &row : rank["work"].items())
    if (row["kind"].name(isWork) && rows.size() < kMostRows)
      rows.push_back(Object{{"name", row["name"].text()},
                            {"kind", row["kind"].text()},
                            {"calls", row["calls"].integer()},
                            {"seconds", row["seconds"].number()},
                            {"bytes", row["bytes"].integer()}});
  return rows;
}

static Object describeProfile(const JsonReader &profile,
                              const JsonReader &plan) {
  std::map<int64_t, std::vector<JsonReader>> ranksOfStage;
  for (const JsonReader &rank : profile["ranks"].items())
    ranksOfStage[rank["stage"].integer()].push_back(rank);
  std::vector<JsonReader> planned = plan["stages"].items();
  Array stages;
  size_t busiest = 0;
  double mostBusy = 0;
  for (const auto &[index, ranks] : ranksOfStage) {
    Array numbers;
    std::vector<JsonReader> times;
    for (const JsonReader &rank : ranks) {
      numbers.push_back(rank["rank"].integer());
      times.push_back(rank["time"]);
    }
    Object measured = averageCauses(times);
    if (double busy = measured.getNumber("busy_seconds").value_or(0);
        busy > mostBusy)
      std::tie(mostBusy, busiest) = std::pair(busy, stages.size());
    Object stage{{"ranks", std::move(numbers)},
                 {"measured", std::move(measured)},
                 {"work", listLongestWork(ranks.front())}};
    if (index < std::ssize(planned) && planned[index]["time"].exists())
      stage["predicted"] = averageCauses(planned[index]["time"]);
    stages.push_back(std::move(stage));
  }
  return Object{{"first_step", profile["first_step"].integer()},
                {"last_step", profile["last_step"].integer()},
                {"busiest_stage", busiest},
                {"stages", std::move(stages)}};
}

static Expected<Object> parseRunFile(StringRef text) {
  Expected<json::Value> value = parseJsonText(text);
  if (!value)
    return value.takeError();
  Object *fields = value->getAsObject();
  if (!fields || fields->getInteger("version") != kRunFileVersion)
    return makeError("wanted what a trainer writes, with \"version\": {0}",
                     kRunFileVersion);
  if (std::optional<StringRef> device = fields->getString("device");
      device && device != "cpu" && device != "cuda")
    return makeError(R"(device is "{0}", wanted "cpu" or "cuda")", *device);
  return std::move(*fields);
}

static Error refuseFile(const fs::path &path, const std::string &problem) {
  return makeError(
      "cannot read \"{0}\": {1}; move it away to get a report without it",
      path.string(), problem);
}

/// Null if there is no such file.
static Expected<json::Value>
readIfPresent(const fs::path &path, Expected<Object> (*parse)(StringRef)) {
  if (!pathExists(path))
    return nullptr;
  Expected<std::string> text = readText(path);
  if (!text)
    return text.takeError();
  Expected<Object> fields = parse(*text);
  if (!fields)
    return refuseFile(path, toString(fields.takeError()));
  return std::move(*fields);
}

static std::string nameFolder(const fs::path &folder) {
  std::error_code ignored;
  std::string name = fs::canonical(folder, ignored).filename();
  return json::isUTF8(name) ? name : json::fixUTF8(name);
}

Expected<Object> oslo::readRun(const fs::path &folder) {
  fs::path logPath = folder / "log.jsonl", planPath = folder / "plan.json",
           notesPath = folder / "run.json";
  if (!pathExists(logPath))
    return makeError(
        "\"{0}\" is no run, as it has no log.jsonl; name {1}", folder.string(),
        pathExists(planPath) ? "its plan.json for the plan alone"
                             : "the --out folder of a training run, or a plan");
  Expected<std::string> text = readText(logPath);
  if (!text)
    return text.takeError();
  Expected<RunLog> log = RunLog::parse(*text);
  if (!log)
    return makeError("cannot read \"{0}\": {1}", logPath.string(),
                     toString(log.takeError()));
  Expected<json::Value> planJson = readIfPresent(planPath, parsePlanText);
  if (!planJson)
    return planJson.takeError();
  Expected<json::Value> notesJson = readIfPresent(notesPath, parseRunFile);
  if (!notesJson)
    return notesJson.takeError();

  std::string planProblem, notesProblem;
  JsonReader plan(*planJson, planProblem), notes(*notesJson, notesProblem);
  Object run{{"version", kRunReportVersion},
             {"kind", "run"},
             {"name", nameFolder(folder)},
             {"curves", thinCurves(*log)}};
  if (notes.exists() || plan.exists()) {
    run["device"] =
        (notes.exists() ? notes["device"] : plan["cluster"]["target"]).text();
    run["ranks"] =
        (notes.exists() ? notes["ranks"] : plan["cluster"]["devices"])
            .integer();
  }
  addProgress(run, *log, notes);
  addValidation(run, *log, notes);
  addSpeed(run, *log, notes, plan);
  addStalls(run, *log);
  addMemory(run, *log, notes);
  if (!notes["profile"]["ranks"].items().empty())
    run["profile"] = describeProfile(notes["profile"], plan);
  if (!planProblem.empty())
    return refuseFile(planPath, planProblem);
  if (!notesProblem.empty())
    return refuseFile(notesPath,
                      StringRef(notesProblem).split('.').second.str());
  if (plan.exists())
    run["plan"] = std::move(*planJson);
  return run;
}
