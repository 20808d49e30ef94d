//===- Narrow.h - From f32 to a program's float types -----------*- C++ -*-===//

#ifndef OSLO_RUNTIME_TRAIN_NARROW_H
#define OSLO_RUNTIME_TRAIN_NARROW_H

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

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_TRAIN_NARROW_H
