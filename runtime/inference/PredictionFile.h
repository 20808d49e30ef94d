//===- PredictionFile.h - One file that all ranks write ---------*- C++ -*-===//

#ifndef OSLO_RUNTIME_INFERENCE_PREDICTIONFILE_H
#define OSLO_RUNTIME_INFERENCE_PREDICTIONFILE_H

#include "runtime/execute/Rank.h"
#include "runtime/support/File.h"

#include <optional>

namespace oslo::runtime {

/// A safetensors file of [rows, steps, ...] for each output, or without
/// `steps`, of [rows, ...]. Floats are f32 there, and integers i64. It gets its
/// name only when it is whole.
class PredictionFile {
public:
  struct Column {
    std::string name;
    /// Of one row at one step.
    std::vector<int64_t> shape;
    program::DType type;
  };
  /// A row-major index into a row, or on into the following ones.
  struct Place {
    size_t column;
    int64_t row, step, element;
  };

  /// Every rank makes one.
  PredictionFile(const Rank &rank, std::filesystem::path path,
                 std::vector<Column> columns, int64_t rows,
                 std::optional<int64_t> steps);
  PredictionFile(const PredictionFile &) = delete;
  ~PredictionFile();

  /// `elements` are of the column's type.
  void write(Place place, std::span<const std::byte> elements);
  /// Every rank calls it. It may then read what any of them has written.
  void share();
  /// `count` elements of one row, as `type`.
  void read(Place place, int64_t count, program::DType type,
            std::byte *destination);
  /// Every rank calls it.
  void finish();

private:
  uint64_t offsetOf(const Place &place) const;

  const Rank &rank;
  std::filesystem::path path, partial;
  std::vector<Column> columns;
  int64_t steps;
  std::vector<uint64_t> offsets;
  std::optional<File> file;
  uint64_t unsyncedBytes = 0;
  std::vector<float> floats;
  std::vector<int64_t> integers;
};

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_INFERENCE_PREDICTIONFILE_H
