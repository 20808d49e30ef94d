//===- Record.h - The fields of a binary header -----------------*- C++ -*-===//

#ifndef OSLO_RUNTIME_DATA_RECORD_H
#define OSLO_RUNTIME_DATA_RECORD_H

#include "runtime/support/Text.h"

#include <cstring>
#include <filesystem>

namespace oslo::runtime {

/// A place in a file's bytes. Reading past their end throws `Error`.
struct Record {
  const std::filesystem::path &path;
  std::string_view file;
  uint64_t start = 0;

  std::string_view bytes(uint64_t offset, uint64_t count) const {
    if (start > file.size() || offset > file.size() - start ||
        count > file.size() - start - offset)
      fail(path, " is cut off or damaged: it has ", file.size(),
           " bytes, but refers to more");
    return file.substr(start + offset, count);
  }

  /// Little-endian.
  template <typename T> T get(uint64_t offset) const {
    T value;
    std::memcpy(&value, bytes(offset, sizeof(T)).data(), sizeof(T));
    return value;
  }

  Record at(uint64_t position) const { return {path, file, position}; }
};

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_DATA_RECORD_H
