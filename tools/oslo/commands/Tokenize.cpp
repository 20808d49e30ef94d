//===- Tokenize.cpp - `oslo tokenize` -------------------------------------===//

#include "runtime/data/DataSpec.h"
#include "runtime/support/Text.h"
#include "tools/oslo/Compilation.h"
#include "tools/oslo/Output.h"
#include "tools/support/Messages.h"

using namespace llvm;
using namespace oslo;
namespace fs = std::filesystem;

namespace {
struct TokenizeCommand : Command {
  TokenizeCommand();
  Error check() override;
  Error run() override;

  Expected<TextFiles> listFiles() const;
  Expected<Tokenizer> makeTokenizer() const;

  ModelFlags shape;
  bool forPrediction = false;
  std::string output;
};
} // namespace

TokenizeCommand::TokenizeCommand() {
  name = "tokenize";
  usage = "MODEL --data TEXT -o tokens.safetensors [flags]";
  summary = "Turn text into the rows that a planned binary reads";
  examples = {
      "oslo tokenize gpt2/ --data book.txt --seq 256 -o tokens.safetensors"};
  shape.addTo(*this);
  erase_if(flags, [](const Flag &flag) {
    return !is_contained({"--seq", "--set", "--data", "--tokenizer", "--pack",
                          "--target-seq", "--mask-rate"},
                         flag.name);
  });
  std::ranges::find(flags, "--data", &Flag::name)->help =
      "text or JSON Lines: files, folders and globs, joined\nwith commas";
  flags.push_back({"--no-labels", "", storeSwitch(forPrediction),
                   "for predict: records need no answers, and each\n"
                   "becomes one row"});
  flags.push_back({"-o", "FILE", storeText(output),
                   "a .safetensors, or a .npy of tokens alone (required)"});
}

Error TokenizeCommand::check() {
  if (shape.model.empty())
    return lacks("model");
  if (shape.data.empty() || output.empty())
    return lacks(shape.data.empty() ? "text" : "output");
  fs::path extension = fs::path(output).extension();
  if (extension != ".safetensors" && extension != ".npy")
    return wrongUsage("-o needs a .safetensors or a .npy, but got '" + output +
                      "'");
  if (shape.pack && extension == ".npy")
    return wrongUsage("a .npy cannot say where the documents of --pack start; "
                      "write a .safetensors");
  return shape.check();
}

Expected<TextFiles> TokenizeCommand::listFiles() const {
  TextFiles files;
  if (Error error = catchRuntimeError([&] {
        for (const auto &[pattern, weight] :
             runtime::parseDataSpec(shape.data)) {
          if (weight)
            runtime::fail("one file of tokens cannot hold a blend; tokenize "
                          "each source, and give their weights to the trainer");
          TextFiles own = runtime::listShards(pattern);
          // A file that is named outright is text, whatever it is called.
          if (own.front() != pattern && !runtime::isTextFile(own.front()))
            runtime::fail(fs::path(pattern), " holds ", own.front().filename(),
                          ", which is no text; name the text with a glob");
          append_range(files, own);
        }
      }))
    return error;
  return files;
}

/// A graph has its inputs already. A config is not imported, which could take
/// PyTorch.
Expected<Tokenizer> TokenizeCommand::makeTokenizer() const {
  Expected<ModelSource> source = ModelSource::open(shape.model);
  if (!source)
    return source.takeError();
  if (!source->isIr() && !source->isExport())
    return Tokenizer::forConfig(*source, shape);
  ModelFlags graph = shape;
  graph.data.clear();
  Expected<Compilation> compilation = Compilation::start(graph, std::nullopt);
  return compilation ? compilation->makeTokenizer() : compilation.takeError();
}

Error TokenizeCommand::run() {
  Expected<TextFiles> files = listFiles();
  if (!files)
    return files.takeError();
  if (Error error = checkOutputs({{"-o", output}}, {{"the text", shape.data}}))
    return error;
  Expected<Tokenizer> tokenizer = makeTokenizer();
  if (!tokenizer)
    return tokenizer.takeError();
  tokenizer->forPrediction = forPrediction;
  Expected<Tokens> tokens = tokenizer->write(*files, output);
  if (!tokens)
    return tokens.takeError();
  tokens->printSummary(output);
  return Error::success();
}

std::unique_ptr<Command> oslo::makeTokenizeCommand() {
  return std::make_unique<TokenizeCommand>();
}
