//===- OpenFiles.h - Reading many files through few descriptors -*- C++ -*-===//

#ifndef OSLO_RUNTIME_DATA_OPENFILES_H
#define OSLO_RUNTIME_DATA_OPENFILES_H

#include <array>
#include <cstdint>
#include <filesystem>
#include <span>

namespace oslo::runtime {

/// A file as it was when the run began.
struct FileStamp {
  FileStamp() = default;
  /// Hashes all from `start` on if that is at most `sampleBytes`, and else that
  /// much in pieces from there to the end.
  FileStamp(std::filesystem::path path, uint64_t start, uint64_t sampleBytes);

  std::filesystem::path path;
  /// 0 for a file that is meant to change.
  uint64_t sampleBytes = 0;
  uint64_t start = 0, size = 0, fingerprint = 0;
  int64_t modified = 0;
};

/// Fails if the file ends too soon.
void readExactly(int descriptor, const std::filesystem::path &path,
                 uint64_t offset, std::span<char> bytes);

/// Keeps the files open that were opened last. A stamp's address stands for its
/// file. Allocates nothing.
class OpenFiles {
public:
  OpenFiles() = default;
  OpenFiles(const OpenFiles &) = delete;
  OpenFiles &operator=(const OpenFiles &) = delete;
  ~OpenFiles();

  /// Valid until the next call. Fails if the contents have changed.
  int descriptor(const FileStamp &file);

  void read(const FileStamp &file, uint64_t offset, std::span<char> bytes) {
    readExactly(descriptor(file), file.path, offset, bytes);
  }

private:
  struct Entry {
    const FileStamp *file = nullptr;
    int descriptor = -1;
    /// When its contents were last seen to be right.
    int64_t modified = 0;
  };

  std::array<Entry, 32> entries;
  size_t opened = 0;
};

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_DATA_OPENFILES_H
