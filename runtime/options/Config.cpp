//===- Config.cpp - Flags from a file -------------------------------------===//

#include "runtime/options/Config.h"

#include "runtime/support/SavedText.h"
#include "runtime/support/Suggestion.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <set>

namespace oslo::runtime {

namespace {

namespace fs = std::filesystem;
using Json = nlohmann::ordered_json;

constexpr std::array<std::string_view, 7> kSections{
    "plan", "build", "fit", "evaluate", "predict", "tokenize", "export"};
constexpr int kConfigVersion = 1;

bool hasName(std::span<const std::string_view> names, std::string_view name) {
  return std::ranges::find(names, name) != names.end();
}

/// It may be the text itself.
std::string readConfigText(const fs::path &path) {
  return toStrictJson(path.native().starts_with('{')
                          ? path.string()
                          : readSmallText(path, concat(path)));
}

Json parseConfig(const fs::path &path) {
  constexpr int kMostDepth = 8;
  std::vector<std::set<std::string>> keys;
  auto check = [&](int depth, Json::parse_event_t event, Json &parsed) {
    if (depth > kMostDepth)
      fail(path, " nests deeper than any flag's value");
    if (event == Json::parse_event_t::object_start)
      keys.emplace_back();
    else if (event == Json::parse_event_t::object_end)
      keys.pop_back();
    else if (event == Json::parse_event_t::key &&
             !keys.back().insert(parsed).second)
      fail(path, " has the key ", parsed.dump(),
           " twice; to repeat a flag, give a list");
    return true;
  };
  Json config;
  try {
    config = Json::parse(readConfigText(path), check);
  } catch (const Json::exception &error) {
    // The library's message begins with its own code, in brackets.
    std::string_view message = error.what();
    fail(path, " is not JSON: ", message.substr(message.find("] ") + 2));
  }
  if (!config.is_object())
    fail(path, " must hold an object of flags, such as {\"lr\": 1e-4}");
  if (config.contains("version") && config["version"] != kConfigVersion)
    fail(path, " has version ", config["version"].dump(),
         ", but this release reads version ", kConfigVersion);
  config.erase("version");
  return config;
}

/// An object is `key=value,...`.
std::string spell(const Json &value) {
  if (!value.is_object())
    return value.is_string() ? value.get<std::string>() : value.dump();
  std::string text;
  for (const auto &[key, item] : value.items())
    text += concat(text.empty() ? "" : ",", key, "=",
                   item.is_object() ? item.dump() : spell(item));
  return text;
}

/// For the flags that take their several parts as one value.
std::optional<std::string> join(std::string_view name, const Json &value) {
  bool isData = name == "data" || name == "val-data";
  if (value.empty() ||
      !(isData ? value.is_structured() : name == "betas" && value.is_array()))
    return std::nullopt;
  std::string text;
  for (const auto &[key, item] : value.items())
    text += concat(text.empty() ? "" : ",", value.is_object() ? key + ":" : "",
                   spell(item));
  return text;
}

/// Whether giving one flag takes the place of the other.
bool replaces(std::string_view flag, std::string_view other) {
  constexpr std::array<std::array<std::string_view, 2>, 2> kRivals{
      {{"--steps", "--epochs"}, {"--resume", "--overwrite"}}};
  return flag == other || std::ranges::any_of(kRivals, [&](const auto &pair) {
           return hasName(pair, flag) && hasName(pair, other);
         });
}

/// The words of one flag. With none, it still overrides an earlier entry.
struct Entry {
  std::string flag;
  std::vector<std::string> words;
};

Entry readEntry(const ConfigReader &reader, const fs::path &path,
                std::string key, const Json &value) {
  std::string name =
      key.substr(std::min(key.find_first_not_of('-'), key.size()));
  std::ranges::replace(name, '_', '-');
  std::string flag = (name.size() == 1 ? "-" : "--") + name;
  bool isNegated = !hasName(reader.flags, flag) &&
                   !hasName(reader.switches, flag) &&
                   hasName(reader.switches, "--no-" + name);
  Entry entry{isNegated ? "--no-" + name : flag, {}};
  if (hasName(reader.switches, entry.flag)) {
    if (!value.is_boolean() && !value.is_null())
      throw UsageError(concat("\"", key, "\" in ", path,
                              " needs true or false, but is ", value.dump()));
    if (value == !isNegated)
      entry.words.push_back(entry.flag);
    return entry;
  }
  if (!hasName(reader.flags, flag)) {
    std::optional<std::string> nearest =
        value.is_object() ? suggest(name, kSections) : std::nullopt;
    if (!nearest)
      nearest = reader.suggest(flag);
    throw UsageError(
        concat("\"", key, "\" in ", path, " is not a flag of this command",
               nearest.value_or("; put the flags of another under its name, as "
                                "in {\"plan\": {...}, \"fit\": {...}}")));
  }
  auto add = [&](const Json &item) {
    // JSON's 1e5 is as good a count as 100000.
    constexpr double kLargestExact = 0x1p53;
    double real = item.is_number_float() ? item.get<double>() : NAN;
    bool isWhole = std::abs(real) < kLargestExact && real == std::trunc(real);
    entry.words.push_back(flag + "=" +
                          spell(isWhole ? Json(int64_t(real)) : item));
  };
  if (std::optional<std::string> joined = join(name, value))
    add(*joined);
  else if (value.is_object())
    for (const auto &[part, item] : value.items())
      add(name == "group" ? Json(part + ":" + spell(item))
                          : Json{{part, item}});
  else
    // A lone value is a list of one here, and null a list of none.
    std::for_each(value.begin(), value.end(), add);
  return entry;
}

void readSection(ConfigReader &reader, const fs::path &path,
                 const Json &section, std::vector<Entry> &entries) {
  for (const auto &[key, value] : section.items()) {
    if (value.is_object() && hasName(kSections, key))
      continue;
    if (key == "model" && reader.takesModel) {
      reader.model = spell(value);
      continue;
    }
    Entry entry = readEntry(reader, path, key, value);
    std::erase_if(entries,
                  [&](const Entry &old) { return old.flag == entry.flag; });
    entries.push_back(std::move(entry));
  }
}

void readConfig(ConfigReader &reader, const fs::path &path,
                std::vector<Entry> &entries) {
  Json config = parseConfig(path);
  readSection(reader, path, config, entries);
  for (std::string_view name : reader.sections)
    if (auto section = config.find(name);
        section != config.end() && section->is_object())
      readSection(reader, path, *section, entries);
}

} // namespace

std::vector<std::string>
ConfigReader::expand(std::span<const std::string> words) {
  auto nameOf = [](std::string_view word) {
    return word.substr(0, word.find('='));
  };
  std::vector<Entry> entries;
  std::vector<std::string> typed, expanded;
  for (size_t i = 0; i < words.size(); ++i) {
    if (nameOf(words[i]) != kConfigFlag) {
      typed.push_back(words[i]);
      continue;
    }
    std::string path;
    if (words[i] != kConfigFlag)
      path = words[i].substr(kConfigFlag.size() + 1);
    else if (i + 1 < words.size() && !words[i + 1].starts_with("--"))
      path = words[++i];
    if (path.empty())
      throw UsageError("--config needs a value: --config FILE");
    readConfig(*this, path, entries);
  }
  for (const Entry &entry : entries)
    if (std::ranges::none_of(typed, [&](const std::string &word) {
          return replaces(nameOf(word), entry.flag);
        }))
      expanded.insert(expanded.end(), entry.words.begin(), entry.words.end());
  expanded.insert(expanded.end(), typed.begin(), typed.end());
  return expanded;
}

std::optional<std::string> ConfigReader::suggest(std::string_view name) const {
  std::vector<std::string_view> names = flags;
  names.insert(names.end(), switches.begin(), switches.end());
  return runtime::suggest(name, names);
}

} // namespace oslo::runtime
