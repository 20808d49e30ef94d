//===- DataSpec.cpp - The files that --data names -------------------------===//

#include "runtime/data/DataSpec.h"

#include "runtime/support/File.h"
#include "runtime/support/Shell.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <glob.h>
#include <iomanip>
#include <set>
#include <utility>

namespace oslo::runtime {
namespace {

namespace fs = std::filesystem;
using Paths = std::vector<fs::path>;

bool hasExtension(const fs::path &path,
                  std::initializer_list<std::string_view> extensions) {
  return std::ranges::count(extensions, extensionOf(path)) > 0;
}

fs::path withoutCompression(const fs::path &path) {
  return hasExtension(path, {".gz", ".bz2", ".xz"}) ? path.stem() : path;
}

SourceSpec parseSource(const std::string &text) {
  size_t colon = text.rfind(':');
  if (colon == std::string::npos || pathExists(text))
    return {text, std::nullopt};
  std::optional<double> weight = parseNumber<double>(text.substr(colon + 1));
  if (!weight)
    return {text, std::nullopt};
  if (!std::isfinite(*weight) || *weight <= 0)
    fail("the weight in '", text, "' must be a number above 0");
  return {text.substr(0, colon), weight};
}

/// Takes the first source off `list`. A comma may be part of a path that
/// exists, and a space after one is no part of a path that does not.
std::string takeSource(std::string_view &list) {
  constexpr int kMostCommas = 8;
  auto exists = [](std::string_view text) {
    return pathExists(text) || pathExists(text.substr(0, text.rfind(':')));
  };
  size_t first = list.find(','), end = first;
  for (int commas = 0; !exists(list.substr(0, end)); ++commas) {
    end = list.find(',', end + 1);
    if (end == list.npos || commas == kMostCommas) {
      end = first;
      if (!list.starts_with(' '))
        break;
      list.remove_prefix(list.find_first_not_of(' '));
      return takeSource(list);
    }
  }
  std::string source(list.substr(0, end));
  list.remove_prefix(end + 1);
  return source;
}

Paths listFolder(const fs::path &folder) {
  std::error_code error;
  Paths paths;
  for (const auto &entry : fs::directory_iterator(folder, error))
    if (!entry.path().filename().native().starts_with('.'))
      paths.push_back(entry.path());
  if (error)
    fail("cannot read ", folder, ": ", describeErrno(error.value()));
  return paths;
}

Paths listMatches(const std::string &pattern) {
  glob_t matches{};
  ::glob(pattern.c_str(), GLOB_NOSORT | GLOB_TILDE, nullptr, &matches);
  Paths paths(matches.gl_pathv, matches.gl_pathv + matches.gl_pathc);
  ::globfree(&matches);
  return paths;
}

bool hasWord(const fs::path &path, const std::set<std::string> &words) {
  std::string word;
  for (unsigned char letter : path.filename().native() + ".") {
    if (std::isalpha(letter))
      word += static_cast<char>(std::tolower(letter));
    else if (words.contains(std::exchange(word, "")))
      return true;
  }
  return false;
}

/// llm.c and nanoGPT write their held-out tokens beside the others.
void checkOneSplit(const fs::path &folder, const Paths &shards) {
  auto find = [&](const std::set<std::string> &words) {
    return std::ranges::find_if(
        shards, [&](const fs::path &path) { return hasWord(path, words); });
  };
  auto train = find({"train"});
  auto heldOut = find({"val", "valid", "validation", "test"});
  if (train != shards.end() && heldOut != shards.end() &&
      !hasWord(*heldOut, {"train"}))
    fail(folder, " holds both ", train->filename(), " and ",
         heldOut->filename(), "; choose with a pattern in quotes, such as ",
         quoteForShell((folder / "*train*").string()));
}

} // namespace

std::vector<SourceSpec> parseDataSpec(const std::string &text) {
  if (pathExists(text))
    return {{text, std::nullopt}};
  std::vector<SourceSpec> sources;
  std::string closed = text + ",";
  for (std::string_view list = closed; !list.empty();) {
    const SourceSpec &source =
        sources.emplace_back(parseSource(takeSource(list)));
    if (source.pattern.empty())
      fail("the data '", text,
           "' has a source without a path; write A,B to "
           "join sources, or A:0.7,B:0.3 to blend them");
    if (source.weight.has_value() != sources[0].weight.has_value())
      fail("in the data '", text,
           "' only some sources have a weight; give "
           "one to each, as in A:0.7,B:0.3");
  }
  return sources;
}

std::string formatDataSpec(std::span<const SourceSpec> sources) {
  std::string text;
  for (const auto &[pattern, weight] : sources)
    text += (text.empty() ? "" : ",") + pattern +
            (weight ? concat(":", std::setprecision(17), *weight) : "");
  return text;
}

Paths expandPattern(const std::string &pattern) {
  Paths paths;
  if (isFolder(pattern))
    paths = listFolder(pattern);
  else if (!pathExists(pattern) && pathExists(pattern + ".idx"))
    return {pattern + ".bin"};
  else if (pathExists(pattern) || pattern.find_first_of("*?[") == pattern.npos)
    return {pattern};
  else
    paths = listMatches(pattern);
  std::erase_if(paths, isFolder);
  if (paths.empty())
    fail(isFolder(pattern) ? "there is no file in " : "no file matches ",
         fs::path(pattern));
  std::ranges::sort(paths, [](const fs::path &a, const fs::path &b) {
    return ::strverscmp(a.c_str(), b.c_str()) < 0;
  });
  return paths;
}

bool isTextFile(const fs::path &path) {
  return hasExtension(withoutCompression(path),
                      {".txt", ".text", ".md", ".jsonl", ".ndjson", ".json"});
}

Paths listShards(const std::string &pattern) {
  Paths paths = expandPattern(pattern), shards, texts;
  bool isWholeFolder = isFolder(pattern);
  for (fs::path path : paths) {
    if (path.extension() == ".idx")
      path.replace_extension(".bin");
    if (hasExtension(path, {".npy", ".npz", ".safetensors", ".bin"})) {
      if (shards.empty() || shards.back() != path)
        shards.push_back(path);
    } else if (isTextFile(path) &&
               !(isWholeFolder &&
                 hasExtension(path, {".md", ".MD", ".json", ".JSON"}))) {
      texts.push_back(path);
    }
  }
  if (shards.empty())
    shards = std::move(texts);
  // Opening it will say what is wrong with it.
  if (shards.empty() && paths[0] == pattern)
    return paths;
  if (shards.empty())
    fail(fs::path(pattern), " holds no data, only files such as ",
         paths[0].filename(),
         "; data must be .npy, .npz, .safetensors, .bin, .txt or .jsonl files");
  if (isWholeFolder)
    checkOneSplit(pattern, shards);
  return shards;
}

} // namespace oslo::runtime
