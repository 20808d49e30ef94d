//===- Files.h - Reading and writing whole files ----------------*- C++ -*-===//

#ifndef OSLO_TOOLS_SUPPORT_FILES_H
#define OSLO_TOOLS_SUPPORT_FILES_H

#include "runtime/support/File.h"

#include "llvm/Support/Error.h"

#include <filesystem>

namespace oslo {

llvm::Expected<std::string> readFile(const std::filesystem::path &path);
/// In UTF-8, however it was saved.
llvm::Expected<std::string> readText(const std::filesystem::path &path);

/// Creates the folders on the way. The file appears whole or not at all; "-" is
/// the standard output.
llvm::Error
writeFile(const std::filesystem::path &path,
          llvm::function_ref<llvm::Error(llvm::raw_ostream &)> fill);
llvm::Error writeFile(const std::filesystem::path &path, llvm::StringRef text);

llvm::Error createParentFolders(const std::filesystem::path &path);

using runtime::isFolder;
using runtime::pathExists;

} // namespace oslo

#endif // OSLO_TOOLS_SUPPORT_FILES_H
