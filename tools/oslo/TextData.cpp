//===- TextData.cpp - Text, through the model's tokenizer -----------------===//

#include "tools/oslo/TextData.h"

#include "runtime/data/DataFile.h"
#include "runtime/support/TokenizerFiles.h"
#include "tools/import/Config.h"
#include "tools/oslo/Output.h"
#include "tools/support/Cache.h"
#include "tools/support/Files.h"
#include "tools/support/Messages.h"
#include "tools/support/Python.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Process.h"

#include <fcntl.h>
#include <sys/stat.h>

using namespace llvm;
using namespace oslo;
namespace fs = std::filesystem;

constexpr PythonModule kTextModule{"oslo_opt._text",
                                   "text is tokenized with transformers",
                                   "transformers jinja2"};

Expected<fs::path> oslo::findTokenizer(ModelSource &source,
                                       const ModelFlags &flags) {
  return flags.tokenizer.empty() ? source.fetchTokenizer()
                                 : fetchTokenizer(flags.tokenizer);
}

void Tokens::printSummary(StringRef name) const {
  for (auto [index, line] : enumerate(summary))
    outs() << (index == 0 ? name : "") << (index == 0 ? ": " : "  ") << line
           << "\n";
  outs().flush();
}

//===----------------------------------------------------------------------===//
// Requests
//===----------------------------------------------------------------------===//

/// The length of the rows that text is blended with, if there are any.
static std::optional<int64_t> findRowLength(const std::string &data) {
  for (const runtime::SourceSpec &source : listDataSources(data)) {
    runtime::TensorMap tensors;
    consumeError(catchRuntimeError(
        [&] { tensors = runtime::describeData(source.pattern); }));
    for (const char *name : {"", "input_ids"})
      if (auto found = tensors.find(name); found != tensors.end())
        return found->second.shape.back();
  }
  return std::nullopt;
}

Expected<Tokenizer> Tokenizer::open(ModelSource &source,
                                    const ModelFlags &flags) {
  Tokenizer tokenizer;
  if (Error error = findTokenizer(source, flags).moveInto(tokenizer.folder))
    return error;
  if (tokenizer.folder.empty())
    return makeError("the data is text, but {0} comes with no tokenizer; name "
                     "a folder or a hub model that has one with --tokenizer",
                     flags.model);
  tokenizer.settings = json::Object{{"sequence", nullptr},
                                    {"target_sequence", flags.targetSequence},
                                    {"pack", flags.pack},
                                    {"mask_rate", flags.maskRate}};
  tokenizer.model = json::Object{{"set", json::Array()},
                                 {"added", json::Array()},
                                 {"inputs", nullptr},
                                 {"vocabulary", nullptr}};
  return tokenizer;
}

Expected<Tokenizer> Tokenizer::forConfig(ModelSource &source,
                                         const ModelFlags &flags) {
  Expected<Config> config = Config::parse(source.getText(), source.getName());
  if (!config)
    return config.takeError();
  for (const std::string &assignment : flags.overrides)
    if (Error error = config->set(assignment))
      return error;
  Expected<Tokenizer> tokenizer = open(source, flags);
  if (!tokenizer)
    return tokenizer;
  tokenizer->model["config"] = config->printForSavedWeights();
  tokenizer->model["set"] = config->getSetKeys();
  tokenizer->settings["sequence"] =
      flags.sequence ? flags.sequence : findRowLength(flags.data);
  return tokenizer;
}

/// So that a change of dropout, say, does not outdate the cached tokens.
static std::string keepWhatTokensDependOn(StringRef config) {
  auto all = expectedToOptional(json::parse(config));
  if (!all || !all->getAsObject())
    return "";
  json::Object kept;
  for (StringRef key :
       {"architectures", "id2label", "model_type", "num_labels", "pad_token_id",
        "problem_type", "text_config", "type_vocab_size", "vocab_size"})
    if (const json::Value *value = all->getAsObject()->get(key))
      kept[key] = *value;
  return formatv("{0}", json::Value(std::move(kept)));
}

Expected<Tokenizer> Tokenizer::forInputs(ModelSource &source,
                                         const ModelFlags &flags,
                                         StringRef config,
                                         ArrayRef<Column> inputs) {
  Expected<Tokenizer> tokenizer = open(source, flags);
  if (!tokenizer)
    return tokenizer;
  json::Object rows;
  for (const Column &input : inputs) {
    rows[input.name] = input.row;
    if (inputs.size() == 1 || input.name == "input_ids")
      tokenizer->model["vocabulary"] = input.limit;
  }
  tokenizer->model["config"] = keepWhatTokensDependOn(config);
  tokenizer->model["inputs"] = std::move(rows);
  if (inputs.size() == 1)
    tokenizer->extension = ".npy";
  return tokenizer;
}

/// JSON holds only UTF-8, and a file's name need not be that.
static json::Value spellPath(const fs::path &path) {
  return toHex(path.string());
}

json::Object Tokenizer::makeRequest(const TextFiles &files,
                                    bool isBlank) const {
  json::Object request = model, allSettings = settings;
  allSettings["for_prediction"] = forPrediction;
  request["settings"] = std::move(allSettings);
  request["tokenizer"] = spellPath(folder);
  request["files"] = json::Array(map_range(files, spellPath));
  request["blank"] = isBlank;
  return request;
}

//===----------------------------------------------------------------------===//
// Replies
//===----------------------------------------------------------------------===//

static Expected<Tokens> readReply(const json::Value &reply,
                                  const fs::path &path) {
  Tokens tokens{path, {}, {}};
  json::Path::Root root("reply");
  json::ObjectMapper fields(reply, root);
  if (!fields || !fields.map("summary", tokens.summary) ||
      !fields.map("set", tokens.overrides))
    return root.getError();
  return tokens;
}

static Expected<json::Value> ask(json::Object request, const fs::path &output) {
  if (Error error = createParentFolders(output))
    return error;
  request["output"] = spellPath(output);
  request["watched"] = sys::Process::StandardErrIsDisplayed();
  std::optional<Progress> progress;
  if (request.getBoolean("blank") == false)
    progress.emplace("tokenizing");
  json::Value answer = nullptr;
  if (Error error = runPython(
          kTextModule, formatv("{0}", json::Value(std::move(request))).str(),
          [&](const json::Value &reply, const fs::path &) {
            answer = reply;
            return Error::success();
          }))
    return error;
  return answer;
}

Expected<Tokens> Tokenizer::write(const TextFiles &files,
                                  const fs::path &output) const {
  Expected<json::Value> reply =
      ask(makeRequest(files, /*isBlank=*/false), output);
  return reply ? readReply(*reply, output) : reply.takeError();
}

/// The versions of Python's packages are no part of it: a run that is resumed
/// wants the tokens that it had, even where there is no Python.
static fs::path findEntry(const json::Object &request, TextFiles files,
                          const fs::path &tokenizer) {
  for (const char *name : runtime::kTokenizerFiles)
    files.push_back(tokenizer / name);
  std::error_code code;
  for (fs::directory_iterator
           entry(getPackageFolder() / "oslo_opt/_text", code),
       end;
       entry != end; entry.increment(code))
    if (entry->path().extension() == ".py")
      files.push_back(entry->path());
  std::vector<std::string> keys;
  for (const fs::path &file : files)
    keys.push_back(describeFile(fs::absolute(file)));
  sort(keys);
  keys.push_back(formatv("{0}", json::Value(json::Object(request))));
  return getCacheEntry(keys);
}

/// Also marks both as used, which keeps them from being evicted.
static std::optional<Tokens> readEntry(const fs::path &replyFile,
                                       const fs::path &path) {
  constexpr timespec kAccessedNow[] = {{0, UTIME_NOW}, {0, UTIME_OMIT}};
  for (const fs::path &file : {replyFile, path})
    utimensat(AT_FDCWD, file.c_str(), kAccessedNow, 0);
  auto reply = expectedToOptional(
      json::parse(expectedToOptional(readFile(replyFile)).value_or("")));
  if (!reply || !pathExists(path))
    return std::nullopt;
  return expectedToOptional(readReply(*reply, path));
}

Expected<Tokens> Tokenizer::cache(const TextFiles &files, bool isBlank) const {
  json::Object request = makeRequest(files, isBlank);
  std::string entry = findEntry(request, files, folder);
  fs::path path = entry + extension.str(), replyFile = entry + ".reply";
  if (std::optional<Tokens> tokens = readEntry(replyFile, path))
    return *tokens;

  // A launcher may start `oslo train` once for each rank. One does the work.
  if (Error error = createParentFolders(path))
    return makeError("{0}; set OSLO_CACHE_DIR to another folder",
                     toString(std::move(error)));
  std::error_code code;
  raw_fd_ostream lockFile(entry + ".lock", code);
  auto lock = code ? std::nullopt : expectedToOptional(lockFile.lock());
  if (std::optional<Tokens> tokens = readEntry(replyFile, path))
    return *tokens;

  Expected<json::Value> reply = ask(std::move(request), path);
  if (!reply)
    return reply.takeError();
  if (Error error = writeFile(replyFile, formatv("{0}", *reply).str()))
    return error;
  return readReply(*reply, path);
}

Expected<std::string> Tokenizer::replaceText(const std::string &data) const {
  std::vector<runtime::SourceSpec> sources = listDataSources(data);
  for (runtime::SourceSpec &source : sources) {
    TextFiles files = listTextFiles(source.pattern);
    if (files.empty())
      continue;
    Expected<Tokens> tokens = cache(files, /*isBlank=*/false);
    if (!tokens)
      return tokens.takeError();
    tokens->printSummary(source.pattern);
    source.pattern = tokens->path;
  }
  return runtime::formatDataSpec(sources);
}

Expected<Tokens> Tokenizer::cacheBlank(const TextFiles &files) const {
  return cache(files, /*isBlank=*/true);
}
