//===- RunFile.cpp - What log.jsonl does not say, in run.json -------------===//

#include "runtime/train/RunFile.h"

#include "runtime/profile/Profiler.h"
#include "runtime/save/Output.h"
#include "runtime/support/File.h"
#include "runtime/support/Limits.h"
#include "runtime/support/SavedText.h"

#include <mutex>
#include <nlohmann/json.hpp>

namespace oslo::runtime {

namespace fs = std::filesystem;
using Json = nlohmann::json;

static constexpr int kRunFileVersion = 1;

struct RunFile::Contents {
  Json run;
};

static std::mutex writing;
/// Whose run.json this process has written. A failure outlasts the `RunFile`.
static fs::path ledFolder;

static void writeRun(const Json &run, const fs::path &out) {
  // A message may quote a path that is not UTF-8.
  writeFileAtomically(out / kRunFile,
                      run.dump(/*indent=*/-1, ' ', /*ensure_ascii=*/false,
                               Json::error_handler_t::replace) +
                          '\n');
}

/// An empty object unless the folder holds one of this version.
static Json readEarlierRun(const fs::path &out) {
  Json run;
  try {
    std::string text = readText(out / kRunFile);
    checkNesting(text, kRunFile);
    run = Json::parse(text, /*cb=*/nullptr, /*allow_exceptions=*/false);
  } catch (const Error &) {
    return Json::object();
  }
  bool isUsable = run.is_object() && run["version"] == kRunFileVersion &&
                  run["starts"].is_array() && run["plan_since"].is_number();
  return isUsable ? run : Json::object();
}

/// Says whether the folder held this very plan already.
static bool writePlan(const program::Program &program, const fs::path &out) {
  auto plan = program.files.find(kPlanFile);
  if (plan == program.files.end())
    return false;
  if (fs::is_regular_file(out / kPlanFile) &&
      MappedFile(out / kPlanFile).bytes() == plan->second)
    return true;
  writeFileAtomically(out / kPlanFile, plan->second);
  return false;
}

RunFile::RunFile(const Rank &rank, const Job &job)
    : rank(rank), out(job.options.saving.out),
      monitored(job.options.monitor.key),
      contents(std::make_unique<Contents>()) {
  if (rank.isLeader()) {
    int64_t next = job.start.stepsDone + 1;
    Json earlier = readEarlierRun(out), &run = contents->run;
    bool keepsPlan =
        writePlan(rank.program, out) && next > 1 && !earlier.empty();
    run = {{"version", kRunFileVersion},
           {"device",
            rank.program.target == program::Target::Cpu ? "cpu" : "cuda"},
           {"ranks", program::numRanks(rank.program.mesh)},
           {"starts", Json::array()},
           {"plan_since",
            keepsPlan ? std::min(next, earlier["plan_since"].get<int64_t>())
                      : next}};
    if (job.totalSteps)
      run["total_steps"] = *job.totalSteps;
    for (const Json &start : earlier.value("starts", run["starts"]))
      if (start.is_number() && start < next)
        run["starts"].push_back(start);
    run["starts"].push_back(next);
    for (const char *key : {"stages", "profile"})
      if (keepsPlan && earlier.contains(key))
        run[key] = earlier[key];
    if (!keepsPlan && earlier.contains("profile"))
      fs::remove(out / kProfileFile);
  }
  write();
}

RunFile::~RunFile() = default;

void RunFile::write() {
  if (rank.isLeader()) {
    std::scoped_lock lock(writing);
    writeRun(contents->run, out);
    ledFolder = out;
  }
  rank.communicator.barrier();
}

void RunFile::noteMemory() {
  uint64_t peak = rank.device.peakBytes(), host = rank.device.hostBytes();
  Json &stages = contents->run["stages"] = Json::array();
  for (const program::Stage &stage : rank.program.stages) {
    auto largest = [&](uint64_t bytes) {
      return rank.communicator.maxOverRanks(&stage == &rank.stage() ? bytes
                                                                    : 0);
    };
    stages.push_back(
        {{"peak_bytes", largest(peak)}, {"host_bytes", largest(host)}});
  }
  write();
}

void RunFile::noteProfile(const std::string &summary) {
  if (rank.isLeader())
    contents->run["profile"] = Json::parse(summary);
  write();
}

void RunFile::noteEnd(const Outcome &outcome,
                      std::optional<Steering::Best> best) {
  constexpr std::array kReasons{"finished", "early_stop", "callback",
                                "signal",   "time_limit", "diverged"};
  contents->run["ended"] = {{"reason", kReasons[size_t(outcome.reason)]},
                            {"step", outcome.step},
                            {"message", outcome.message}};
  if (best)
    contents->run["best"] = {
        {"key", monitored}, {"step", best->step}, {"value", best->value}};
  write();
}

void noteFailure(const char *message) noexcept {
  try {
    std::scoped_lock lock(writing);
    Json run = ledFolder.empty() ? Json::object() : readEarlierRun(ledFolder);
    if (run.empty() || run.contains("ended"))
      return;
    run["ended"] = {{"reason", "failed"}, {"message", message}};
    writeRun(run, ledFolder);
  } catch (const std::exception &) { // NOLINT(bugprone-empty-catch)
    // The first failure is the one to tell.
  }
}

} // namespace oslo::runtime
