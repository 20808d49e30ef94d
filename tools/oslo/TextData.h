//===- TextData.h - Text, through the model's tokenizer ---------*- C++ -*-===//

#ifndef OSLO_TOOLS_OSLO_TEXTDATA_H
#define OSLO_TOOLS_OSLO_TEXTDATA_H

#include "tools/import/ModelSource.h"
#include "tools/oslo/ModelFlags.h"
#include "tools/oslo/TextFiles.h"

#include "llvm/Support/JSON.h"

namespace oslo {

/// That of --tokenizer, else the model's own, else an empty path.
llvm::Expected<std::filesystem::path> findTokenizer(ModelSource &source,
                                                    const ModelFlags &flags);

struct Tokens {
  std::filesystem::path path;
  /// Lines for the user: what became of the text.
  std::vector<std::string> summary;
  /// What the text adds to the model's config, each as "key=value".
  std::vector<std::string> overrides;

  void printSummary(llvm::StringRef name) const;
};

/// Asks oslo_opt._text, whose docstring gives the format.
class Tokenizer {
public:
  /// The model's config and the flags decide what the rows hold.
  static llvm::Expected<Tokenizer> forConfig(ModelSource &source,
                                             const ModelFlags &flags);
  /// The rows fit a model that has been imported. `config` may be empty.
  static llvm::Expected<Tokenizer> forInputs(ModelSource &source,
                                             const ModelFlags &flags,
                                             llvm::StringRef config,
                                             llvm::ArrayRef<Column> inputs);

  /// Records then need no answers, and each becomes one row.
  bool forPrediction = false;

  llvm::Expected<Tokens> write(const TextFiles &files,
                               const std::filesystem::path &output) const;
  /// A value of --data with cached tokens in place of each source of text.
  /// Prints what became of those.
  llvm::Expected<std::string> replaceText(const std::string &data) const;
  /// One row of padding: it shows an importer what inputs there are, however
  /// long the text is.
  llvm::Expected<Tokens> cacheBlank(const TextFiles &files) const;

private:
  static llvm::Expected<Tokenizer> open(ModelSource &source,
                                        const ModelFlags &flags);
  llvm::json::Object makeRequest(const TextFiles &files, bool isBlank) const;
  /// Python starts only if the text, the tokenizer or the request has changed.
  llvm::Expected<Tokens> cache(const TextFiles &files, bool isBlank) const;

  std::filesystem::path folder;
  llvm::json::Object model, settings;
  llvm::StringRef extension = ".safetensors";
};

} // namespace oslo

#endif // OSLO_TOOLS_OSLO_TEXTDATA_H
