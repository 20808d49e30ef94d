//===- DataFile.h - What a file of training data holds ----------*- C++ -*-===//

#ifndef OSLO_RUNTIME_DATA_DATAFILE_H
#define OSLO_RUNTIME_DATA_DATAFILE_H

#include "runtime/data/StoredTensor.h"

#include <filesystem>

namespace oslo::runtime {

/// A compressed member of a zip file.
struct Deflated {
  uint64_t offset = 0, storedBytes = 0, bytes = 0;
  uint32_t crc = 0;
};

/// Its `file` is null, so that any number of them can be open.
struct Column : StoredTensor {
  /// If set, `offset` counts in what this inflates to.
  std::optional<Deflated> deflated;
};

/// Where Megatron's .idx has its tables.
struct DocumentIndex {
  std::filesystem::path path;
  int64_t sequences = 0, documents = 0;
  /// Of an int64 for each sequence: its first byte in the .bin.
  uint64_t pointersOffset = 0;
  /// Of an int64 for each document: its first sequence.
  uint64_t firstSequencesOffset = 0;
};

/// Asks for the masks of a masked language model to be drawn as rows are read.
struct Masking {
  int64_t token = 0, vocabulary = 0;
  double rate = 0;
};

/// What a file's header says.
struct DataFile {
  enum class Kind : uint8_t {
    /// The columns have the same number of rows, along dimension 0.
    Rows,
    /// One column of one dimension, which is yet to be cut into rows.
    Tokens,
    /// The first rows of what a `PythonStream` will bring.
    Stream,
  };

  std::filesystem::path path;
  Kind kind = Kind::Rows;
  /// At least one, each of a readable type. A lone array has the empty name.
  std::map<std::string, Column> columns = {};
  std::optional<Masking> masking = {};
  std::optional<DocumentIndex> index = {};
  /// llm.c puts the end-of-text token before a document, and nanoGPT after it.
  bool delimiterLeads = false;
  /// Of a stream, if Python knows.
  std::optional<int64_t> streamRows = {};
  /// Whether a stream brings the rows that it is asked for.
  bool isIndexed = false;

  /// Rows, or tokens.
  int64_t length() const { return columns.begin()->second.shape[0]; }
};

/// Throws `Error`.
DataFile readDataHeader(const std::filesystem::path &path);

/// Opens the shards of a pattern, but for empty ones, until it has `most`.
/// Throws `Error` if it has none.
std::vector<DataFile> openShards(const std::string &pattern,
                                 size_t most = SIZE_MAX);

/// The names, types and shapes of the inputs that a value of --data holds, from
/// the first shard of its richest source. Empty for token files, which fit rows
/// of any length. The tensors cannot be read. Throws `Error`.
TensorMap describeData(const std::string &spec);

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_DATA_DATAFILE_H
