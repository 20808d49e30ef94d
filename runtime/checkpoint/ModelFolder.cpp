//===- ModelFolder.cpp - Models as transformers stores them ---------------===//

#include "runtime/checkpoint/ModelFolder.h"

#include "runtime/checkpoint/RunFolder.h"
#include "runtime/support/Pulse.h"
#include "runtime/support/SavedText.h"
#include "runtime/support/TokenizerFiles.h"

#include <fnmatch.h>
#include <iomanip>

namespace oslo::runtime {

namespace fs = std::filesystem;

static bool isFile(const fs::path &path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

WeightPaths findLastWeights(std::span<const fs::path> paths) {
  WeightPaths found;
  for (fs::path path : paths) {
    path = RunFolder(path).findNewerThanModel().value_or(path);
    if (isCheckpoint(path)) {
      // The link to the best one may move while it is read.
      found.model = fs::is_symlink(path) ? fs::canonical(path) : path;
      if (isFile(path / kAdapterConfigFile))
        found.adapter = found.model;
    } else if (path.filename() == kAdapterFile) {
      found.adapter = path;
    } else {
      bool holdsAdapter = isFile(path / kAdapterFile);
      if (holdsAdapter)
        found.adapter = path / kAdapterFile;
      if (!holdsAdapter || holdsModel(path))
        found.model = path;
      // A run that trained an adapter has its base only in its checkpoints.
      else if (auto steps = RunFolder(path).listSteps();
               found.model.empty() && !steps.empty())
        found.model = RunFolder(path).checkpointAt(steps.front());
    }
  }
  return found;
}

WholeTensors openModel(const fs::path &path) {
  return isCheckpoint(path) ? Checkpoint(path, holdOrFail(path)).model
                            : wrapTensors(openWeights(path));
}

WholeTensors openAdapterTensors(const fs::path &path) {
  return isCheckpoint(path) ? Checkpoint(path, holdOrFail(path)).adapter
                            : wrapTensors(openSafetensors(path).tensors);
}

fs::path folderOf(const fs::path &weights) {
  if (!isFile(weights))
    return weights;
  for (const char *name : {kWeightsFile, kWeightsIndexFile, kAdapterFile})
    if (weights.filename() == name)
      return weights.has_parent_path() ? weights.parent_path() : ".";
  return {};
}

static std::vector<fs::path> listTokenizer(const fs::path &folder) {
  std::vector<fs::path> names(kTokenizerFiles.begin(), kTokenizerFiles.end());
  fs::path templates = "additional_chat_templates";
  std::error_code ignored;
  for (const fs::path &path :
       fs::directory_iterator(folder / templates, ignored))
    names.push_back(templates / path.filename());
  std::erase_if(names, [&](const fs::path &name) {
    return folder.empty() || !isFile(folder / name);
  });
  return names;
}

Files readTokenizer(const fs::path &folder) {
  Files files;
  for (const fs::path &name : listTokenizer(folder)) {
    MappedFile file(folder / name);
    // transformers would refuse a byte order mark, or take it for a letter.
    bool isBinary = name.extension() == ".model" || name.extension() == ".spm";
    files[name] =
        isBinary ? std::string(file.bytes()) : decodeText(file.bytes());
  }
  return files;
}

Files readTokenizerFlag(const fs::path &folder) {
  Files files = readTokenizer(folder);
  if (files.empty())
    fail("--tokenizer is ", folder, ", wanted a folder with a tokenizer's ",
         "files, such as tokenizer.json");
  return files;
}

static uint64_t bytesOf(const NamedShape &tensor) {
  return storedBytes(tensor.type, tensor.shape).value();
}

std::vector<WeightsFile> splitIntoFiles(std::span<const NamedShape> tensors,
                                        uint64_t maxFileBytes) {
  std::vector<WeightsFile> files{{kWeightsFile}};
  uint64_t filled = 0;
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (filled > 0 && filled + bytesOf(tensors[i]) > maxFileBytes) {
      files.push_back({"", i});
      filled = 0;
    }
    ++files.back().count;
    filled += bytesOf(tensors[i]);
  }
  if (files.size() > 1)
    for (size_t i = 0; i < files.size(); ++i)
      files[i].name =
          concat(std::setfill('0'), "model-", std::setw(5), i + 1, "-of-",
                 std::setw(5), files.size(), ".safetensors");
  return files;
}

std::vector<fs::path> listModelFiles(const fs::path &folder) {
  std::vector<fs::path> paths;
  std::error_code ignored;
  for (const char *pattern :
       {kWeightsIndexFile, kWeightsFile, "model-[0-9]*-of-[0-9]*.safetensors"})
    for (const fs::path &path : fs::directory_iterator(folder, ignored))
      if (::fnmatch(pattern, path.filename().c_str(), 0) == 0)
        paths.push_back(path);
  return paths;
}

void publishModel(const fs::path &folder, std::span<const NamedShape> tensors,
                  std::span<const WeightsFile> files) {
  for (const fs::path &path : listModelFiles(folder))
    if (path.filename() != kWeightsFile)
      fs::remove(path);
  std::map<std::string, std::string> fileByTensor;
  uint64_t totalBytes = 0;
  for (const WeightsFile &file : files) {
    renameFile(partialPath(folder / file.name), folder / file.name);
    for (const NamedShape &tensor : tensors.subspan(file.first, file.count)) {
      fileByTensor[tensor.name] = file.name;
      totalBytes += bytesOf(tensor);
    }
  }
  if (files.size() > 1) {
    writeFiles(folder, {{kWeightsIndexFile,
                         formatWeightsIndex(fileByTensor, totalBytes)}});
    fs::remove(folder / kWeightsFile);
  }
  syncPath(folder);
}

void writeTensor(const WholeTensor &tensor, File &file, uint64_t offset) {
  tensor.stream([&](std::string_view bytes) {
    file.writeAt(offset, bytes);
    offset += bytes.size();
    noteProgress();
  });
}

void writeFiles(const fs::path &folder, const Files &files) {
  for (const auto &[name, contents] : files) {
    fs::path path = folder / name;
    makeFolder(path.parent_path());
    writeFileAtomically(path, contents);
    syncPath(path);
  }
}

void removeModel(const fs::path &folder) {
  for (const fs::path &path : listModelFiles(folder))
    fs::remove(path);
}

void removeAdapter(const fs::path &folder) {
  fs::remove(folder / kAdapterConfigFile);
  fs::remove(folder / kAdapterFile);
}

void removeTokenizer(const fs::path &folder, const Files &kept) {
  for (const fs::path &name : listTokenizer(folder))
    if (!kept.contains(name))
      fs::remove(folder / name);
}

} // namespace oslo::runtime
