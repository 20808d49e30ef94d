//===- Dataset.h - A data file bound to a program's inputs ------*- C++ -*-===//

#ifndef OSLO_RUNTIME_TRAIN_DATASET_H
#define OSLO_RUNTIME_TRAIN_DATASET_H

#include "runtime/data/StoredTensor.h"
#include "runtime/program/Program.h"

#include <filesystem>

namespace oslo::runtime {

class Dataset {
public:
  /// Fails unless the file holds what `inputs` need, by name, type and shape.
  Dataset(const std::vector<program::Input> &inputs,
          std::filesystem::path path);

  int64_t rows() const { return columns.front().tensor.shape[0]; }
  uint64_t rowBytes(uint32_t input) const;

  /// Writes a row in the input's type. Fails on a value outside the input's
  /// range. Allocates nothing.
  void readRow(uint32_t input, int64_t row, std::byte *destination);

  /// Checks the ranges of as many first rows as take a fraction of a second.
  void checkLeadingRows();

private:
  struct Column {
    const program::Input *input;
    StoredTensor tensor;
    /// One row; which is in use depends on the input's type.
    std::vector<int64_t> integers;
    std::vector<float> floats;
  };

  void bind(const program::Input &input, const StoredTensor &tensor);
  void readIntegers(Column &column, int64_t row) const;

  std::filesystem::path path;
  std::vector<Column> columns;
};

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_TRAIN_DATASET_H
