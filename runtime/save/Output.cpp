//===- Output.cpp - Taking over the folder of --out -----------------------===//

#include "runtime/save/Output.h"

#include "runtime/checkpoint/RunFolder.h"
#include "runtime/support/File.h"

#include <iostream>

namespace oslo::runtime {

namespace fs = std::filesystem;

static constexpr const char *kLogFile = "log.jsonl";

static bool holdsWeights(const fs::path &out) {
  return !listModelFiles(out).empty() || pathExists(out / kAdapterFile);
}

/// A run that died before its first step has left nothing of worth.
static std::string describeContents(const fs::path &out, const Files &files) {
  if (!RunFolder(out).listSteps().empty())
    return "the checkpoints of an earlier run";
  if (holdsWeights(out))
    return "a model";
  if (std::error_code error; pathExists(out / kLogFile))
    return fs::file_size(out / kLogFile, error) > 0 && !error
               ? "the log of an earlier run"
               : "";
  if (pathExists(out / kRunFile))
    return MappedFile(out / kRunFile).bytes().find("\"plan_since\"") ==
                   std::string_view::npos
               ? concat("another ", kRunFile)
               : "";
  for (const auto &[name, contents] : files)
    if (pathExists(out / name) && MappedFile(out / name).bytes() != contents)
      return "another " + name;
  return "";
}

bool areWeightsOf(const fs::path &weights, const fs::path &folder) {
  std::error_code ignored;
  return fs::equivalent(folderOf(weights), folder, ignored);
}

void checkOutputIsFree(const program::Program &program,
                       const SaveOptions &options, const StartingState &start) {
  const fs::path &out = options.out;
  RunFolder folder(out);
  bool startsFromOwn = false;
  for (const fs::path &weights : {start.given.model, start.given.adapter}) {
    startsFromOwn |= areWeightsOf(weights, out);
    if (options.overwrite && (liesBelow(weights, folder.checkpoints) ||
                              liesBelow(weights, out / kAverageFolder)))
      fail("--overwrite would delete ", weights,
           ", which --weights names; choose another --out");
  }
  Files files = start.files;
  if (auto plan = program.files.find(kPlanFile); plan != program.files.end())
    files.insert(*plan);
  std::string contents = describeContents(out, files);
  bool restarts =
      options.resume && pathExists(out / kLogFile) && !startsFromOwn;
  if (!contents.empty() && !options.overwrite && !restarts)
    fail(out, " holds ", contents, "; ",
         folder.listSteps().empty() ? "" : "add --resume to go on with it, ",
         options.resume ? "give --overwrite in place of --resume"
                        : "add --overwrite",
         " to replace it, or choose another --out");
}

/// `--resume` starts afresh if there is no checkpoint, but it does not ask for
/// a trained model to be replaced.
static void moveRunAside(const fs::path &out, const Files &files) {
  fs::path aside = findFreeName(out / "earlier");
  makeFolder(aside);
  std::vector<fs::path> paths = listModelFiles(out);
  for (const char *name : {kAdapterFile, kAverageFolder, kPlanFile, kRunFile,
                           "profile.json", "tensorboard"})
    paths.push_back(out / name);
  for (const auto &[name, contents] : files)
    paths.push_back(out / *fs::path(name).begin());
  paths.push_back(out / kLogFile);
  for (const fs::path &path : paths)
    if (pathExists(path))
      renameFile(path, aside / path.filename());
  std::cerr << concat("warning: ", out, " holds a trained model but no ",
                      "checkpoint, so this run starts afresh; the earlier one "
                      "is now in ",
                      aside, "\n");
}

void setOldAverageAside(const fs::path &out) {
  if (!holdsWeights(out / kAverageFolder))
    return;
  fs::path aside = findFreeName(out / concat("earlier-", kAverageFolder));
  renameFile(out / kAverageFolder, aside);
  std::cerr << concat(
      "warning: the moving average of an earlier step is now in ", aside, "\n");
}

void clearOutput(const SaveOptions &options, const StartingState &start) {
  const fs::path &out = options.out;
  if (options.resume && holdsWeights(out))
    moveRunAside(out, start.files);
  RunFolder(out).removeCheckpoints();
  if (!options.overwrite)
    return;
  // What the run starts from stays until its successor is whole.
  if (!areWeightsOf(start.given.model, out))
    removeModel(out);
  if (!areWeightsOf(start.given.adapter, out))
    removeAdapter(out);
  if (holdsWeights(out / kAverageFolder))
    fs::remove_all(out / kAverageFolder);
  removeTokenizer(out, start.files);
}

} // namespace oslo::runtime
