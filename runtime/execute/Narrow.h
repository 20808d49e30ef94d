//===- Narrow.h - Between f32 and a program's float types -------*- C++ -*-===//

#ifndef OSLO_RUNTIME_EXECUTE_NARROW_H
#define OSLO_RUNTIME_EXECUTE_NARROW_H

#include "runtime/program/Program.h"
#include "runtime/support/Float16.h"

#include <cstring>
#include <span>

namespace oslo::runtime {

template <typename To, typename From>
void storeAs(std::span<const From> values, std::byte *destination) {
  for (From value : values) {
    auto converted = static_cast<To>(value);
    std::memcpy(destination, &converted, sizeof(To));
    destination += sizeof(To);
  }
}

inline void storeFloats(std::span<const float> values, program::DType type,
                        std::byte *destination) {
  if (type == program::DType::BF16)
    storeAs<BFloat16>(values, destination);
  else if (type == program::DType::F16)
    storeAs<Float16>(values, destination);
  else
    storeAs<float>(values, destination);
}

template <typename From>
void loadAs(const std::byte *source, std::span<float> values) {
  for (float &value : values) {
    From stored;
    std::memcpy(&stored, source, sizeof(From));
    value = static_cast<float>(stored);
    source += sizeof(From);
  }
}

inline void loadFloats(const std::byte *source, program::DType type,
                       std::span<float> values) {
  if (type == program::DType::BF16)
    loadAs<BFloat16>(source, values);
  else if (type == program::DType::F16)
    loadAs<Float16>(source, values);
  else
    loadAs<float>(source, values);
}

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_EXECUTE_NARROW_H
