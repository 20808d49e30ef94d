//===- Commands.cpp - What each command does ------------------------------===//

#include "tools/oslo/Commands.h"

#include "runtime/data/Safetensors.h"
#include "runtime/support/Text.h"
#include "runtime/train/FitOptions.h"
#include "tools/import/Messages.h"
#include "tools/import/System.h"
#include "tools/import/torch/Payloads.h"
#include "tools/oslo/ActivationTable.h"
#include "tools/oslo/BuildCache.h"
#include "tools/oslo/Compilation.h"
#include "tools/report/TextReport.h"

#include <cerrno>
#include <unistd.h>

using namespace llvm;
using namespace oslo;
namespace fs = std::filesystem;

static Error runImport(const CommandLine &line, const ModelSource &source,
                       Compilation &compilation) {
  if (!line.weightsOutput.empty()) {
    if (!source.isExport())
      return makeError("--save-weights needs a .pt2, and {0} is none; give its "
                       "weights to the trainer as they are",
                       source.getName());
    if (Error error = torch::saveWeights(line.model, line.weightsOutput))
      return error;
  }
  return writeFile(line.output.empty() ? "-" : line.output,
                   [&](raw_ostream &stream) -> Error {
                     compilation.print(stream);
                     return Error::success();
                   });
}

static Error checkFits(const JsonReader &plan) {
  if (plan["fits"].flag())
    return Error::success();
  return make_error<StatusError>(ExitStatus::NoPlanFits,
                                 describeShortfall(plan));
}

/// Writes the plan out, and only then fails if it does not fit.
static Error reportPlan(const CommandLine &line, Expected<std::string> text) {
  if (!text)
    return text.takeError();
  if (!line.json.empty())
    if (Error error = writeFile(line.json, *text))
      return error;
  bool color = outs().has_colors() && getEnvironment("NO_COLOR").empty();
  Expected<std::string> report = renderTextReport(*text, color);
  if (!report)
    return report.takeError();
  json::Value json = cantFail(json::parse(*text));
  std::string problem;
  JsonReader plan(json, problem);
  if (line.json != "-")
    outs() << *report
           << (line.listsActivations ? renderActivationTable(plan) : "");
  outs().flush();
  return checkFits(plan);
}

static Error runBuild(const CommandLine &line, Compilation &compilation) {
  if (Error error = createParentFolders(line.output))
    return error;
  if (Error error = reportPlan(line, compilation.plan()))
    return error;
  return compilation.emit(line.output);
}

/// The weights of a .pt2 as safetensors, or an empty path if it has none.
static Expected<fs::path> cacheWeights(const fs::path &archive) {
  CacheEntry entry({"weights", describeFile(fs::absolute(archive))});
  if (pathExists(entry.getPath()))
    return entry.getPath();
  Expected<bool> hasWeights = torch::hasWeights(archive);
  if (!hasWeights)
    return hasWeights.takeError();
  if (!*hasWeights)
    return fs::path();
  if (Error error = entry.fill([&](const std::string &path) {
        return torch::saveWeights(archive, path);
      }))
    return error;
  return entry.getPath();
}

/// The model's own weights, unless others are given or there are none. The
/// files' headers are checked.
static Expected<fs::path> findWeights(const CommandLine &line,
                                      ModelSource &source) {
  fs::path given =
      runtime::findLastWeights(runtime::parseFitOptions(line.fitWords).weights)
          .model;
  fs::path weights = given;
  if (weights.empty())
    if (Error error = (source.isExport() ? cacheWeights(line.model)
                                         : source.fetchWeights())
                          .moveInto(weights))
      return error;
  if (!weights.empty())
    if (Error error = catchRuntimeError([&] { runtime::openWeights(weights); }))
      return error;
  return given.empty() ? weights : fs::path();
}

/// Returns only if it fails.
static Error becomeTrainer(const fs::path &binary,
                           std::vector<std::string> fitWords) {
  fitWords.insert(fitWords.begin(), {"oslo", "fit"});
  std::vector<char *> arguments;
  for (std::string &word : fitWords)
    arguments.push_back(word.data());
  arguments.push_back(nullptr);
  outs().flush();
  execv(binary.c_str(), arguments.data());
  return makeError("cannot start \"{0}\": {1}; set OSLO_CACHE_DIR to a folder "
                   "that programs may run from",
                   binary.string(), runtime::describeErrno(errno));
}

/// The cheaper a step is, the earlier it gets its chance to fail.
static Error runTrain(const CommandLine &line, ModelSource &source,
                      Compilation &compilation) {
  if (Error error = compilation.checkData(line.data))
    return error;
  CacheEntry entry(compilation.describeInputs());
  std::optional<std::string> cachedPlan = entry.readPlan();
  if (Error error =
          reportPlan(line, cachedPlan ? *cachedPlan : compilation.plan()))
    return error;
  Expected<fs::path> weights = findWeights(line, source);
  if (!weights)
    return weights.takeError();
  if (!cachedPlan)
    if (Error error = entry.fill(
            [&](const std::string &path) { return compilation.emit(path); }))
      return error;

  std::vector<std::string> fitWords = line.fitWords;
  if (!weights->empty())
    fitWords.insert(fitWords.begin(), "--weights=" + weights->string());
  return becomeTrainer(entry.getPath(), std::move(fitWords));
}

Error oslo::runCommand(const CommandLine &line) {
  Expected<ModelSource> source = ModelSource::open(line.model);
  if (!source)
    return source.takeError();
  mlir::MLIRContext context;
  Expected<Compilation> compilation =
      Compilation::start(line, *source, context);
  if (!compilation)
    return compilation.takeError();

  switch (line.command) {
  case Command::Import:
    return runImport(line, *source, *compilation);
  case Command::Plan:
    return reportPlan(line, compilation->plan());
  case Command::Build:
    return runBuild(line, *compilation);
  case Command::Train:
    return runTrain(line, *source, *compilation);
  }
  llvm_unreachable("unknown command");
}
