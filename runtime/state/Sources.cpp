//===- Sources.cpp - Finding where each parameter starts from -------------===//

#include "runtime/state/Sources.h"

#include "runtime/execute/Shard.h"
#include "runtime/support/File.h"
#include "runtime/support/Limits.h"
#include "runtime/support/SavedText.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

namespace oslo::runtime {

namespace fs = std::filesystem;
using Json = nlohmann::json;

StartingState stateFromSeed(const program::Program &program) {
  StartingState state;
  for (const program::Parameter &parameter : program.parameters) {
    if (std::isnan(parameter.mean))
      fail("'", parameter.name,
           "' is a table that cannot be drawn from the "
           "seed; give --weights that hold it, or export the model with its "
           "values");
    ParameterSource &source = state.parameters.emplace_back();
    if (isInFiles(parameter))
      source.names = {parameter.name};
  }
  return state;
}

/// The tensor `name`, checked to be a possible value of `parameter`.
static const WholeTensor &findTensor(const WholeTensors &tensors,
                                     const std::string &name,
                                     const program::Parameter &parameter,
                                     const fs::path &path) {
  auto found = tensors.find(name);
  if (found == tensors.end())
    fail(path, " has no tensor '", name,
         "'; give the weights of the model that this program was built for");
  const WholeTensor &tensor = found->second;
  if (tensor.isComplex != parameter.isComplex &&
      (tensor.isComplex || tensor.shape != parameter.storedShape))
    fail("tensor '", name, "' in ", path, " is ",
         tensor.isComplex ? "complex" : "real", ", but the model's is not");
  if (tensor.shape != parameter.storedShape)
    fail("tensor '", name, "' in ", path, " has shape ",
         formatShape(tensor.shape), ", but the model needs ",
         formatShape(parameter.storedShape));
  if (!isFloat(tensor.type) && !(parameter.isInteger && isInteger(tensor.type)))
    fail("tensor '", name, "' in ", path,
         " is not f16, bf16, f32 or f64; quantised weights cannot be trained");
  return tensor;
}

/// Starts the last parameter of `state` from a tensor that it replaces.
static void takeOrigin(const program::Parameter &parameter,
                       const WholeTensors &tensors, const fs::path &path,
                       StartingState &state) {
  const std::vector<std::string> &origins = *parameter.origins;
  if (origins.empty())
    return;
  auto found = std::ranges::find_if(
      origins, [&](const std::string &name) { return tensors.contains(name); });
  const std::string &name = found == origins.end() ? origins.front() : *found;
  state.parameters.back().weights = findTensor(tensors, name, parameter, path);
  for (const std::string &origin : origins)
    state.carried.erase(origin);
}

StartingState stateFromWeights(const program::Program &program,
                               const WholeTensors &tensors,
                               const fs::path &path) {
  StartingState state;
  state.carried = tensors;
  std::erase_if(state.carried, [](const auto &entry) {
    return entry.second.type == StoredType::Other;
  });
  for (const program::Parameter &parameter : program.parameters) {
    ParameterSource &source = state.parameters.emplace_back();
    if (!isInFiles(parameter))
      continue;
    for (const std::string &alias : parameter.aliases)
      if (tensors.contains(alias) && alias != parameter.name)
        source.names.push_back(alias);
    if (source.names.empty() || tensors.contains(parameter.name))
      source.names.push_back(parameter.name);
    if (isOfAdapter(program, parameter) &&
        !tensors.contains(source.names.front()))
      continue;
    if (parameter.origins && !tensors.contains(source.names.front())) {
      takeOrigin(parameter, tensors, path, state);
      continue;
    }
    for (const std::string &name : source.names) {
      source.weights = findTensor(tensors, name, parameter, path);
      state.carried.erase(name);
    }
  }
  return state;
}

static bool haveEqualValues(const WholeTensor &left, const WholeTensor &right) {
  std::vector<float> leftValues, rightValues;
  int64_t size = program::numElements(left.shape);
  for (int64_t first = 0; first < size && leftValues == rightValues;
       first += kStagingElements) {
    leftValues.resize(std::min(kStagingElements, size - first));
    rightValues.resize(leftValues.size());
    left.read(first, leftValues);
    right.read(first, rightValues);
  }
  return leftValues == rightValues;
}

void checkTiedWeights(const StartingState &state, const WholeTensors &tensors,
                      const fs::path &path) {
  for (const ParameterSource &source : state.parameters)
    for (size_t i = 1; i < source.names.size(); ++i)
      if (!haveEqualValues(tensors.at(source.names[0]),
                           tensors.at(source.names[i])))
        fail("the model ties '", source.names[0], "' to '", source.names[i],
             "', but they differ in ", path,
             "; build it untied, or remove one of them");
}

/// Null if the setting is absent, off or empty.
static Json getSetting(const Json &config, const char *key) {
  auto found = config.find(key);
  return found == config.end() || found->empty() || *found == false ? Json()
                                                                    : *found;
}

/// Kinds of adapter that compute something else, or need other base weights.
static void checkKind(const Json &config, const fs::path &path) {
  for (const char *key : {"use_dora", "modules_to_save", "lora_bias"})
    if (!getSetting(config, key).is_null())
      fail(path, " has ", key, " set, but Oslo's adapters are plain LoRA; ",
           "load it with PEFT, and pass that model to oslo_opt.fit");
  if (Json start = getSetting(config, "init_lora_weights");
      start.is_string() && start != "gaussian" && start != "orthogonal" &&
      start != "eva")
    fail(
        path, " has init_lora_weights ", start.dump(), ", which changes the ",
        "base weights; load it with PEFT, and pass that model to oslo_opt.fit");
}

/// The shapes of its tensors do not tell how an adapter is scaled.
static void checkConfig(const program::Program &program,
                        const std::string &config, const fs::path &path) {
  auto parse = [](std::string_view text) {
    return Json::parse(text, /*cb=*/nullptr, /*allow_exceptions=*/false);
  };
  checkNesting(config, concat(path));
  Json given = parse(config);
  if (!given.is_object())
    fail(path, " is damaged: a JSON object was expected");
  checkKind(given, path);
  Json own = parse(program.files.at(kAdapterConfigFile));
  for (const char *key : {"r", "lora_alpha", "alpha_pattern", "use_rslora"})
    if (Json found = getSetting(given, key), wanted = getSetting(own, key);
        found.is_structured() ? !wanted.is_structured() : found != wanted)
      fail(path, " has ", key, " ",
           found.is_structured() ? "set" : found.dump(),
           ", but this trainer has ", wanted.is_null() ? "none" : wanted.dump(),
           "; build it with the adapter's --lora and --lora-alpha");
}

void takeAdapter(const program::Program &program, WholeTensors tensors,
                 const std::optional<std::string> &config, const fs::path &path,
                 StartingState &state) {
  if (!trainsAdapter(program))
    fail(path, " is an adapter, but this trainer has none; build it with "
               "--lora, or name the model's own file as --weights");
  if (config)
    checkConfig(program, *config, folderOf(path) / kAdapterConfigFile);
  for (size_t i = 0; i < program.parameters.size(); ++i) {
    const program::Parameter &parameter = program.parameters[i];
    if (!isOfAdapter(program, parameter))
      continue;
    if (!tensors.contains(parameter.name))
      fail(path, " has no tensor '", parameter.name,
           "'; build the trainer with the adapter's --lora-targets");
    state.parameters[i].weights =
        findTensor(tensors, parameter.name, parameter, path);
    tensors.erase(parameter.name);
  }
  if (!tensors.empty())
    fail(path, " has the tensor '", tensors.begin()->first,
         "', but this trainer does not; build it with the adapter's "
         "--lora-targets");
}

static void openAdapter(const program::Program &program, const fs::path &path,
                        StartingState &state) {
  std::optional<std::string> config;
  if (pathExists(folderOf(path) / kAdapterConfigFile))
    config = readText(folderOf(path) / kAdapterConfigFile);
  takeAdapter(program, openAdapterTensors(path), config, path, state);
}

StartingState stateFromFiles(const program::Program &program,
                             const WeightPaths &weights, bool checksContents) {
  StartingState state;
  if (weights.model.empty()) {
    if (!weights.adapter.empty())
      fail(weights.adapter, " is an adapter, but no model is given for it; "
                            "put --weights BASE before it");
    state = stateFromSeed(program);
  } else {
    WholeTensors tensors = openModel(weights.model);
    state = stateFromWeights(program, tensors, weights.model);
    if (checksContents)
      checkTiedWeights(state, tensors, weights.model);
  }
  if (!weights.adapter.empty())
    openAdapter(program, weights.adapter, state);
  state.given = weights;
  return state;
}

} // namespace oslo::runtime
