//===- Cache.cpp - Where caches lie, and their keys -----------------------===//

#include "tools/support/Cache.h"

#include "llvm/ADT/SmallString.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/BLAKE3.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/Path.h"

#include <cstdlib>

using namespace llvm;
using namespace oslo;
namespace fs = std::filesystem;

std::string oslo::getEnvironment(const char *variable, StringRef fallback) {
  const char *value = std::getenv(variable);
  return value && *value ? value : fallback.str();
}

fs::path oslo::getCacheHome() {
  SmallString<64> home(".");
  sys::path::home_directory(home);
  return getEnvironment("XDG_CACHE_HOME", (home + "/.cache").str());
}

fs::path oslo::getCacheEntry(ArrayRef<std::string> keys) {
  BLAKE3 hash;
  for (const std::string &key : keys) {
    hash.update(std::to_string(key.size()) + ":");
    hash.update(key);
  }
  fs::path folder =
      getEnvironment("OSLO_CACHE_DIR", (getCacheHome() / "oslo").string());
  // `pruneCache` touches no file without this prefix.
  return folder / ("llvmcache-" + toHex(hash.final<16>(), /*LowerCase=*/true));
}

std::string oslo::describeFile(const fs::path &path) {
  std::error_code absent;
  return formatv("{0} {1} {2}", path.string(), fs::file_size(path, absent),
                 fs::last_write_time(path, absent).time_since_epoch().count());
}
