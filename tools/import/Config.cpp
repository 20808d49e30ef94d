//===- Config.cpp - A Hugging Face config.json ----------------------------===//

#include "tools/import/Config.h"

#include "runtime/support/Limits.h"
#include "tools/support/Messages.h"
#include "llvm/ADT/StringExtras.h"

#include <nlohmann/json.hpp>

#include <limits>

using namespace llvm;
using namespace oslo;

using Json = nlohmann::ordered_json;

/// Positions are i32, and the product of two sizes must not overflow.
constexpr int64_t kMaxSize = int64_t{1} << 30;

/// Python writes a bare Infinity or NaN, which is no JSON. This gives them the
/// form that transformers has for them.
static std::string wrapNonFinite(StringRef text) {
  std::string wrapped;
  for (size_t at = 0, end = 0; at < text.size(); at = end) {
    end = at + 1;
    if (text[at] == '"') {
      while (end < text.size() && text[end] != '"')
        end += 1 + (text[end] == '\\');
      ++end;
    }
    std::string piece = text.slice(at, end).str();
    for (StringRef word : {"Infinity", "-Infinity", "NaN"}) {
      if (text.substr(at).starts_with(word)) {
        piece = R"({"__float__": ")" + word.str() + R"("})";
        end = at + word.size();
      }
    }
    wrapped += piece;
  }
  return wrapped;
}

static Expected<Json> parseJson(StringRef text, StringRef name) {
  if (llvm::Error error =
          catchRuntimeError([&] { runtime::checkNesting(text, name); }))
    return error;
  try {
    return Json::parse(wrapNonFinite(text));
  } catch (const Json::exception &error) {
    return makeError(
        "{0} is not valid JSON: {1}", name,
        StringRef(error.what()).split("] ").second.take_front(200));
  }
}

static std::string print(const Json &value, int indent = -1) {
  return value.dump(indent, ' ', /*ensure_ascii=*/true,
                    Json::error_handler_t::replace);
}

Config::Config(StringRef name, Json &&root)
    : name(name), root(std::make_unique<Json>(std::move(root))) {}
Config::Config(Config &&) noexcept = default;
Config::~Config() = default;

Expected<Config> Config::parse(StringRef text, StringRef name) {
  Expected<Json> root = parseJson(text, name);
  if (!root)
    return root.takeError();
  if (!root->is_object())
    return makeError("{0} holds a JSON {1}, wanted an object", name,
                     root->type_name());
  return Config(name, std::move(*root));
}

//===----------------------------------------------------------------------===//
// Changing
//===----------------------------------------------------------------------===//

Error Config::set(StringRef assignment) {
  auto [key, text] = assignment.split('=');
  // Copying and printing JSON recurse.
  constexpr int kMaxDepth = 64;
  if (key.count('.') > kMaxDepth)
    return makeError("--set nests deeper than {0} levels", kMaxDepth);
  if (!find(key))
    addedKeys.push_back(key.str());
  setKeys.insert(key);

  Json *place = root.get();
  for (StringRef part : split(key, '.')) {
    if (!place->is_object() && !place->is_null())
      return makeError("--set {0} looks into a JSON {1}, wanted an object", key,
                       place->type_name());
    place = &(*place)[part.str()];
  }
  *place = expectedToOptional(parseJson(text, key)).value_or(Json(text.str()));
  return Error::success();
}

void Config::addAlias(StringRef alias, StringRef key) {
  readKeys.insert(alias);
  const Json *found = find(alias);
  if (!found)
    return;
  Json value = *found;
  root->erase(alias.str());
  if (setKeys.contains(alias) || !setKeys.contains(key))
    (*root)[key.str()] = std::move(value);
}

//===----------------------------------------------------------------------===//
// Reading
//===----------------------------------------------------------------------===//

const Json *Config::find(StringRef key) const {
  const Json *value = root.get();
  for (StringRef part : split(key, '.')) {
    auto entry = value->find(part.str());
    if (entry == value->end())
      return nullptr;
    value = &*entry;
  }
  return value;
}

const Json *Config::read(StringRef key, const Twine &wanted,
                         function_ref<bool(const Json &)> isValid) {
  readKeys.insert(key);
  const Json *value = find(key);
  if (!value || value->is_null())
    return nullptr;
  if (isValid(*value))
    return value;
  refuse(key, "must be " + wanted);
  return nullptr;
}

bool Config::isTruthy(StringRef key) {
  readKeys.insert(key);
  const Json *value = find(key);
  if (value && value->is_string())
    return !value->get<std::string>().empty();
  return value && !value->empty() && *value != false && *value != 0;
}

bool Config::isObject(StringRef key) const {
  const Json *value = find(key);
  return value && value->is_object();
}

bool Config::getFlag(StringRef key, bool ifAbsent) {
  const Json *value =
      read(key, "true or false", [](const Json &v) { return v.is_boolean(); });
  return value ? value->get<bool>() : ifAbsent && !find(key);
}

std::optional<int64_t> Config::getInteger(StringRef key, int64_t least,
                                          int64_t most) {
  const Json *value =
      read(key, formatv("a whole number from {0} to {1}", least, most),
           [&](const Json &v) {
             return v.is_number_integer() &&
                    v.get<double>() >= static_cast<double>(least) &&
                    v.get<double>() <= static_cast<double>(most);
           });
  return value ? std::optional(value->get<int64_t>()) : std::nullopt;
}

std::vector<int64_t> Config::getIntegers(StringRef key) {
  const Json *value = read(key, "a list of whole numbers", [](const Json &v) {
    return v.is_array() &&
           all_of(v, [](const Json &item) { return item.is_number_integer(); });
  });
  return value ? value->get<std::vector<int64_t>>() : std::vector<int64_t>();
}

int64_t Config::getSize(StringRef key, int64_t fallback) {
  return sizes[key] = getInteger(key, 1, kMaxSize).value_or(fallback);
}

double Config::getPositive(StringRef key, std::optional<double> fallback) {
  const Json *value = read(key, "a number above 0", [](const Json &v) {
    return v.is_number() && v.get<double>() > 0 &&
           v.get<double>() <= std::numeric_limits<float>::max();
  });
  if (!value && !fallback)
    refuse(key, "must be a number above 0");
  return value ? value->get<double>() : fallback.value_or(1);
}

double Config::getFraction(StringRef key, double fallback) {
  const Json *value = read(key, "at least 0 and below 1", [](const Json &v) {
    return v.is_number() && v.get<double>() >= 0 && v.get<float>() < 1;
  });
  return value ? value->get<double>() : fallback;
}

std::string Config::getString(StringRef key, StringRef fallback) {
  const Json *value =
      read(key, "a string", [](const Json &v) { return v.is_string(); });
  return value ? value->get<std::string>() : fallback.str();
}

std::vector<std::string> Config::getStrings(StringRef key) {
  const Json *value = read(key, "a list of strings", [](const Json &v) {
    return v.is_array() &&
           all_of(v, [](const Json &item) { return item.is_string(); });
  });
  return value ? value->get<std::vector<std::string>>()
               : std::vector<std::string>();
}

void Config::refuse(StringRef key, const Twine &reason) {
  if (!complaint.empty())
    return;
  constexpr size_t kLongestShown = 60;
  const Json *value = find(key);
  std::string shown = value ? print(*value) : "absent";
  if (shown.size() > kLongestShown)
    shown.replace(kLongestShown, std::string::npos, "...");
  complaint =
      formatv("{0}: {1} is {2}, but {3}",
              setKeys.contains(key) ? "--set" : name, key, shown, reason.str());
}

void Config::decline(StringRef key, const Twine &reason) {
  declined |= complaint.empty();
  refuse(key, reason);
}

std::vector<std::string> Config::getSetKeys() const {
  std::vector<std::string> keys(setKeys.keys().begin(), setKeys.keys().end());
  sort(keys);
  return keys;
}

Error Config::check() const {
  return complaint.empty() ? Error::success() : createStringError(complaint);
}

Error Config::checkAllRead() const {
  if (Error error = check())
    return error;
  SmallVector<StringRef> known(readKeys.keys());
  sort(known);
  for (const std::string &key : addedKeys)
    if (!readKeys.contains(key))
      return makeError("--set {0} would have no effect on {1}{2}", key, name,
                       suggestName(key, known));
  return Error::success();
}

std::string Config::printForSavedWeights() const {
  Json saved = *root;
  saved["dtype"] = "float32";
  if (saved.contains("torch_dtype"))
    saved["torch_dtype"] = "float32";
  return print(saved, /*indent=*/2) + "\n";
}

Expected<std::vector<std::string>> oslo::listShards(StringRef indexText,
                                                    StringRef name) {
  Expected<Json> index = parseJson(indexText, name);
  if (!index)
    return index.takeError();
  auto map = index->find("weight_map");
  if (map == index->end() || !map->is_object() ||
      !all_of(*map, [](const Json &file) { return file.is_string(); }))
    return makeError("{0} has no weight_map from tensors to files", name);
  std::vector<std::string> files;
  for (const Json &file : *map)
    if (!is_contained(files, file.get<std::string>()))
      files.push_back(file.get<std::string>());
  return files;
}
