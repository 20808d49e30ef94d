//===- Trained.cpp - What a run has trained -------------------------------===//

#include "tools/oslo/export/Trained.h"

#include "runtime/checkpoint/RunFolder.h"
#include "runtime/support/File.h"
#include "runtime/support/SavedText.h"

using namespace oslo;
using namespace oslo::runtime;
namespace fs = std::filesystem;

[[noreturn]] static void failOnAverage(const fs::path &path) {
  fail(path, " holds no moving average; drop --average, or train with one");
}

static std::optional<std::string> take(Files &files, const char *name) {
  auto node = files.extract(name);
  return node ? std::optional(node.mapped()) : std::nullopt;
}

static Trained openCheckpoint(const fs::path &path, const Hold &hold,
                              bool takesAverage) {
  Checkpoint checkpoint(path, hold);
  Trained trained;
  trained.source = concat("step ", checkpoint.manifest.step);
  trained.model = checkpoint.model;
  trained.adapter = checkpoint.adapter;
  for (const auto &[name, file] : checkpoint.manifest.files)
    trained.tokenizer[name] = checkpoint.readFile(name);
  trained.config = take(trained.tokenizer, kConfigFile);
  trained.adapterConfig = take(trained.tokenizer, kAdapterConfigFile);
  if (!takesAverage)
    return trained;
  const WholeTensors &averages = checkpoint.states[kAverageState];
  if (averages.empty())
    failOnAverage(path);
  for (const TensorRecord &record : checkpoint.manifest.changing.tensors)
    if (averages.contains(record.parameter))
      for (const std::string &name : record.names)
        (record.isAdapter ? trained.adapter : trained.model)[name] =
            averages.at(record.parameter);
  return trained;
}

static std::optional<std::string> readIfThere(const fs::path &folder,
                                              const char *name) {
  if (folder.empty() || !pathExists(folder / name))
    return std::nullopt;
  return readText(folder / name);
}

Trained Trained::open(const fs::path &path, bool takesAverage) {
  if (!isFolder(path))
    fail(path, " is no folder; name a run's --out, or one of its checkpoints");
  if (isCheckpoint(path)) {
    fs::path own = fs::is_symlink(path) ? fs::canonical(path) : path;
    return openCheckpoint(own, holdOrFail(own), takesAverage);
  }
  // The newest may be pruned before it is held, and then there is a newer one.
  RunFolder run(path);
  for (std::vector<int64_t> steps; !(steps = run.listSteps()).empty();)
    if (Hold hold = holdForReading(run.checkpointAt(steps.front())))
      return openCheckpoint(run.checkpointAt(steps.front()), hold,
                            takesAverage);

  fs::path folder = takesAverage ? path / kAverageFolder : path;
  bool hasAdapter = pathExists(folder / kAdapterFile);
  if (takesAverage && !pathExists(folder))
    failOnAverage(path);
  if (!hasAdapter && !holdsModel(folder))
    fail(path, " holds neither a checkpoint nor a model; name a run's --out, ",
         "once it has saved one");
  return {path.string(),
          holdsModel(folder) ? openModel(folder) : WholeTensors(),
          hasAdapter ? openAdapterTensors(folder / kAdapterFile)
                     : WholeTensors(),
          readTokenizer(folder),
          readIfThere(folder, kConfigFile),
          readIfThere(folder, kAdapterConfigFile)};
}

void Trained::setBase(const fs::path &path) {
  fs::path base = findLastWeights({&path, 1}).model;
  if (adapter.empty() || base.empty())
    fail("--weights names the model of an adapter, but ",
         adapter.empty() ? "the run has no adapter" : "it is an adapter too");
  model = openModel(base);
  if (tokenizer.empty())
    tokenizer = readTokenizer(folderOf(base));
  if (!config)
    config = readIfThere(folderOf(base), kConfigFile);
}
