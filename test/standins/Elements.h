//===- Elements.h - Numbers in memory, whatever their type ------*- C++ -*-===//

#ifndef OSLO_TEST_STANDINS_ELEMENTS_H
#define OSLO_TEST_STANDINS_ELEMENTS_H

#include "runtime/support/Float16.h"

#include <cstddef>
#include <cstring>

namespace oslo::standins {

/// A double holds every value of each type exactly, but for u64s above 2^53.
struct ElementType {
  const char *name;
  uint64_t bytes;
  double (*load)(const std::byte *);
  void (*store)(std::byte *, double);

  template <typename Stored, typename Computed = Stored>
  static constexpr ElementType of(const char *name) {
    return {name, sizeof(Stored),
            [](const std::byte *data) -> double {
              Stored value;
              std::memcpy(&value, data, sizeof(value));
              return Computed(value);
            },
            [](std::byte *data, double value) {
              auto stored = Stored(Computed(value));
              std::memcpy(data, &stored, sizeof(stored));
            }};
  }
};

inline constexpr auto kF32 = ElementType::of<float>("f32");
inline constexpr auto kBF16 = ElementType::of<runtime::BFloat16, float>("bf16");
inline constexpr auto kF16 = ElementType::of<runtime::Float16, float>("f16");
inline constexpr auto kI32 = ElementType::of<int32_t, int64_t>("i32");
inline constexpr auto kU8 = ElementType::of<uint8_t, int64_t>("u8");
inline constexpr auto kU64 = ElementType::of<uint64_t>("u64");

} // namespace oslo::standins

#endif // OSLO_TEST_STANDINS_ELEMENTS_H
