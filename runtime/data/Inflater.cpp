//===- Inflater.cpp - Reading deflated data at any offset -----------------===//

#include "runtime/data/Inflater.h"

#include "runtime/support/TemporaryFolder.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <fcntl.h>
#include <utility>

#define ZLIB_CONST
#include <zlib.h>

namespace oslo::runtime {
namespace {

constexpr uint64_t kWindowBytes = 1 << MAX_WBITS, kSpacing = 512 << 10;

Bytef *asBytes(char *bytes) { return reinterpret_cast<Bytef *>(bytes); }

void initialize(z_stream &stream) {
  // Negative: a zip member has no header of zlib's.
  if (inflateInit2(&stream, -MAX_WBITS) != Z_OK)
    throw std::bad_alloc();
}

[[noreturn]] void failAsDamaged(const std::string &subject, const char *why) {
  fail(subject, " is damaged: ", why ? why : "its compressed data is cut off");
}

} // namespace

std::string inflateStart(const std::string &subject, std::string_view stored,
                         uint64_t count) {
  std::string bytes(count, 0);
  z_stream stream{};
  initialize(stream);
  stream.next_in = reinterpret_cast<const Bytef *>(stored.data());
  stream.avail_in = std::min<uint64_t>(stored.size(), UINT32_MAX);
  stream.next_out = asBytes(bytes.data());
  stream.avail_out = count;
  int status = inflate(&stream, Z_NO_FLUSH);
  const char *message = stream.msg;
  bytes.resize(count - stream.avail_out);
  inflateEnd(&stream);
  if (status < 0)
    failAsDamaged(subject, message);
  return bytes;
}

void Inflater::EndStream::operator()(z_stream *stream) const {
  inflateEnd(stream);
  delete stream;
}

void Inflater::add(const Deflated &member) {
  if (!stream) {
    stream.reset(new z_stream{});
    initialize(*stream);
    input.resize(kWindowBytes);
    scratch.resize(kWindowBytes);
    TemporaryFolder folder;
    windowsPath = folder.path() / "inflated";
    windows.emplace(windowsPath, O_RDWR | O_CREAT);
  }
  std::vector<Point> &known = points[&member];
  known.reserve(member.bytes / kSpacing + 1);
  known.resize(1);
}

void Inflater::restart(OpenFiles &files, const FileStamp &file,
                       const Point &point) {
  position = point;
  inflateReset(stream.get());
  stream->avail_in = 0;
  if (point.out == 0)
    return;
  uint8_t byte = 0;
  files.read(file, current->offset + point.in - 1,
             {reinterpret_cast<char *>(&byte), 1});
  inflatePrime(stream.get(), point.bits, byte >> (8 - point.bits));
  readExactly(windows->descriptor(), windowsPath, point.windowOffset, scratch);
  inflateSetDictionary(stream.get(), asBytes(scratch.data()), kWindowBytes);
}

void Inflater::notePoint() {
  constexpr int kBitsMask = 7, kInLastBlock = 64, kBetweenBlocks = 128;
  std::vector<Point> &known = points.at(current);
  int state = stream->data_type;
  if (!(state & kBetweenBlocks) || (state & kInLastBlock) ||
      position.out < known.back().out + kSpacing)
    return;
  inflateGetDictionary(stream.get(), asBytes(scratch.data()), nullptr);
  windows->writeAt(windowsBytes, {scratch.data(), kWindowBytes});
  known.push_back({position.in - stream->avail_in, position.out, windowsBytes,
                   position.crc, state & kBitsMask});
  windowsBytes += kWindowBytes;
}

uint64_t Inflater::advance(OpenFiles &files, const FileStamp &file,
                           std::span<char> bytes) {
  const Deflated &member = *std::exchange(current, nullptr);
  if (stream->avail_in == 0) {
    uint64_t count = std::min(input.size(), member.storedBytes - position.in);
    files.read(file, member.offset + position.in, {input.data(), count});
    position.in += count;
    stream->next_in = asBytes(input.data());
    stream->avail_in = count;
  }
  stream->next_out = asBytes(bytes.data());
  stream->avail_out = bytes.size();
  int status = inflate(stream.get(), Z_BLOCK);
  // An empty block may lie wholly in bits that zlib has taken already.
  bool isStuck = status == Z_BUF_ERROR && stream->avail_in == 0;
  if (isStuck || (status < 0 && status != Z_BUF_ERROR))
    failAsDamaged(concat(file.path), stream->msg);
  uint64_t filled = bytes.size() - stream->avail_out;
  position.out += filled;
  position.crc = crc32(position.crc, asBytes(bytes.data()), filled);
  if (position.out == member.bytes ? position.crc != member.crc
                                   : status == Z_STREAM_END)
    failAsDamaged(concat(file.path), "a checksum does not match");
  if (position.out < member.bytes) {
    current = &member;
    notePoint();
  }
  return filled;
}

void Inflater::read(OpenFiles &files, const FileStamp &file,
                    const Deflated &member, uint64_t offset,
                    std::span<char> bytes) {
  const Point &nearest =
      *--std::ranges::upper_bound(points.at(&member), offset, {}, &Point::out);
  if (current != &member || position.out > offset ||
      position.out < nearest.out) {
    current = &member;
    restart(files, file, nearest);
  }
  while (position.out < offset)
    advance(files, file,
            {scratch.data(), std::min(scratch.size(), offset - position.out)});
  while (!bytes.empty())
    bytes = bytes.subspan(advance(files, file, bytes));
}

} // namespace oslo::runtime
