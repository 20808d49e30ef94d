//===- Dataset.h - A data file bound to a program's inputs ------*- C++ -*-===//

#ifndef OSLO_RUNTIME_TRAIN_DATASET_H
#define OSLO_RUNTIME_TRAIN_DATASET_H

#include "runtime/data/StoredTensor.h"
#include "runtime/train/Shard.h"

#include <filesystem>

namespace oslo::runtime {

class Dataset {
public:
  /// Fails unless the file holds what `inputs` need, by name, type and shape.
  Dataset(const std::vector<program::Input> &inputs,
          std::filesystem::path path);

  int64_t rows() const { return columns.front().tensor.shape[0]; }

  /// The part of each row that the rank at `coordinates` holds.
  Shard tileOf(uint32_t input, const program::Mesh &mesh,
               const program::Coordinates &coordinates) const;

  /// Writes one tile of a row in the input's type, with zeros as its padding,
  /// and reads nothing else. Fails on a value outside the input's range.
  /// Allocates nothing.
  void readTile(uint32_t input, int64_t row, const Shard &tile,
                std::byte *destination) const;

  /// Checks the ranges of as many first rows as take a fraction of a second.
  void checkLeadingRows() const;

private:
  struct Column {
    const program::Input *input;
    StoredTensor tensor;
    int64_t rowLength;
  };

  void bind(const program::Input &input, const StoredTensor &tensor);
  /// `first` is a row-major index into the whole tensor.
  void readIntegers(const Column &column, int64_t first,
                    std::span<int64_t> values) const;
  void convert(const Column &column, int64_t first, int64_t count,
               std::byte *destination) const;

  std::filesystem::path path;
  std::vector<Column> columns;
};

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_TRAIN_DATASET_H
