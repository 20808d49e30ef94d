//===- Export.cpp - `oslo export` -----------------------------------------===//

#include "passes/plan/text/Bytes.h"
#include "runtime/checkpoint/RunFolder.h"
#include "tools/oslo/Command.h"
#include "tools/oslo/export/Merge.h"
#include "tools/oslo/export/Trained.h"
#include "tools/support/Messages.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/Regex.h"

#include <cmath>
#include <csignal>
#include <fcntl.h>

using namespace llvm;
using namespace oslo;
using runtime::StoredType;
using runtime::WholeTensor;
using runtime::WholeTensors;
namespace fs = std::filesystem;

namespace {
struct ExportCommand : Command {
  ExportCommand();
  Error check() override;
  Error run() override {
    return catchRuntimeError([this] { exportModel(); });
  }

  void checkOutput() const;
  void exportModel();

  std::string source, output, dtype, base, tokenizer;
  uint64_t maxFileBytes = runtime::kMaxWeightsFileBytes;
  bool takesAverage = false, keepsAdapter = false, overwrites = false;
};
} // namespace

ExportCommand::ExportCommand() {
  name = "export";
  usage = "RUN -o DIR [flags]";
  summary = "Merge a checkpoint into a Hugging Face folder";
  examples = {"oslo export run -o tuned --dtype bf16"};
  preface = "RUN is a checkpoint, or the --out of a run, for its newest.\n";
  operand = &source;
  operandName = "run";
  auto storeShardSize = [this](StringRef text) -> StringRef {
    maxFileBytes = expectedToOptional(parseBytes(text)).value_or(0);
    return maxFileBytes > 0 ? "" : "a size such as 5GB";
  };
  flags = {
      {"-o", "DIR", storeText(output), "where the model goes"},
      {"--dtype", "f32|bf16|f16", storeText(dtype),
       "of all real floats (default: as they are stored)"},
      {"--average", "", storeSwitch(takesAverage),
       "take the moving average in place of the weights"},
      {"--adapter-only", "", storeSwitch(keepsAdapter),
       "write a LoRA adapter for PEFT, and do not merge it"},
      {"--weights", "PATH", storeText(base),
       "the model to merge an adapter into, if RUN has none"},
      {"--tokenizer", "DIR", storeText(tokenizer),
       "the tokenizer to include (default: that of RUN)"},
      {"--max-shard-size", "SIZE", storeShardSize,
       "of one file of weights (default: 5GB)"},
      {"--overwrite", "", storeSwitch(overwrites),
       "replace the model in DIR, if that is not empty"},
  };
}

Error ExportCommand::check() {
  if (source.empty())
    return lacks("run");
  return output.empty() ? lacks("output folder") : Error::success();
}

void ExportCommand::checkOutput() const {
  std::error_code error;
  if (fs::equivalent(output, source, error) ||
      fs::equivalent(output, runtime::folderOf(base), error) ||
      runtime::isCheckpoint(output))
    runtime::fail("the export would replace the weights in ", fs::path(output),
                  " that it reads, or a checkpoint; choose another -o");
  if (!overwrites && fs::is_directory(output, error) &&
      !fs::is_empty(output, error))
    runtime::fail(fs::path(output), " is not empty; add --overwrite to ",
                  "replace the model there, or choose another -o");
}

static void convert(WholeTensors &tensors, StringRef dtype) {
  StoredType type = runtime::parseType(dtype.upper());
  for (auto &[name, tensor] : tensors) {
    if (!isFloat(tensor.type) || tensor.isComplex || tensor.type == type)
      continue;
    auto read = [name, type, tensor](int64_t first, std::span<float> values) {
      constexpr float kRoundsToInfinity = 65520;
      tensor.read(first, values);
      if (type == StoredType::F16)
        for (float value : values)
          if (std::abs(value) >= kRoundsToInfinity && std::isfinite(value))
            runtime::fail("'", name, "' holds ", value,
                          ", which is too large for f16; use --dtype bf16");
    };
    tensor = computeTensor(type, tensor.shape, /*isComplex=*/false, read);
  }
}

/// transformers loads a model in the type that its configuration names. The
/// rest of the text stays as it is.
static std::string setType(StringRef config, StringRef dtype) {
  StringRef wanted = dtype == "bf16"  ? "bfloat16"
                     : dtype == "f16" ? "float16"
                                      : "float32";
  Regex entry(
      R"re("(torch_)?dtype"[[:space:]]*:[[:space:]]*"(b?float[0-9]+)")re");
  std::string text;
  for (SmallVector<StringRef> match; entry.match(config, &match);) {
    size_t start = match.back().data() - config.data();
    text += (config.take_front(start) + wanted).str();
    config = config.drop_front(start + match.back().size());
  }
  return text + config.str();
}

/// Returns their bytes. A failure leaves the folder's weights as they were.
static uint64_t writeWeights(const WholeTensors &tensors,
                             const fs::path &folder, bool isAdapter,
                             uint64_t maxFileBytes) {
  std::vector<runtime::NamedShape> shapes;
  for (const auto &[name, tensor] : tensors)
    shapes.push_back({name, tensor.shape, tensor.type, tensor.isComplex});
  std::vector<runtime::WeightsFile> files{
      {runtime::kAdapterFile, 0, shapes.size()}};
  if (!isAdapter)
    files = splitIntoFiles(shapes, maxFileBytes);
  scope_exit removePartials([&] {
    std::error_code ignored;
    for (const runtime::WeightsFile &file : files)
      fs::remove(runtime::partialPath(folder / file.name), ignored);
  });
  uint64_t bytes = 0;
  for (const auto &[name, first, count] : files) {
    runtime::SafetensorsLayout layout = layOutSafetensors(
        std::span(shapes).subspan(first, count), {{"format", "pt"}});
    runtime::File file(runtime::partialPath(folder / name),
                       O_WRONLY | O_CREAT | O_TRUNC);
    file.writeAt(0, layout.header);
    for (size_t i = 0; i < count; ++i)
      writeTensor(tensors.at(shapes[first + i].name), file, layout.offsets[i]);
    file.sync();
    bytes += file.size();
  }
  if (isAdapter) {
    fs::path path = folder / runtime::kAdapterFile;
    runtime::renameFile(runtime::partialPath(path), path);
    runtime::removeModel(folder);
  } else {
    publishModel(folder, shapes, files);
    runtime::removeAdapter(folder);
  }
  return bytes;
}

void ExportCommand::exportModel() {
  std::signal(SIGXFSZ, SIG_IGN);
  Trained trained = Trained::open(source, takesAverage);
  checkOutput();
  if (!base.empty())
    trained.setBase(base);
  if (!tokenizer.empty())
    trained.tokenizer = runtime::readTokenizerFlag(tokenizer);
  bool hasAdapter = !trained.adapter.empty();
  if (keepsAdapter && !hasAdapter)
    runtime::fail(fs::path(source), " holds no adapter; drop --adapter-only");
  if (hasAdapter && !keepsAdapter && trained.model.empty())
    runtime::fail(fs::path(source), " holds an adapter but not its model; ",
                  "name that as --weights, or give --adapter-only");
  if (hasAdapter && !keepsAdapter)
    mergeAdapter(trained.model, trained.adapter,
                 trained.adapterConfig.value_or(""));
  WholeTensors &tensors = keepsAdapter ? trained.adapter : trained.model;
  if (!dtype.empty())
    convert(tensors, dtype);

  runtime::Files files = trained.tokenizer;
  if (keepsAdapter && trained.adapterConfig)
    files[runtime::kAdapterConfigFile] = *trained.adapterConfig;
  if (!keepsAdapter && trained.config)
    files[runtime::kConfigFile] =
        dtype.empty() ? *trained.config : setType(*trained.config, dtype);
  runtime::makeFolder(output);
  uint64_t bytes = writeWeights(tensors, output, keepsAdapter, maxFileBytes);
  runtime::removeTokenizer(output, files);
  runtime::writeFiles(output, files);
  bool hasVocabulary = trained.tokenizer.size() >
                       trained.tokenizer.count("generation_config.json");
  outs() << formatv("exported the {0}{1} of {2} to {3}: {4}, {5}\n",
                    takesAverage ? "averaged " : "",
                    keepsAdapter ? "adapter"
                    : hasAdapter ? "model with its adapter merged"
                                 : "model",
                    trained.source, output, formatBytes(int64_t(bytes)),
                    hasVocabulary ? "with its tokenizer"
                                  : "without a tokenizer (see --tokenizer)");
}

std::unique_ptr<Command> oslo::makeExportCommand() {
  return std::make_unique<ExportCommand>();
}
