//===- OpenFiles.cpp - Reading many files through few descriptors ---------===//

#include "runtime/data/OpenFiles.h"

#include "runtime/support/File.h"
#include "runtime/support/Hash.h"
#include "runtime/support/Pulse.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

namespace oslo::runtime {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void failToRead(const fs::path &path) {
  std::string reason = describeErrno(errno);
  fail("cannot read ", path, ": ", reason);
}

[[noreturn]] void failAsChanged(const fs::path &path) {
  fail(path, " has changed since the run began; put it back as it was, and go "
             "on with --resume");
}

struct Status {
  uint64_t size;
  int64_t modified;
};

Status statusOf(int descriptor, const fs::path &path) {
  struct stat status{};
  if (::fstat(descriptor, &status) != 0)
    failToRead(path);
  return {static_cast<uint64_t>(status.st_size),
          status.st_mtim.tv_sec * 1'000'000'000 + status.st_mtim.tv_nsec};
}

uint64_t fingerprintOf(int descriptor, const FileStamp &file) {
  uint64_t size = file.size - std::min(file.start, file.size), hash = size;
  auto add = [&](uint64_t offset, uint64_t end) {
    std::array<uint64_t, 2048> words;
    for (; offset < end; offset += sizeof(words)) {
      uint64_t bytes = std::min(sizeof(words), end - offset);
      std::span filled(words.data(), (bytes + 7) / 8);
      filled.back() = 0;
      readExactly(descriptor, file.path, offset,
                  {reinterpret_cast<char *>(words.data()), bytes});
      for (uint64_t word : filled)
        hash = hashIndex(hash, word);
    }
  };
  if (size <= file.sampleBytes) {
    add(file.start, file.size);
    return hash;
  }
  // Each piece costs a seek.
  uint64_t pieces = std::clamp<uint64_t>(file.sampleBytes / 4096, 2, 64);
  uint64_t length = file.sampleBytes / pieces, last = size - length;
  for (uint64_t piece = 0; piece < pieces; ++piece) {
    uint64_t offset = file.start + last * piece / (pieces - 1);
    add(offset, offset + length);
  }
  return hash;
}

} // namespace

FileStamp::FileStamp(fs::path file, uint64_t start, uint64_t sampleBytes)
    : path(std::move(file)), sampleBytes(sampleBytes), start(start) {
  File opened(path, O_RDONLY);
  Status status = statusOf(opened.descriptor(), path);
  size = status.size;
  modified = status.modified;
  fingerprint = fingerprintOf(opened.descriptor(), *this);
}

void readExactly(int descriptor, const fs::path &path, uint64_t offset,
                 std::span<char> bytes) {
  while (!bytes.empty()) {
    ssize_t got = ::pread(descriptor, bytes.data(), bytes.size(),
                          static_cast<off_t>(offset));
    if (got < 0 && errno == EINTR)
      continue;
    if (got < 0)
      failToRead(path);
    if (got == 0)
      failAsChanged(path);
    bytes = bytes.subspan(got);
    offset += got;
  }
  noteProgress();
}

OpenFiles::~OpenFiles() {
  for (const Entry &entry : entries)
    if (entry.file)
      ::close(entry.descriptor);
}

int OpenFiles::descriptor(const FileStamp &file) {
  auto *entry = std::ranges::find(entries, &file, &Entry::file);
  if (entry == entries.end()) {
    int descriptor = ::open(file.path.c_str(), O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
      failToRead(file.path);
    entry = &entries[opened++ % entries.size()];
    if (entry->file)
      ::close(entry->descriptor);
    *entry = {&file, descriptor, file.modified};
  }
  if (file.sampleBytes == 0)
    return entry->descriptor;
  // People touch their files to keep a cluster from purging them.
  Status status = statusOf(entry->descriptor, file.path);
  if (status.size != file.size ||
      (status.modified != entry->modified &&
       fingerprintOf(entry->descriptor, file) != file.fingerprint))
    failAsChanged(file.path);
  entry->modified = status.modified;
  return entry->descriptor;
}

} // namespace oslo::runtime
