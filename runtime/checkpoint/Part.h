//===- Part.h - One rank's file of a checkpoint -----------------*- C++ -*-===//
//
// A part holds its payload, and then a checksum of each block of that. So a
// reader checks what it reads and no more.
//
//===----------------------------------------------------------------------===//

#ifndef OSLO_RUNTIME_CHECKPOINT_PART_H
#define OSLO_RUNTIME_CHECKPOINT_PART_H

#include "runtime/checkpoint/Hold.h"
#include "runtime/support/File.h"
#include "runtime/support/Text.h"

#include <list>
#include <span>

namespace oslo::runtime {

/// A checkpoint is not as it was written.
class Damage : public Error {
public:
  using Error::Error;
};

struct Part {
  std::string name;
  uint64_t bytes = 0; ///< Of the payload.
  /// The checksum of block `i` goes on from `salt + i`, so that a block of
  /// another place, step or run does not pass.
  uint32_t salt = 0;

  uint64_t fileBytes() const;
};

/// Fails at once if the file system can tell that the part will not fit.
class PartWriter {
public:
  PartWriter(const std::filesystem::path &folder, const Part &part);

  void append(std::string_view bytes);
  /// Blocks until all of it would survive a power cut.
  void finish();

private:
  void flush();

  File file;
  uint32_t salt;
  uint64_t written = 0;
  std::vector<uint32_t> checksums;
};

/// Opens a part when it is first read, and holds a block of each of the last
/// few. Throws `Damage`.
class PartReader {
public:
  PartReader(std::filesystem::path folder, std::vector<Part> parts,
             Hold hold = nullptr)
      : folder(std::move(folder)), parts(std::move(parts)),
        hold(std::move(hold)) {}

  void read(size_t part, uint64_t offset, std::span<char> bytes);

private:
  struct OpenPart {
    OpenPart(size_t index, const std::filesystem::path &path);

    size_t index;
    File file;
    std::vector<uint32_t> checksums;
    std::optional<uint64_t> blockIndex;
    std::vector<char> block;
  };

  OpenPart &open(size_t part);
  void fetch(OpenPart &opened, uint64_t block) const;

  std::filesystem::path folder;
  std::vector<Part> parts;
  Hold hold;
  std::list<OpenPart> recent; ///< The last that was read comes first.
};

/// Throws `Damage` unless the file is there, and has that size.
void checkSize(const std::filesystem::path &path, uint64_t bytes);

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_CHECKPOINT_PART_H
