//===- Part.cpp - One rank's file of a checkpoint -------------------------===//

#include "runtime/checkpoint/Part.h"

#include "runtime/support/Checksum.h"

#include <algorithm>
#include <cerrno>
#include <fcntl.h>
#include <unistd.h>

namespace oslo::runtime {

namespace fs = std::filesystem;

static constexpr uint64_t kBlockBytes = uint64_t{256} << 10;
/// Bounds both the dirty pages and the time that one sync takes.
static constexpr uint64_t kFlushBytes = uint64_t{256} << 20;
static constexpr size_t kMaxOpenParts = 64;

static uint64_t countBlocks(uint64_t bytes) {
  return (bytes + kBlockBytes - 1) / kBlockBytes;
}

static std::span<char> charsOf(std::vector<uint32_t> &words) {
  return {reinterpret_cast<char *>(words.data()),
          words.size() * sizeof(uint32_t)};
}

uint64_t Part::fileBytes() const {
  return bytes + countBlocks(bytes) * sizeof(uint32_t);
}

PartWriter::PartWriter(const fs::path &folder, const Part &part)
    : file(folder / part.name, O_WRONLY | O_CREAT | O_EXCL), salt(part.salt) {
  // Better than filling the disk, which the log is on too.
  if (::fallocate(file.descriptor(), 0, 0, off_t(part.fileBytes())) != 0 &&
      (errno == ENOSPC || errno == EDQUOT)) {
    std::string reason = describeErrno(errno);
    ::unlink((folder / part.name).c_str());
    fail("cannot write ", folder / part.name, ": ", reason);
  }
}

void PartWriter::append(std::string_view bytes) {
  file.writeAt(written, bytes);
  if ((written + bytes.size()) / kFlushBytes > written / kFlushBytes)
    flush();
  while (!bytes.empty()) {
    if (written % kBlockBytes == 0)
      checksums.push_back(salt + checksums.size());
    std::string_view rest =
        bytes.substr(0, kBlockBytes - written % kBlockBytes);
    checksums.back() = checksum(rest, checksums.back());
    written += rest.size();
    bytes.remove_prefix(rest.size());
  }
}

void PartWriter::finish() {
  std::span<char> trailer = charsOf(checksums);
  file.writeAt(written, {trailer.data(), trailer.size()});
  flush();
}

void PartWriter::flush() {
  file.sync();
  // The page cache is of more use to the training data.
  ::posix_fadvise(file.descriptor(), 0, 0, POSIX_FADV_DONTNEED);
}

void checkSize(const fs::path &path, uint64_t bytes) {
  std::error_code error;
  uint64_t found = fs::file_size(path, error);
  if (error == std::errc::no_such_file_or_directory)
    throw Damage(concat(path, " is missing"));
  if (error)
    fail("cannot read ", path, ": ", describeErrno(error.value()));
  if (found != bytes)
    throw Damage(
        concat(path, " has ", found, " bytes, but was written with ", bytes));
}

static void readFully(const File &file, const fs::path &path, uint64_t offset,
                      std::span<char> bytes) {
  while (!bytes.empty()) {
    ssize_t count =
        ::pread(file.descriptor(), bytes.data(), bytes.size(), off_t(offset));
    if (count < 0 && errno == EINTR)
      continue;
    if (count <= 0) {
      std::string reason = count < 0 ? describeErrno(errno) : "it is cut off";
      throw Damage(concat("cannot read ", path, ": ", reason));
    }
    bytes = bytes.subspan(count);
    offset += count;
  }
}

PartReader::OpenPart::OpenPart(size_t index, const fs::path &path)
    : index(index), file(path, O_RDONLY) {}

PartReader::OpenPart &PartReader::open(size_t index) {
  auto found = std::ranges::find(recent, index, &OpenPart::index);
  if (found != recent.end()) {
    recent.splice(recent.begin(), recent, found);
    return *found;
  }
  if (recent.size() == kMaxOpenParts)
    recent.pop_back();
  const Part &part = parts.at(index);
  fs::path path = folder / part.name;
  checkSize(path, part.fileBytes());
  OpenPart &opened = recent.emplace_front(index, path);
  opened.checksums.resize(countBlocks(part.bytes));
  readFully(opened.file, path, part.bytes, charsOf(opened.checksums));
  return opened;
}

void PartReader::fetch(OpenPart &opened, uint64_t block) const {
  const Part &part = parts[opened.index];
  fs::path path = folder / part.name;
  uint64_t start = block * kBlockBytes;
  opened.blockIndex.reset();
  opened.block.resize(std::min(kBlockBytes, part.bytes - start));
  readFully(opened.file, path, start, opened.block);
  if (checksum({opened.block.data(), opened.block.size()}, part.salt + block) !=
      opened.checksums[block])
    throw Damage(concat(path, " is damaged: its bytes from ", start, " to ",
                        start + opened.block.size(),
                        " do not match their checksum"));
  opened.blockIndex = block;
}

void PartReader::read(size_t part, uint64_t offset, std::span<char> bytes) {
  OpenPart &opened = open(part);
  if (offset > parts[part].bytes || bytes.size() > parts[part].bytes - offset)
    throw Damage(concat(folder / parts[part].name,
                        " is too short for the tensors that it should hold"));
  while (!bytes.empty()) {
    if (opened.blockIndex != offset / kBlockBytes)
      fetch(opened, offset / kBlockBytes);
    uint64_t skipped = offset % kBlockBytes;
    uint64_t count = std::min(bytes.size(), opened.block.size() - skipped);
    std::copy_n(opened.block.data() + skipped, count, bytes.data());
    bytes = bytes.subspan(count);
    offset += count;
  }
}

} // namespace oslo::runtime
