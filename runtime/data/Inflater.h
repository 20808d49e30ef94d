//===- Inflater.h - Reading deflated data at any offset ---------*- C++ -*-===//

#ifndef OSLO_RUNTIME_DATA_INFLATER_H
#define OSLO_RUNTIME_DATA_INFLATER_H

#include "runtime/data/DataFile.h"
#include "runtime/data/OpenFiles.h"
#include "runtime/support/File.h"

struct z_stream_s; // NOLINT(readability-identifier-naming)

namespace oslo::runtime {

/// Up to the first `count` bytes that `stored` inflates to.
std::string inflateStart(const std::string &subject, std::string_view stored,
                         uint64_t count);

/// Deflated data can only be read forward, from a block whose preceding 32 KiB
/// are known. On its first way through a member, this notes such a point about
/// every 512 KiB, and keeps those bytes in a file without a name.
class Inflater {
public:
  /// Its address stands for the member.
  void add(const Deflated &member);

  /// Allocates nothing. The checksum is compared when the last byte is read.
  void read(OpenFiles &files, const FileStamp &file, const Deflated &member,
            uint64_t offset, std::span<char> bytes);

private:
  struct Point {
    uint64_t in = 0, out = 0, windowOffset = 0;
    uint32_t crc = 0;
    /// How many bits of the byte before `in` belong to the block.
    int bits = 0;
  };
  struct EndStream {
    void operator()(z_stream_s *stream) const;
  };

  void restart(OpenFiles &files, const FileStamp &file, const Point &point);
  /// Gives how much it filled, which is less at the end of a block.
  uint64_t advance(OpenFiles &files, const FileStamp &file,
                   std::span<char> bytes);
  void notePoint();

  std::map<const Deflated *, std::vector<Point>> points;
  std::unique_ptr<z_stream_s, EndStream> stream;
  std::optional<File> windows;
  std::filesystem::path windowsPath;
  uint64_t windowsBytes = 0;
  std::vector<char> input, scratch;
  /// Null after the end, and after a failure.
  const Deflated *current = nullptr;
  /// `in` counts what the stream has been given, not what it has used.
  Point position;
};

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_DATA_INFLATER_H
