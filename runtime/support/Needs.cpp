//===- Needs.cpp - What a program wants of its machine --------------------===//

#include "runtime/support/Needs.h"

#include "runtime/Error.h"

#include <algorithm>
#include <array>
#include <dlfcn.h>
#include <filesystem>
#include <link.h>

namespace oslo::runtime {

namespace fs = std::filesystem;

bool printNeeds(std::span<const Need> needs, std::ostream &out) {
  bool isComplete = true;
  for (const Need &need : needs) {
    try {
      std::string found = need.find();
      out << "  found    " << need.name << ": " << found << std::endl;
    } catch (const Error &error) {
      out << (need.isRequired ? "  MISSING  " : "  absent   ") << need.name
          << ": " << error.what() << std::endl;
      isComplete &= !need.isRequired;
    }
  }
  return isComplete;
}

static bool belongsToMachine(const fs::path &library) {
  constexpr std::array kPrefixes{
#include "runtime/support/CLibrary.inc"
      "libcuda.so", "libnvidia-"};
  return !library.has_parent_path() ||
         std::ranges::any_of(kPrefixes, [&](const char *prefix) {
           return library.filename().string().starts_with(prefix);
         });
}

static std::vector<std::string> listLoaded() {
  std::vector<std::string> files;
  dl_iterate_phdr(
      [](dl_phdr_info *loaded, size_t, void *found) {
        if (!belongsToMachine(loaded->dlpi_name))
          static_cast<decltype(files) *>(found)->push_back(loaded->dlpi_name);
        return 0;
      },
      &files);
  return files;
}

/// libx.so.1 may open a libx_part.so.1 beside it later, as cuDNN does.
static void loadParts(const fs::path &library) {
  std::string name = library.filename();
  size_t stemEnd = std::min(name.find(".so"), name.size());
  std::error_code code;
  for (fs::directory_iterator entry(library.parent_path(), code), end;
       entry != end; entry.increment(code))
    if (std::string other = entry->path().filename();
        other.starts_with(name.substr(0, stemEnd) + '_') &&
        other.ends_with(name.substr(stemEnd)))
      dlopen(entry->path().c_str(), RTLD_LAZY);
}

std::vector<std::string> listBundle(std::span<const Need> needs) {
  for (const Need &need : needs) {
    try {
      if (need.travels)
        need.find();
    } catch (const Error &) {
      if (need.isRequired)
        throw;
    }
  }
  for (const std::string &library : listLoaded())
    loadParts(library);
  return listLoaded();
}

} // namespace oslo::runtime
