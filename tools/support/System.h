//===- System.h - Files and the environment ---------------------*- C++ -*-===//

#ifndef OSLO_TOOLS_SUPPORT_SYSTEM_H
#define OSLO_TOOLS_SUPPORT_SYSTEM_H

#include "runtime/support/File.h"

#include "llvm/ADT/ArrayRef.h"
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

/// `fallback` if the variable is unset or empty.
std::string getEnvironment(const char *variable, llvm::StringRef fallback = "");

/// $XDG_CACHE_HOME, else ~/.cache.
std::filesystem::path getCacheHome();

/// The file in Oslo's cache for what `keys` describe.
std::filesystem::path getCacheEntry(llvm::ArrayRef<std::string> keys);

/// A key that changes when the file does.
std::string describeFile(const std::filesystem::path &path);

} // namespace oslo

#endif // OSLO_TOOLS_SUPPORT_SYSTEM_H
