//===- ModelSource.cpp - What MODEL on a command line names ---------------===//

#include "tools/import/ModelSource.h"

#include "dialects/oslo/Files.h"
#include "runtime/checkpoint/ModelFolder.h"
#include "runtime/support/Shell.h"
#include "runtime/support/TokenizerFiles.h"
#include "tools/import/BuiltInShapes.h"
#include "tools/support/Files.h"
#include "tools/support/Messages.h"
#include "llvm/Support/FileSystem.h"

using namespace llvm;
using namespace oslo;
namespace fs = std::filesystem;

/// A missing file is not asked of the hub, whose names may hold dots too.
static bool looksLikeFile(const fs::path &path) {
  return is_contained({".bin", ".gguf", ".json", ".mlir", ".npy", ".pt", ".pt2",
                       ".pth", ".safetensors"},
                      path.extension());
}

Expected<ModelSource> ModelSource::open(StringRef model) {
  if (pathExists(model.str()) || looksLikeFile(model.str()))
    return openLocal(model.str());
  for (const BuiltInShape &shape : getBuiltInShapes())
    if (model.equals_insensitive(shape.name))
      return ModelSource(shape.name, shape.config);
  return openOnHub(model);
}

Expected<ModelSource> ModelSource::openFile(const fs::path &path) {
  Expected<std::string> text = readText(path);
  if (!text)
    return text.takeError();
  return ModelSource(path.string(), *text);
}

Expected<ModelSource> ModelSource::openLocal(const fs::path &path) {
  if (sys::fs::is_directory(path.string())) {
    Expected<ModelSource> source = openFile(path / kConfigFile.str());
    if (source)
      source->folder = path;
    return source;
  }
  if (path.extension() == ".pt2")
    return ModelSource(path.string(), "");
  if (path.extension() != ".json" && path.extension() != ".mlir")
    return makeError("\"{0}\" is no model that can be read; give a Hugging "
                     "Face folder, a config.json, a .pt2 or a .mlir",
                     path.string());
  return openFile(path);
}

Expected<ModelSource> ModelSource::openOnHub(StringRef model) {
  std::optional<HubRepository> repository = HubRepository::fromName(model);
  if (!repository)
    return makeError("cannot open \"{0}\": no such file or directory", model);
  Expected<fs::path> config = repository->fetchConfig();
  if (!config)
    return makeError("'{0}' is no file, folder or built-in shape ({1}), and as "
                     "a hub name: {2}",
                     model, listBuiltInShapes(), toString(config.takeError()));
  Expected<ModelSource> source = openFile(*config);
  if (source) {
    source->name = formatv("{0} of {1}", kConfigFile, model);
    source->repository = std::move(repository);
  }
  return source;
}

/// Starting from the seed beside such a file would surprise.
static Error refuseOtherWeights(const fs::path &folder) {
  if (pathExists(folder / runtime::kAdapterFile))
    return makeError("\"{0}\" holds an adapter, but not its model; name that "
                     "model, and add --lora RANK --weights {1}",
                     folder.string(), runtime::quoteForShell(folder.string()));
  std::error_code code;
  for (fs::directory_iterator entry(folder, code), end; entry != end;
       entry.increment(code)) {
    std::string file = entry->path().filename();
    if (file.ends_with(".safetensors") || file.starts_with("pytorch_model") ||
        file.starts_with("tf_model") || file.starts_with("flax_model") ||
        file.ends_with(".pth") || file.ends_with(".gguf"))
      return makeError("\"{0}\" has {1}, but no {2} or {3}; save the weights "
                       "as safetensors, or give its config.json as the model "
                       "to start from the seed",
                       folder.string(), file, runtime::kWeightsFile,
                       runtime::kWeightsIndexFile);
  }
  return Error::success();
}

Expected<fs::path> ModelSource::fetchWeights() {
  if (repository)
    return repository->fetchWeights();
  if (folder.empty())
    return folder;
  // The folder may be a run's, or a checkpoint.
  fs::path own;
  if (Error error = catchRuntimeError(
          [&] { own = runtime::findLastWeights({&folder, 1}).model; }))
    return error;
  if (!own.empty() &&
      (runtime::isCheckpoint(own) || pathExists(own / runtime::kWeightsFile) ||
       pathExists(own / runtime::kWeightsIndexFile)))
    return own;
  if (Error error = refuseOtherWeights(folder))
    return error;
  return fs::path();
}

static bool holdsTokenizer(const fs::path &folder) {
  return any_of(runtime::kTokenizerFiles, [&](StringRef file) {
    return file != "generation_config.json" && pathExists(folder / file.str());
  });
}

Expected<fs::path> ModelSource::fetchTokenizer() {
  fs::path place;
  if (repository) {
    if (Error error = repository->fetchTokenizer().moveInto(place))
      return error;
  } else if (pathExists(name) && !isIr() && !isExport()) {
    place = fs::absolute(name).parent_path();
  }
  return !place.empty() && holdsTokenizer(place) ? place : fs::path();
}

Expected<fs::path> oslo::fetchTokenizer(StringRef name) {
  fs::path place = fs::absolute(name.str());
  if (!pathExists(place)) {
    std::optional<HubRepository> repository = HubRepository::fromName(name);
    if (!repository)
      return makeError("cannot open \"{0}\": no such file or directory", name);
    if (Error error = repository->fetchConfig().takeError())
      return makeError("'{0}' is no folder, and as a hub name: {1}", name,
                       toString(std::move(error)));
    if (Error error = repository->fetchTokenizer().moveInto(place))
      return error;
  }
  if (!holdsTokenizer(place))
    return makeError("\"{0}\" holds no tokenizer; give a hub name, or a folder "
                     "with the files that save_pretrained writes",
                     name);
  return place;
}
