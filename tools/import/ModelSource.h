//===- ModelSource.h - What MODEL on a command line names -------*- C++ -*-===//

#ifndef OSLO_TOOLS_IMPORT_MODELSOURCE_H
#define OSLO_TOOLS_IMPORT_MODELSOURCE_H

#include "tools/import/Hub.h"

namespace oslo {

class ModelSource {
public:
  /// Tries a file or folder, a built-in shape and the hub, in that order. It
  /// neither reads nor downloads weights.
  static llvm::Expected<ModelSource> open(llvm::StringRef model);

  /// A config.json that is in no file, and has no weights.
  static ModelSource fromConfig(llvm::StringRef text) {
    return {"the plan's config", text};
  }

  /// Whether the text is model IR, and not a config.json.
  bool isIr() const { return name.ends_with(".mlir"); }
  /// Whether it is a .pt2. Its name is then its path, and it has no text.
  bool isExport() const { return name.ends_with(".pt2"); }
  llvm::StringRef getName() const { return name; }
  llvm::StringRef getText() const { return text; }

  /// The folder of the weights, or an empty path if the source has none.
  llvm::Expected<std::filesystem::path> fetchWeights();
  /// The folder of the tokenizer, or an empty path if the source has none.
  llvm::Expected<std::filesystem::path> fetchTokenizer();

private:
  ModelSource(llvm::StringRef name, llvm::StringRef text)
      : name(name), text(text) {}
  static llvm::Expected<ModelSource>
  openFile(const std::filesystem::path &path);
  static llvm::Expected<ModelSource>
  openLocal(const std::filesystem::path &path);
  static llvm::Expected<ModelSource> openOnHub(llvm::StringRef model);

  std::string name, text;
  std::filesystem::path folder;
  std::optional<HubRepository> repository;
};

/// Likewise, of a folder or a hub name, which must have one.
llvm::Expected<std::filesystem::path> fetchTokenizer(llvm::StringRef name);

} // namespace oslo

#endif // OSLO_TOOLS_IMPORT_MODELSOURCE_H
