//===- Hub.h - Models on the Hugging Face hub -------------------*- C++ -*-===//
//
// Shares its cache and its environment variables with `huggingface_hub`.
//
//===----------------------------------------------------------------------===//

#ifndef OSLO_TOOLS_IMPORT_HUB_H
#define OSLO_TOOLS_IMPORT_HUB_H

#include "tools/import/Http.h"

#include <filesystem>
#include <optional>

namespace oslo {

/// All files come from the commit that the first one came from. If the hub is
/// turned off or out of reach, the cache alone answers.
class HubRepository {
public:
  /// Nothing unless `name` has the form [OWNER/]NAME[@REVISION].
  static std::optional<HubRepository> fromName(llvm::StringRef name);

  /// The path of config.json in the cache.
  llvm::Expected<std::filesystem::path> fetchConfig();
  /// The folder in the cache that then holds such files of a tokenizer as the
  /// model has.
  llvm::Expected<std::filesystem::path> fetchTokenizer();
  /// The folder in the cache that then holds those and the weights.
  llvm::Expected<std::filesystem::path> fetchWeights();

private:
  HubRepository(llvm::StringRef name, llvm::StringRef revision);

  /// Whether the snapshot now has `file`. If not, `absence` says why.
  llvm::Expected<bool> fetch(llvm::StringRef file);
  llvm::Expected<bool> fetchFromHub(llvm::StringRef file);
  llvm::Error store(llvm::StringRef file, const HttpResponse &metadata);
  llvm::Error download(llvm::StringRef file, const std::filesystem::path &blob);
  bool isCached(llvm::StringRef file);
  llvm::Error fetchShards();

  std::string getUrl(llvm::StringRef file) const;
  std::filesystem::path getSnapshot() const;
  /// An empty file there says that the commit has no `file`.
  std::filesystem::path getAbsenceMark(llvm::StringRef file) const;

  std::string name, revision, commit;
  std::filesystem::path folder;
  HttpClient client;
  bool offline = false;
  std::string absence;
};

} // namespace oslo

#endif // OSLO_TOOLS_IMPORT_HUB_H
