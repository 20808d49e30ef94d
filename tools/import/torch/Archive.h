//===- Archive.h - The zip file that torch.export.save writes ---*- C++ -*-===//

#ifndef OSLO_TOOLS_IMPORT_TORCH_ARCHIVE_H
#define OSLO_TOOLS_IMPORT_TORCH_ARCHIVE_H

#include "llvm/ADT/StringMap.h"
#include "llvm/Support/JSON.h"

#include <filesystem>

struct zip;

namespace oslo::torch {

/// Entries are named without the archive's top folder.
class Archive {
public:
  static llvm::Expected<Archive> open(const std::filesystem::path &path);

  bool contains(llvm::StringRef entry) const { return entries.contains(entry); }
  /// 0 if there is no such entry.
  uint64_t getSize(llvm::StringRef entry) const {
    return entries.lookup(entry).size;
  }
  /// The names of the exported programs, sorted.
  std::vector<std::string> getPrograms() const;

  llvm::Expected<std::string> read(llvm::StringRef entry) const;
  llvm::Expected<llvm::json::Value> readJson(llvm::StringRef entry) const;

  llvm::Error isDamaged(const llvm::Twine &how) const;
  const std::string &getName() const { return name; }

private:
  struct Entry {
    uint64_t index = 0, size = 0;
  };

  llvm::Error checkFormat() const;

  std::string name;
  std::shared_ptr<::zip> file;
  llvm::StringMap<Entry> entries;
};

} // namespace oslo::torch

#endif // OSLO_TOOLS_IMPORT_TORCH_ARCHIVE_H
