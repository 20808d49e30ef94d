//===- StoredTensor.cpp - A tensor in a mapped file -----------------------===//

#include "runtime/data/StoredTensor.h"

#include "runtime/support/File.h"
#include "runtime/support/Float16.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <limits>

namespace oslo::runtime {
namespace {

/// Calls `body` with a value of the C++ type that `type` stands for.
template <typename Body> auto withElementType(StoredType type, Body body) {
  switch (type) {
  case StoredType::Bool:
  case StoredType::U8:
    return body(uint8_t{});
  case StoredType::I8:
    return body(int8_t{});
  case StoredType::U16:
    return body(uint16_t{});
  case StoredType::I16:
    return body(int16_t{});
  case StoredType::U32:
    return body(uint32_t{});
  case StoredType::I32:
    return body(int32_t{});
  case StoredType::U64:
    return body(uint64_t{});
  case StoredType::I64:
    return body(int64_t{});
  case StoredType::F16:
    return body(Float16{});
  case StoredType::BF16:
    return body(BFloat16{});
  case StoredType::F32:
    return body(float{});
  case StoredType::F64:
    return body(double{});
  case StoredType::Other:
    break;
  }
  fail("cannot read a tensor of an unsupported type");
}

template <typename To, typename From> To convert(From value) {
  if constexpr (std::is_class_v<From>)
    return static_cast<To>(static_cast<float>(value));
  else if constexpr (std::is_same_v<From, uint64_t> && std::is_integral_v<To>)
    return static_cast<To>(
        std::min<From>(value, std::numeric_limits<To>::max()));
  else
    return static_cast<To>(value);
}

template <typename T> T load(const char *data, int64_t index, bool bigEndian) {
  std::array<char, sizeof(T)> bytes;
  std::memcpy(bytes.data(), data + index * sizeof(T), sizeof(T));
  if (bigEndian)
    std::reverse(bytes.begin(), bytes.end());
  return std::bit_cast<T>(bytes);
}

template <typename To>
void convertTo(const StoredTensor &tensor, const char *data,
               std::span<To> values) {
  withElementType(tensor.type, [&]<typename From>(From) {
    int64_t index = 0;
    // The usual case has a loop of its own, which vectorises.
    if (!tensor.bigEndian)
      for (To &value : values)
        value = convert<To>(load<From>(data, index++, /*bigEndian=*/false));
    else
      for (To &value : values)
        value = convert<To>(load<From>(data, index++, /*bigEndian=*/true));
  });
}

template <typename To>
void readAs(const StoredTensor &tensor, int64_t first, std::span<To> values) {
  const char *data = tensor.file->bytes().data() + tensor.offset;
  uint64_t width = byteWidth(tensor.type);
  if (!tensor.columnMajor)
    return convertTo(tensor, data + first * width, values);
  for (To &value : values)
    convertTo(tensor, data + tensor.storedIndex(first++) * width,
              std::span(&value, 1));
}

} // namespace

uint64_t byteWidth(StoredType type) {
  return withElementType(type, [](auto element) { return sizeof(element); });
}

std::optional<uint64_t> storedBytes(StoredType type,
                                    const std::vector<int64_t> &shape) {
  auto bytes = static_cast<int64_t>(byteWidth(type));
  for (int64_t size : shape)
    if (size < 0 || __builtin_mul_overflow(bytes, size, &bytes))
      return std::nullopt;
  return bytes;
}

void convertElements(StoredType type, const char *data,
                     std::span<double> values) {
  withElementType(type, [&]<typename From>(From) {
    int64_t index = 0;
    for (double &value : values)
      value = convert<double>(load<From>(data, index++, /*bigEndian=*/false));
  });
}

void StoredTensor::read(int64_t first, std::span<float> values) const {
  readAs(*this, first, values);
}

void StoredTensor::read(int64_t first, std::span<int64_t> values) const {
  readAs(*this, first, values);
}

void StoredTensor::convert(const char *data, std::span<float> values) const {
  convertTo(*this, data, values);
}

void StoredTensor::convert(const char *data, std::span<int64_t> values) const {
  convertTo(*this, data, values);
}

int64_t StoredTensor::storedIndex(int64_t rowMajor) const {
  if (!columnMajor)
    return rowMajor;
  int64_t index = 0;
  for (size_t dim = shape.size(); dim-- > 0;) {
    index = index * shape[dim] + rowMajor % shape[dim];
    rowMajor /= shape[dim];
  }
  return index;
}

} // namespace oslo::runtime
