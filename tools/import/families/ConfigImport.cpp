//===- ConfigImport.cpp - Models described by a config.json ---------------===//

#include "tools/import/families/ConfigImport.h"

#include "dialects/oslo/Files.h"
#include "runtime/data/DataFile.h"
#include "runtime/support/Shell.h"
#include "runtime/support/Text.h"
#include "tools/import/families/LanguageModel.h"
#include "tools/import/families/TransformersImport.h"
#include "tools/support/Messages.h"

#include "mlir/IR/Verifier.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace oslo;
using llvm::Error;
using llvm::Expected;

namespace {

struct Family {
  StringLiteral modelType, architecture;
  Error (*import)(Config &, const StepShape &, ModelOp);
};

constexpr Family kFamilies[] = {
    {"gpt2", "GPT2LMHeadModel", importGpt2},
    {"llama", "LlamaForCausalLM", importLlama},
    {"mistral", "MistralForCausalLM", importMistral},
    {"mixtral", "MixtralForCausalLM", importMixtral},
    {"qwen2_moe", "Qwen2MoeForCausalLM", importQwen2Moe},
    {"qwen3_moe", "Qwen3MoeForCausalLM", importQwen3Moe},
};

/// Keys that any family may have, and that change the maths if they are set.
constexpr std::pair<StringLiteral, StringLiteral> kDeclinedKeys[] = {
    {"add_cross_attention", "cross-attention is not supported"},
    {"auto_map", "a model's own code is never run; if it computes what its "
                 "family does, add --set auto_map=null"},
    {"is_encoder_decoder", "only decoders are supported"},
    {"per_layer_config", "all layers must be alike"},
    {"pruned_heads", "all layers must keep all their heads"},
};

} // namespace

/// Null only after a complaint.
static const Family *readFamily(Config &config) {
  std::string type = config.getString("model_type", "");
  for (const Family &family : kFamilies)
    if (family.modelType == type)
      return &family;
  auto types = llvm::map_range(
      kFamilies, [](const Family &family) { return family.modelType; });
  config.decline("model_type",
                 "the native families are " + llvm::join(types, ", "));
  return nullptr;
}

static void requireCausalLanguageModel(Config &config, const Family &family) {
  for (StringRef architecture : config.getStrings("architectures"))
    if (!architecture.equals_insensitive(family.architecture))
      config.decline("architectures", "only the causal language model " +
                                          family.architecture +
                                          " is supported");
  for (auto [key, reason] : kDeclinedKeys)
    if (config.isTruthy(key))
      config.decline(key, reason);
  if (!config.getFlag("is_causal", /*ifAbsent=*/true))
    config.decline("is_causal", "only causal attention is supported");
  if (config.getString("loss_type", "ForCausalLM") != "ForCausalLM")
    config.decline("loss_type", "only ForCausalLM is supported");
}

/// Fills in what the data tells of the step.
static Error readData(const std::filesystem::path &path, StepShape &shape) {
  runtime::TensorMap tensors;
  if (Error error =
          catchRuntimeError([&] { tensors = runtime::describeData(path); }))
    return error;
  auto tokens = tensors.find(tensors.contains("") ? "" : kTokensInput.str());
  if (tokens == tensors.end())
    return makeError(
        "\"{0}\" holds no {1}, but {2}; save the tokens under that name",
        path.string(), kTokensInput,
        llvm::join(llvm::make_first_range(tensors), ", "));
  const std::vector<int64_t> &extents = tokens->second.shape;
  if (extents.size() != 2 || extents[1] < 2)
    return makeError("\"{0}\" has the shape {1}, wanted rows of 2 or more "
                     "tokens",
                     path.string(), runtime::formatShape(extents));
  shape.sequence = shape.sequence.value_or(extents[1]);
  shape.hasMask = tensors.contains(kMaskInput.str());
  shape.hasLabels = tensors.contains(kLabelsInput.str());
  shape.hasPositions = tensors.contains(kPositionsInput.str());
  return Error::success();
}

static Expected<StepShape> getStepShape(const ImportOptions &options) {
  if (options.sequence == 1)
    return makeError("--seq is 1, but predicting a next token takes 2 or more");
  StepShape shape{options.batch.value_or(ImportOptions::kDefaultBatch),
                  options.sequence,
                  options.element ? options.element : options.defaultElement};
  if (!options.data.empty())
    if (Error error = readData(options.data, shape))
      return error;
  if (options.packed)
    shape.hasLabels = shape.hasPositions = true;
  return shape;
}

static Expected<OwningOpRef<ModuleOp>>
importNatively(Config &config, const ImportOptions &options,
               MLIRContext &context) {
  const Family *family = readFamily(config);
  if (!family)
    return config.check();
  requireCausalLanguageModel(config, *family);
  if (Error error = config.check())
    return error;
  Expected<StepShape> shape = getStepShape(options);
  if (!shape)
    return shape.takeError();

  context.loadDialect<OsloDialect>();
  ImplicitLocOpBuilder b(UnknownLoc::get(&context), &context);
  OwningOpRef<ModuleOp> module = ModuleOp::create(b.getLoc());
  b.setInsertionPointToEnd(module->getBody());
  auto model = ModelOp::create(b, family->modelType, ModelOp::kVersion);
  if (Error error = family->import(config, *shape, model))
    return error;
  setFile(*module, kConfigFile, config.printForSavedWeights());
  if (Error error = catchDiagnostic(context, [&] { return verify(*module); }))
    return makeError("the model is too large at these sizes: {0}",
                     toString(std::move(error)));
  return module;
}

static Expected<Config> readConfig(const ModelSource &source,
                                   const ImportOptions &options) {
  Expected<Config> config = Config::parse(source.getText(), source.getName());
  if (!config)
    return config.takeError();
  if (config->contains("placements") && !config->contains("model_type"))
    return makeError("{0} is a plan, and no model; give it as --plan {1}",
                     source.getName(),
                     runtime::quoteForShell(source.getName()));
  for (const std::string &assignment : options.overrides)
    if (Error error = config->set(assignment))
      return error;
  if (config->getString("model_type", "").empty())
    config->refuse("model_type", "must name the model's family");
  if (config->isTruthy("quantization_config"))
    config->refuse("quantization_config",
                   "quantized weights cannot be trained");
  if (Error error = config->check())
    return error;
  return config;
}

/// Whether the data holds an input that only transformers' own model takes.
static bool hasOtherInputs(const std::filesystem::path &data) {
  runtime::TensorMap tensors;
  if (!data.empty())
    consumeError(
        catchRuntimeError([&] { tensors = runtime::describeData(data); }));
  return tensors.contains("token_type_ids") ||
         tensors.contains("inputs_embeds");
}

/// To generate, the model takes tokens alone, in rows with room for the new
/// ones.
static ImportOptions fitToPrompts(ImportOptions options, Config &config) {
  runtime::TensorMap tensors;
  if (options.rollout > 0)
    consumeError(catchRuntimeError(
        [&] { tensors = runtime::describeData(options.data); }));
  auto prompts = tensors.find(tensors.contains("") ? "" : kTokensInput.str());
  if (prompts == tensors.end() || prompts->second.shape.size() != 2)
    return options;
  int64_t length =
      prompts->second.shape[1] + std::min<int64_t>(options.rollout, INT32_MAX);
  for (StringRef key : {"n_positions", "max_position_embeddings"})
    length =
        std::min(length, config.getInteger(key, 1, INT32_MAX).value_or(length));
  options.sequence = options.sequence.value_or(length);
  options.data.clear();
  return options;
}

Expected<OwningOpRef<ModuleOp>> oslo::importConfig(const ModelSource &source,
                                                   const ImportOptions &given,
                                                   MLIRContext &context) {
  Expected<Config> config = readConfig(source, given);
  if (!config)
    return config.takeError();
  ImportOptions options = fitToPrompts(given, *config);
  if (options.importer == "native")
    return importNatively(*config, options, context);
  if (options.importer == "export" || hasOtherInputs(options.data))
    return importThroughTransformers(*config, options, context);

  // A family rewrites the config as it reads.
  Config scratch = cantFail(readConfig(source, options));
  auto module = importNatively(scratch, options, context);
  if (module || !scratch.isDeclined())
    return module;
  consumeError(module.takeError());
  return importThroughTransformers(*config, options, context);
}

llvm::StringMap<int64_t> oslo::listNativeSizes(StringRef text,
                                               MLIRContext &context) {
  std::optional<Config> config =
      llvm::expectedToOptional(Config::parse(text, kConfigFile));
  ImportOptions options;
  options.element = Float32Type::get(&context);
  if (!config ||
      llvm::errorToBool(importNatively(*config, options, context).takeError()))
    return {};
  return config->getSizes();
}
