//===- ListedName.h - Names that an index gives to files --------*- C++ -*-===//

#ifndef OSLO_RUNTIME_SUPPORT_LISTEDNAME_H
#define OSLO_RUNTIME_SUPPORT_LISTEDNAME_H

#include <algorithm>
#include <filesystem>
#include <string_view>

namespace oslo::runtime {

/// Whether `folder / name` spells a file in `folder`, or below it. Every name
/// that a file gives to another must pass this before it is opened.
inline bool staysInFolder(std::string_view name) {
  std::filesystem::path path(name);
  return name.find('\0') == std::string_view::npos && path.is_relative() &&
         path.has_filename() && std::ranges::count(path, "..") == 0;
}

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_SUPPORT_LISTEDNAME_H
