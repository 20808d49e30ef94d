//===- WholeTensor.h - A tensor, wherever its bytes lie ---------*- C++ -*-===//

#ifndef OSLO_RUNTIME_CHECKPOINT_WHOLETENSOR_H
#define OSLO_RUNTIME_CHECKPOINT_WHOLETENSOR_H

#include "runtime/data/StoredTensor.h"

#include <functional>

namespace oslo::runtime {

/// Writes consecutive elements of a tensor, from a row-major index on.
using ElementReader = std::function<void(int64_t, std::span<float>)>;

/// It may lie in one file, be scattered over many, or be computed. Reading
/// takes little memory whatever its size. The tensors of one source share that
/// memory, so one thread reads them at a time.
struct WholeTensor {
  StoredType type = StoredType::F32;
  std::vector<int64_t> shape;
  bool isComplex = false; ///< As for a `StoredTensor`.
  /// Copies `count` elements as they are, from row-major index `first` on.
  std::function<void(int64_t first, int64_t count, char *bytes)> copy;

  int64_t size() const;
  uint64_t elementBytes() const { return storedBytes(type, {}).value(); }
  void read(int64_t first, std::span<float> values) const;
  /// Hands over all of its bytes in order, a few MiB at a time.
  void stream(const std::function<void(std::string_view)> &take) const;
};

using WholeTensors = std::map<std::string, WholeTensor>;

/// Of safetensors files.
WholeTensors wrapTensors(const TensorMap &tensors);

/// Rounds what `source` gives to `type`, which is f32, f16, bf16 or i64.
WholeTensor computeTensor(StoredType type, std::vector<int64_t> shape,
                          bool isComplex, ElementReader source);

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_CHECKPOINT_WHOLETENSOR_H
