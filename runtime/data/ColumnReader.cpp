//===- ColumnReader.cpp - Reading elements of data files ------------------===//

#include "runtime/data/ColumnReader.h"

#include "runtime/support/Text.h"

#include <algorithm>
#include <sys/mman.h>
#include <utility>

namespace oslo::runtime {

ColumnReader::ColumnReader() : buffer(256 << 10) {}

void ColumnReader::add(const Column &column) {
  if (column.deflated)
    inflater.add(*column.deflated);
}

void ColumnReader::forget() {
  buffered = nullptr;
  if (const FileStamp *file = std::exchange(mapped, nullptr))
    ::munmap(mapping, file->size);
}

const char *ColumnReader::map(const FileStamp &file) {
  if (mapped != &file) {
    forget();
    mapping = ::mmap(nullptr, file.size, PROT_READ, MAP_PRIVATE,
                     files.descriptor(file), 0);
    if (mapping == MAP_FAILED)
      fail("cannot map ", file.path, ": ", describeErrno(errno));
    mapped = &file;
  }
  return static_cast<const char *>(mapping);
}

const char *ColumnReader::fetch(const FileStamp &file, const Column &column,
                                uint64_t begin, uint64_t end, uint64_t reach) {
  if (buffered != &column || begin < bufferBegin || end > bufferEnd) {
    // Reading on from the buffer's end spares the inflater a restart.
    uint64_t kept = 0;
    if (buffered == &column && begin >= bufferBegin && begin < bufferEnd) {
      kept = bufferEnd - begin;
      std::copy_n(&buffer[begin - bufferBegin], kept, buffer.begin());
    }
    buffered = nullptr;
    bufferBegin = begin;
    bufferEnd = std::clamp(reach, end, begin + buffer.size());
    std::span bytes(buffer.data() + kept, bufferEnd - begin - kept);
    if (column.deflated)
      inflater.read(files, file, *column.deflated, begin + kept, bytes);
    else
      files.read(file, begin + kept, bytes);
    buffered = &column;
  }
  return &buffer[begin - bufferBegin];
}

template <typename T>
void ColumnReader::read(const FileStamp &file, const Column &column,
                        int64_t first, std::span<T> values, int64_t reach) {
  auto offsetOf = [&, width = byteWidth(column.type)](int64_t index) {
    return column.offset + index * width;
  };
  if (!column.columnMajor)
    return column.convert(fetch(file, column, offsetOf(first),
                                offsetOf(first + values.size()),
                                offsetOf(reach)),
                          values);
  for (T &value : values) {
    int64_t index = column.storedIndex(first++);
    column.convert(column.deflated
                       ? fetch(file, column, offsetOf(index),
                               offsetOf(index + 1), column.deflated->bytes)
                       : map(file) + offsetOf(index),
                   std::span(&value, 1));
  }
}

template void ColumnReader::read(const FileStamp &, const Column &, int64_t,
                                 std::span<float>, int64_t);
template void ColumnReader::read(const FileStamp &, const Column &, int64_t,
                                 std::span<int64_t>, int64_t);

int64_t ColumnReader::readInteger(const FileStamp &file, uint64_t offset) {
  int64_t value = 0;
  files.read(file, offset, {reinterpret_cast<char *>(&value), sizeof(value)});
  return value;
}

} // namespace oslo::runtime
