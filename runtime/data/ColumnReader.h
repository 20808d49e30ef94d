//===- ColumnReader.h - Reading elements of data files ----------*- C++ -*-===//

#ifndef OSLO_RUNTIME_DATA_COLUMNREADER_H
#define OSLO_RUNTIME_DATA_COLUMNREADER_H

#include "runtime/data/Inflater.h"

namespace oslo::runtime {

/// Reads through one buffer, so the memory that it takes does not depend on the
/// files. For one thread. Once it has its columns, it allocates nothing.
class ColumnReader {
public:
  ColumnReader();
  ColumnReader(const ColumnReader &) = delete;
  ColumnReader &operator=(const ColumnReader &) = delete;
  ~ColumnReader() { forget(); }

  /// The column must stay where it is.
  void add(const Column &column);

  /// Converts up to `kMaxElements` consecutive elements, from row-major index
  /// `first` on, to float or int64_t. It may fetch those below `reach` too, for
  /// the calls to come.
  template <typename T>
  void read(const FileStamp &file, const Column &column, int64_t first,
            std::span<T> values, int64_t reach);
  static constexpr int64_t kMaxElements = 1024;

  int64_t readInteger(const FileStamp &file, uint64_t offset);

  /// Drops all that it has fetched.
  void forget();

private:
  const char *fetch(const FileStamp &file, const Column &column, uint64_t begin,
                    uint64_t end, uint64_t reach);
  const char *map(const FileStamp &file);

  OpenFiles files;
  Inflater inflater;
  std::vector<char> buffer;
  /// Which bytes the buffer holds.
  const Column *buffered = nullptr;
  uint64_t bufferBegin = 0, bufferEnd = 0;
  /// A row in Fortran order is strewn over its file, so that is mapped.
  const FileStamp *mapped = nullptr;
  void *mapping = nullptr;
};

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_DATA_COLUMNREADER_H
