//===- File.cpp - Reading and writing files -------------------------------===//

#include "runtime/support/File.h"

#include "runtime/support/Pulse.h"
#include "runtime/support/Text.h"

#include <cerrno>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

namespace oslo::runtime {

namespace fs = std::filesystem;

[[noreturn]] static void failOn(const char *action, const fs::path &path) {
  std::string reason = describeErrno(errno);
  fail("cannot ", action, " ", path, ": ", reason);
}

// Without O_NONBLOCK, opening a named pipe would wait for its other end.
File::File(fs::path path, int flags, unsigned mode)
    : path(std::move(path)),
      fd(::open(this->path.c_str(), flags | O_CLOEXEC | O_NONBLOCK, mode)) {
  if (fd < 0)
    failOn((flags & O_ACCMODE) == O_RDONLY ? "read" : "write", this->path);
}

File::~File() { ::close(fd); }

uint64_t File::size() const {
  struct stat status{};
  if (::fstat(fd, &status) != 0)
    failOn("read", path);
  if (!S_ISREG(status.st_mode))
    fail("cannot read ", path, ": it is not a regular file");
  return status.st_size;
}

void File::writeAt(uint64_t offset, std::string_view bytes) {
  while (!bytes.empty()) {
    ssize_t written =
        ::pwrite(fd, bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (written < 0 && errno == EINTR)
      continue;
    if (written < 0)
      failOn("write", path);
    bytes.remove_prefix(written);
    offset += written;
  }
}

/// In pieces, so that a slow disk can be told from a dead one. A sync has to
/// follow, and does the work alone where this is not supported.
static void writeBack(int fd, const fs::path &path) {
  constexpr off_t kPiece = off_t{32} << 20;
  struct stat status{};
  ::fstat(fd, &status);
  for (off_t at = 0; status.st_size > kPiece && at < status.st_size;
       at += kPiece) {
    // An error of the disk is told only once.
    if (::sync_file_range(fd, at, kPiece, SYNC_FILE_RANGE_WRITE_AND_WAIT) !=
            0 &&
        errno != EINVAL && errno != ENOSYS && errno != ESPIPE &&
        errno != ENOTSUP)
      failOn("write", path);
    noteProgress();
  }
  noteProgress();
}

void File::sync() {
  writeBack(fd, path);
  if (::fdatasync(fd) != 0)
    failOn("write", path);
}

MappedFile::MappedFile(const fs::path &path) {
  File file(path, O_RDONLY);
  uint64_t size = file.size();
  if (size == 0)
    return;
  void *start =
      ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.descriptor(), 0);
  if (start == MAP_FAILED)
    failOn("map", path);
  mapping = {static_cast<const char *>(start), size};
}

MappedFile::~MappedFile() {
  if (!mapping.empty())
    ::munmap(const_cast<char *>(mapping.data()), mapping.size());
}

void MappedFile::dropPages() const {
  ::madvise(const_cast<char *>(mapping.data()), mapping.size(), MADV_DONTNEED);
}

bool pathExists(const fs::path &path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

bool isFolder(const fs::path &path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored);
}

std::string extensionOf(const fs::path &path) {
  std::string extension = path.extension();
  for (char &letter : extension)
    letter = char(std::tolower(uint8_t(letter)));
  return extension;
}

void refuseGitPointer(std::string_view bytes, const fs::path &path) {
  if (bytes.starts_with("version https://git-lfs."))
    fail(path,
         " is only a pointer of Git LFS; run `git lfs pull` in its folder");
}

void renameFile(const fs::path &from, const fs::path &to) {
  if (::rename(from.c_str(), to.c_str()) != 0)
    failOn("write", to);
}

void syncPath(const fs::path &path) {
  File file(path, O_RDONLY);
  writeBack(file.descriptor(), path);
  // Some file systems cannot sync a folder, and need not.
  if (::fsync(file.descriptor()) != 0 && errno != EINVAL && errno != ENOTSUP)
    failOn("write", path);
}

void makeFolder(const fs::path &path) {
  std::error_code error;
  fs::create_directories(path, error);
  if (error || ::access(path.c_str(), W_OK) != 0)
    fail("cannot write to the folder ", path, ": ",
         describeErrno(error ? error.value() : errno));
}

fs::path partialPath(const fs::path &path) {
  return path.parent_path() / ("." + path.filename().string() + ".partial");
}

void writeFileAtomically(const fs::path &path, std::string_view bytes,
                         unsigned mode) {
  std::error_code ignored;
  // Renaming would replace a device or a pipe rather than write to it.
  if (fs::exists(path, ignored) && !fs::is_regular_file(path, ignored))
    fail("cannot write ", path, ": it is not a regular file");
  if (path.has_parent_path() && !fs::exists(path.parent_path(), ignored))
    fail("cannot write ", path, ": its folder does not exist");
  fs::path partial = concat(path.string(), ".", ::getpid(), ".partial");
  try {
    File(partial, O_WRONLY | O_CREAT | O_TRUNC, mode).writeAt(0, bytes);
    renameFile(partial, path);
  } catch (const Error &) {
    fs::remove(partial, ignored);
    throw;
  }
}

} // namespace oslo::runtime
