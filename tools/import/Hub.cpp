//===- Hub.cpp - Models on the Hugging Face hub ---------------------------===//

#include "tools/import/Hub.h"

#include "dialects/oslo/Files.h"
#include "runtime/data/Safetensors.h"
#include "runtime/support/TokenizerFiles.h"
#include "tools/import/Config.h"
#include "tools/support/Cache.h"
#include "tools/support/Files.h"
#include "tools/support/Messages.h"
#include "llvm/ADT/StringExtras.h"

using namespace llvm;
using namespace oslo;
namespace fs = std::filesystem;

/// Whether `text` is safe as one part of a path or a URL.
static bool isPlainName(StringRef text) {
  return !text.empty() && !text.starts_with(".") && all_of(text, [](char c) {
    return isAlnum(c) || StringRef("._-").contains(c);
  });
}

/// Empty if the file cannot be read.
static std::string readLine(const fs::path &path) {
  std::string text = expectedToOptional(readText(path)).value_or("");
  return StringRef(text).trim().str();
}

std::optional<HubRepository> HubRepository::fromName(StringRef text) {
  auto [name, revision] = text.split('@');
  if (!text.contains('@'))
    revision = "main";
  if (name.count('/') > 1 || name.contains("--") || !isPlainName(revision) ||
      !all_of(split(name, '/'), isPlainName))
    return std::nullopt;
  return HubRepository(name, revision);
}

HubRepository::HubRepository(StringRef name, StringRef revision)
    : name(name), revision(revision) {
  fs::path home =
      getEnvironment("HF_HOME", (getCacheHome() / "huggingface").string());
  folder = getEnvironment("HF_HUB_CACHE", (home / "hub").string());
  folder /= "models--" + join(split(name, '/'), "--");

  std::string endpoint =
      getEnvironment("HF_ENDPOINT", "https://huggingface.co");
  client.trustedPrefix = StringRef(endpoint).rtrim('/').str() + "/";
  std::string saved =
      readLine(getEnvironment("HF_TOKEN_PATH", (home / "token").string()));
  client.token = StringRef(getEnvironment("HF_TOKEN", saved)).trim();
  to_integer(getEnvironment("HF_HUB_DOWNLOAD_TIMEOUT"), client.timeoutSeconds);

  offline = is_contained({"1", "on", "yes", "true"},
                         StringRef(getEnvironment("HF_HUB_OFFLINE")).lower());
  absence = "it is not in the cache, and HF_HUB_OFFLINE is set";
}

std::string HubRepository::getUrl(StringRef file) const {
  return formatv("{0}{1}/resolve/{2}/{3}", client.trustedPrefix, name,
                 commit.empty() ? revision : commit, file);
}

fs::path HubRepository::getSnapshot() const {
  return folder / "snapshots" / commit;
}

fs::path HubRepository::getAbsenceMark(StringRef file) const {
  return folder / ".no_exist" / commit / file.str();
}

//===----------------------------------------------------------------------===//
// One file
//===----------------------------------------------------------------------===//

bool HubRepository::isCached(StringRef file) {
  if (commit.empty())
    commit = readLine(folder / "refs" / revision);
  if (!isPlainName(commit))
    commit = revision;
  return pathExists(getSnapshot() / file.str());
}

Expected<bool> HubRepository::fetch(StringRef file) {
  if (!commit.empty() && isCached(file))
    return true;
  if (!offline) {
    Expected<bool> fetched = fetchFromHub(file);
    if (!fetched || *fetched)
      return fetched;
  }
  return isCached(file);
}

Expected<bool> HubRepository::fetchFromHub(StringRef file) {
  // A line's end would start another header.
  if (!all_of(client.token, [](char c) { return isPrint(c) && c != ' '; }))
    return makeError("HF_TOKEN, or else the file of the hub's token, holds "
                     "more than a token; leave only that");
  Expected<HttpResponse> response = client.head(getUrl(file));
  if (!response) {
    offline = true;
    absence = formatv("it is not in the cache, and {0} is out of reach: {1}",
                      client.trustedPrefix, toString(response.takeError()));
    return false;
  }
  if (response->status >= 400) {
    absence = formatv("the hub answers with status {0}", response->status);
    if (response->status == 401 || response->status == 403)
      absence += "; a private or gated model needs HF_TOKEN";
    if (response->status == 404 && !commit.empty())
      consumeError(writeFile(getAbsenceMark(file), ""));
    return false;
  }
  if (Error error = store(file, *response))
    return error;
  return true;
}

Error HubRepository::store(StringRef file, const HttpResponse &metadata) {
  std::string tag = metadata.headers.lookup(
      metadata.headers.contains("x-linked-etag") ? "x-linked-etag" : "etag");
  StringRef blobName = tag;
  blobName.consume_front("W/");
  blobName = blobName.trim('"');
  if (commit.empty())
    commit = metadata.headers.lookup("x-repo-commit");
  if (!isPlainName(commit) || !isPlainName(blobName))
    return makeError("{0} gives no valid commit and ETag for {1} of '{2}'; "
                     "check HF_ENDPOINT",
                     client.trustedPrefix, file, name);

  fs::path link = getSnapshot() / file.str();
  if (!pathExists(link)) {
    fs::path blob = fs::path("blobs") / blobName.str();
    if (Error error = download(file, folder / blob))
      return error;
    if (Error error = createParentFolders(link))
      return error;
    // Another process may make the same link first.
    std::error_code code;
    fs::create_symlink("../.." / blob, link, code);
    if (!pathExists(link))
      return makeError("cannot link \"{0}\": {1}", link.string(),
                       code.message());
  }
  fs::path reference = folder / "refs" / revision;
  if (revision == commit || readLine(reference) == commit)
    return Error::success();
  return writeFile(reference, commit);
}

Error HubRepository::download(StringRef file, const fs::path &blob) {
  if (pathExists(blob))
    return Error::success();
  if (file.ends_with(".safetensors")) {
    outs() << "downloading " << file << " of " << name << "\n";
    outs().flush();
  }
  return writeFile(blob, [&](raw_ostream &body) -> Error {
    Expected<HttpResponse> response = client.get(getUrl(file), body);
    if (response && response->isOk())
      return Error::success();
    return makeError("cannot download {0} of '{1}': {2}", file, name,
                     response ? "status " + std::to_string(response->status)
                              : toString(response.takeError()));
  });
}

//===----------------------------------------------------------------------===//
// A model's files
//===----------------------------------------------------------------------===//

Expected<fs::path> HubRepository::fetchConfig() {
  Expected<bool> found = fetch(kConfigFile);
  if (!found)
    return found.takeError();
  if (!*found)
    return createStringError(absence);
  return getSnapshot() / kConfigFile.str();
}

Error HubRepository::fetchShards() {
  fs::path index = getSnapshot() / runtime::kWeightsIndexFile;
  Expected<std::string> text = readText(index);
  if (!text)
    return text.takeError();
  Expected<std::vector<std::string>> shards = listShards(*text, index.string());
  if (!shards)
    return shards.takeError();
  for (const std::string &shard : *shards) {
    if (!isPlainName(shard))
      return makeError("the index of '{0}' names the shard \"{1}\", wanted a "
                       "plain file name",
                       name, shard);
    Expected<bool> found = fetch(shard);
    if (!found)
      return found.takeError();
    if (!*found)
      return makeError("cannot get {0} of '{1}': {2}", shard, name, absence);
  }
  return Error::success();
}

Expected<fs::path> HubRepository::fetchTokenizer() {
  for (StringRef file : runtime::kTokenizerFiles)
    if (!pathExists(getAbsenceMark(file)))
      if (Error error = fetch(file).takeError())
        return error;
  return getSnapshot();
}

Expected<fs::path> HubRepository::fetchWeights() {
  for (StringRef file : {runtime::kWeightsFile, runtime::kWeightsIndexFile}) {
    Expected<bool> found = fetch(file);
    if (!found)
      return found.takeError();
    if (!*found)
      continue;
    if (file == runtime::kWeightsIndexFile)
      if (Error error = fetchShards())
        return error;
    return fetchTokenizer();
  }
  return makeError("cannot get {0} of '{1}': {2}", runtime::kWeightsFile, name,
                   absence);
}
