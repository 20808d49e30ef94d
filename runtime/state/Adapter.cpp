//===- Adapter.cpp - Adapters in files of their own -----------------------===//

#include "runtime/state/Adapter.h"

#include "runtime/support/SavedText.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <nlohmann/json.hpp>

namespace oslo::runtime {

namespace fs = std::filesystem;
using Json = nlohmann::json;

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

void openAdapter(const program::Program &program, const fs::path &path,
                 StartingState &state) {
  std::optional<std::string> config;
  if (std::error_code ignored;
      fs::exists(folderOf(path) / kAdapterConfigFile, ignored))
    config = readText(folderOf(path) / kAdapterConfigFile);
  takeAdapter(program, openAdapterTensors(path), config, path, state);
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

} // namespace oslo::runtime
