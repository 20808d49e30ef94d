//===- BuildCache.cpp - Planned binaries, kept between runs ---------------===//

#include "tools/oslo/BuildCache.h"

#include "dialects/oslo/Files.h"
#include "passes/emit/Emit.h"
#include "runtime/program/PlannedBinary.h"
#include "tools/import/torch/Payloads.h"
#include "tools/support/Cache.h"
#include "tools/support/Files.h"
#include "tools/support/Messages.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/CachePruning.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FileUtilities.h"
#include "llvm/TargetParser/Host.h"

using namespace llvm;
using namespace oslo;
namespace fs = std::filesystem;

static std::string describeHost() {
  std::vector<std::string> features;
  for (const auto &[name, isPresent] : sys::getHostCPUFeatures())
    if (isPresent)
      features.push_back(name.str());
  sort(features);
  return sys::getHostCPUName().str() + " " + join(features, ",");
}

CacheEntry::CacheEntry(ArrayRef<std::string> inputs) {
  std::vector<std::string> keys = inputs;
  keys.push_back(describeHost());
  keys.push_back(describeFile(sys::fs::getMainExecutable("oslo", nullptr)));
  for (program::Target target : {program::Target::Cpu, program::Target::Cuda})
    keys.push_back(describeFile(getRuntimePath(target)));
  path = getCacheEntry(keys);
}

std::optional<std::string> CacheEntry::readPlan() const {
  if (!pathExists(path))
    return std::nullopt;
  std::optional<program::Program> program;
  consumeError(
      catchRuntimeError([&] { program = program::readPlannedBinary(path); }));
  if (program)
    for (const auto &[name, text] : program->files)
      if (name == kPlanFile)
        return text;
  sys::fs::remove(path.string());
  return std::nullopt;
}

Error CacheEntry::fill(function_ref<Error(const std::string &)> build) const {
  if (Error error = createParentFolders(path))
    return makeError("{0}; set OSLO_CACHE_DIR to another folder",
                     toString(std::move(error)));
  SmallString<128> draft;
  sys::fs::createUniquePath(path.string() + ".%%%%%%", draft,
                            /*MakeAbsolute=*/false);
  FileRemover remover(draft);
  if (Error error = build(draft.str().str()))
    return error;

  // A running binary starts its ranks by its path, so one that another process
  // has put there meanwhile stays.
  if (!pathExists(path))
    if (std::error_code code = sys::fs::rename(draft, path.string()))
      return createFileError(path.string(), code);
  pruneCache(path.parent_path().string(), CachePruningPolicy());
  return Error::success();
}

Expected<fs::path> oslo::cacheWeights(const fs::path &archive) {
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
