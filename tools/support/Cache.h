//===- Cache.h - Where caches lie, and their keys ---------------*- C++ -*-===//

#ifndef OSLO_TOOLS_SUPPORT_CACHE_H
#define OSLO_TOOLS_SUPPORT_CACHE_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringRef.h"

#include <filesystem>

namespace oslo {

/// `fallback` if the variable is unset or empty.
std::string getEnvironment(const char *variable, llvm::StringRef fallback = "");

/// $XDG_CACHE_HOME, else ~/.cache.
std::filesystem::path getCacheHome();

/// The file in Oslo's cache for what `keys` describe.
std::filesystem::path getCacheEntry(llvm::ArrayRef<std::string> keys);

/// A key that changes when the file does.
std::string describeFile(const std::filesystem::path &path);

} // namespace oslo

#endif // OSLO_TOOLS_SUPPORT_CACHE_H
