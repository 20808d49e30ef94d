//===- RunCommand.cpp - Commands that end in a planned binary -------------===//

#include "tools/oslo/RunCommand.h"

#include "runtime/checkpoint/ModelFolder.h"
#include "runtime/support/Text.h"
#include "tools/oslo/BuildCache.h"
#include "tools/oslo/Output.h"
#include "tools/oslo/RuntimeFlags.h"
#include "tools/support/Messages.h"

#include <cerrno>
#include <unistd.h>

using namespace llvm;
using namespace oslo;
namespace fs = std::filesystem;

RunCommand::RunCommand(StringRef task, ArrayRef<runtime::FlagGroup> groups)
    : task(task) {
  shape.addTo(*this);
  planning.addBuildFlagsTo(*this);
  configSections = {"plan", task};
  addRuntimeFlags(*this, groups, words);
  afterword += "\n--weights defaults to MODEL's own, and so does --tokenizer, "
               "which may also\nname a hub model, and turns text into rows.\n";
}

Error RunCommand::check() {
  if (shape.model.empty() && !planning.planFile.empty())
    return wrongUsage("no model was given, and a plan holds no weights; name "
                      "the model to start from");
  if (Error error = planning.check(*this, shape))
    return error;
  if (shape.data.empty())
    return lacks(task == "fit" ? "training data" : "data");
  words.push_back("--data=" + shape.data);
  if (Error error = catchRuntimeError([&] { parseWords(); }))
    return wrongUsage(toString(std::move(error)));
  return Error::success();
}

/// The model's own weights, unless others are given or there are none. The
/// files' headers are checked.
Expected<fs::path> RunCommand::findWeights(ModelSource &source) const {
  fs::path given = runtime::findLastWeights(parseWords().paths).model;
  fs::path weights = given;
  if (weights.empty())
    if (Error error = (source.isExport() ? cacheWeights(shape.model)
                                         : source.fetchWeights())
                          .moveInto(weights))
      return error;
  if (!weights.empty())
    if (Error error = catchRuntimeError([&] { runtime::openModel(weights); }))
      return error;
  return given.empty() ? weights : fs::path();
}

/// For the run to save. Weights that are given bring their own, unless another
/// is named or makes the tokens.
Error RunCommand::passOnTokenizer(ModelSource &source) {
  bool isLeftToWeights =
      !runtime::findLastWeights(parseWords().paths).model.empty() &&
      shape.tokenizer.empty() && listAllTextFiles(shape.data).empty();
  if (task != "fit" || isLeftToWeights)
    return Error::success();
  Expected<fs::path> folder = findTokenizer(source, shape);
  if (folder && !folder->empty())
    words.push_back("--tokenizer=" + folder->string());
  return folder.takeError();
}

/// Puts tokens in place of the text in each flag that names data.
Error RunCommand::tokenizeText(Compilation &compilation) {
  for (std::string &word : words) {
    auto [flag, value] = StringRef(word).split('=');
    if (!flag.ends_with("-data") || listAllTextFiles(value.str()).empty())
      continue;
    Expected<Tokenizer> tokenizer = compilation.makeTokenizer();
    if (!tokenizer)
      return tokenizer.takeError();
    tokenizer->forPrediction = task == "predict";
    Expected<std::string> tokens = tokenizer->replaceText(value.str());
    if (!tokens)
      return tokens.takeError();
    if (flag == "--data")
      shape.data = *tokens;
    word = (flag + "=" + *tokens).str();
  }
  return Error::success();
}

/// Returns only if it fails.
static Error becomeTrainer(const fs::path &binary, StringRef task,
                           std::vector<std::string> words) {
  words.insert(words.begin(), {"oslo", task.str()});
  std::vector<char *> arguments;
  for (std::string &word : words)
    arguments.push_back(word.data());
  arguments.push_back(nullptr);
  outs().flush();
  execv(binary.c_str(), arguments.data());
  return makeError("cannot start \"{0}\": {1}; set OSLO_CACHE_DIR to a folder "
                   "that programs may run from",
                   binary.string(), runtime::describeErrno(errno));
}

/// The cheaper a step is, the earlier it gets its chance to fail.
Error RunCommand::run() {
  if (Error error = planning.checkFiles(shape))
    return error;
  Expected<Compilation> compilation = Compilation::start(shape, planning);
  if (!compilation)
    return compilation.takeError();
  if (Error error = passOnTokenizer(compilation->getSource()))
    return error;
  if (Error error = tokenizeText(*compilation))
    return error;
  if (Error error = prepare(*compilation))
    return error;
  CacheEntry entry(compilation->describeInputs());
  std::optional<std::string> cachedPlan = entry.readPlan();
  if (Error error = reportPlan(planning.report,
                               cachedPlan ? compilation->withSource(*cachedPlan)
                                          : compilation->plan()))
    return error;
  Expected<fs::path> weights = findWeights(compilation->getSource());
  if (!weights)
    return weights.takeError();
  if (!cachedPlan)
    if (Error error = entry.fill(
            [&](const std::string &path) { return compilation->emit(path); }))
      return error;

  if (!weights->empty())
    words.insert(words.begin(), "--weights=" + weights->string());
  return becomeTrainer(entry.getPath(), task, words);
}
