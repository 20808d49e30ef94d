//===- StoredTensor.h - A tensor in a mapped file ---------------*- C++ -*-===//

#ifndef OSLO_RUNTIME_DATA_STOREDTENSOR_H
#define OSLO_RUNTIME_DATA_STOREDTENSOR_H

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace oslo::runtime {

class MappedFile;

enum class StoredType : uint8_t {
  Bool,
  U8,
  I8,
  U16,
  I16,
  U32,
  I32,
  U64,
  I64,
  F16,
  BF16,
  F32,
  F64,
  /// A type that files may hold but that cannot be read, such as an 8-bit
  /// float.
  Other,
};

constexpr bool isInteger(StoredType type) { return type <= StoredType::I64; }
constexpr bool isFloat(StoredType type) {
  return !isInteger(type) && type != StoredType::Other;
}

/// As in NumPy.
inline constexpr size_t kMaxStoredRank = 64;

uint64_t byteWidth(StoredType type);

/// Nothing if a dimension is negative, or if the size overflows.
std::optional<uint64_t> storedBytes(StoredType type,
                                    const std::vector<int64_t> &shape);

/// Converts the little-endian elements that start at `data`.
void convertElements(StoredType type, const char *data,
                     std::span<double> values);

struct StoredTensor {
  StoredType type = StoredType::F32;
  std::vector<int64_t> shape;
  bool bigEndian = false, columnMajor = false;
  std::shared_ptr<const MappedFile> file;
  uint64_t offset = 0; ///< Of the first element in `file`; may be unaligned.
  /// Then `type` is that of the parts, and `shape` ends in 2.
  bool isComplex = false;

  /// Converts consecutive elements, from row-major index `first` on.
  void read(int64_t first, std::span<float> values) const;
  /// For integer types. Larger values than `int64_t` holds become its maximum.
  void read(int64_t first, std::span<int64_t> values) const;

  /// Likewise, but of elements that have been fetched to `data`.
  void convert(const char *data, std::span<float> values) const;
  void convert(const char *data, std::span<int64_t> values) const;
  /// Where an element lies among the stored ones.
  int64_t storedIndex(int64_t rowMajor) const;
};

using TensorMap = std::map<std::string, StoredTensor>;

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_DATA_STOREDTENSOR_H
