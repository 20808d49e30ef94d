//===- PythonStream.h - Batches that Python makes on request ----*- C++ -*-===//

#ifndef OSLO_RUNTIME_DATA_PYTHONSTREAM_H
#define OSLO_RUNTIME_DATA_PYTHONSTREAM_H

#include "runtime/data/DataPosition.h"

#include <filesystem>
#include <span>

namespace oslo::runtime {

/// One rank's connection to oslo_opt/_stream_server.py. Beside the file of a
/// stream's first rows lie a socket, and a file for one batch: its columns in
/// the order of their names, each with room for all rows. When every rank has
/// asked for a batch, Python writes it there and answers them all.
class PythonStream {
public:
  static constexpr int64_t kVersion = 1;

  /// Then come the indices of `rows` rows, if the data has a length.
  struct Request {
    int64_t ranks, batchSize, dropLast;
    uint64_t seed;
    DataPosition position;
    int64_t rows;
  };
  /// One without samples says only that Python is replaying earlier batches.
  struct Reply {
    int64_t samples, endsEpoch, isLast, digest;
  };

  static std::filesystem::path batchFile(const std::filesystem::path &example);

  explicit PythonStream(const std::filesystem::path &example);
  PythonStream(const PythonStream &) = delete;
  PythonStream &operator=(const PythonStream &) = delete;
  ~PythonStream();

  /// Blocks. The batch stays in its file until this rank's next request.
  Reply fetch(const Request &request, std::span<const int64_t> rows);
  /// From another thread, makes `fetch` fail.
  void interrupt();

private:
  int socket = -1;
};

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_DATA_PYTHONSTREAM_H
