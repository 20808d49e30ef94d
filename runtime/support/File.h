//===- File.h - Reading and writing files -----------------------*- C++ -*-===//

#ifndef OSLO_RUNTIME_SUPPORT_FILE_H
#define OSLO_RUNTIME_SUPPORT_FILE_H

#include <cstdint>
#include <filesystem>
#include <string_view>

namespace oslo::runtime {

/// An open file. Failures throw an `Error` that names it.
class File {
public:
  /// `flags` and `mode` are those of open(2).
  File(std::filesystem::path path, int flags, unsigned mode = 0666);
  File(const File &) = delete;
  File &operator=(const File &) = delete;
  ~File();

  int descriptor() const { return fd; }
  /// Fails unless this is a regular file.
  uint64_t size() const;
  void writeAt(uint64_t offset, std::string_view bytes);
  /// Blocks until what was written would survive a power cut.
  void sync();

private:
  std::filesystem::path path;
  int fd;
};

/// A whole file, mapped read-only.
class MappedFile {
public:
  explicit MappedFile(const std::filesystem::path &path);
  MappedFile(const MappedFile &) = delete;
  MappedFile &operator=(const MappedFile &) = delete;
  ~MappedFile();

  std::string_view bytes() const { return mapping; }
  /// Stops the pages read so far from counting as this process's memory. They
  /// stay readable.
  void dropPages() const;

private:
  std::string_view mapping;
};

/// These follow links, and never throw.
bool pathExists(const std::filesystem::path &path);
bool isFolder(const std::filesystem::path &path);

void renameFile(const std::filesystem::path &from,
                const std::filesystem::path &to);

/// Blocks until a file, or the names in a folder, would survive a power cut.
void syncPath(const std::filesystem::path &path);

/// With the folders above it. It may exist already.
void makeFolder(const std::filesystem::path &path);

/// A hidden name beside `path`, for it to be written under. It is the same in
/// every run, so that the next one finds what an interrupted one left.
std::filesystem::path partialPath(const std::filesystem::path &path);

/// Readers see the old file or the new one, never a part of it.
void writeFileAtomically(const std::filesystem::path &path,
                         std::string_view bytes, unsigned mode = 0666);

/// In lower case, with its dot.
std::string extensionOf(const std::filesystem::path &path);

/// Fails if `bytes` are what git leaves in place of a large file.
void refuseGitPointer(std::string_view bytes,
                      const std::filesystem::path &path);

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_SUPPORT_FILE_H
