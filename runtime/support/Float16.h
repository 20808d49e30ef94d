//===- Float16.h - Conversions of 16-bit floats -----------------*- C++ -*-===//
//
// Narrowing rounds to nearest, ties to even, as generated kernels do.
//
//===----------------------------------------------------------------------===//

#ifndef OSLO_RUNTIME_SUPPORT_FLOAT16_H
#define OSLO_RUNTIME_SUPPORT_FLOAT16_H

#include <bit>
#include <cstdint>

namespace oslo::runtime {

struct BFloat16 {
  uint16_t bits;

  BFloat16() = default;
  explicit BFloat16(float value) {
    auto word = std::bit_cast<uint32_t>(value);
    bool isNan = (word & 0x7FFFFFFFU) > 0x7F800000U;
    bits = isNan ? (word >> 16) | 0x40
                 : (word + 0x7FFF + ((word >> 16) & 1)) >> 16;
  }
  explicit operator float() const {
    return std::bit_cast<float>(uint32_t{bits} << 16);
  }
};

struct Float16 {
  uint16_t bits;

  Float16() = default;
  explicit Float16(float value) {
    auto word = std::bit_cast<uint32_t>(value);
    bits = ((word >> 16) & 0x8000) | narrowMagnitude(word & 0x7FFFFFFFU);
  }
  explicit operator float() const {
    uint32_t sign = (bits & 0x8000U) << 16;
    return std::bit_cast<float>(sign | widenMagnitude(bits & 0x7FFFU));
  }

private:
  static constexpr uint32_t kBiasDifference = (127 - 15) << 23;

  static uint32_t narrowMagnitude(uint32_t word) {
    if (word >= std::bit_cast<uint32_t>(65536.0F))
      return word > 0x7F800000U ? 0x7E00 : 0x7C00;
    // Beside 0.5, the last bit of an f32 is worth that of a subnormal f16.
    if (word < std::bit_cast<uint32_t>(0x1p-14F))
      return std::bit_cast<uint32_t>(std::bit_cast<float>(word) + 0.5F) -
             std::bit_cast<uint32_t>(0.5F);
    return (word - kBiasDifference + 0xFFF + ((word >> 13) & 1)) >> 13;
  }

  static uint32_t widenMagnitude(uint32_t half) {
    if (half >= 0x7C00)
      return 0x7F800000U | (half << 13);
    if (half < 0x400)
      return std::bit_cast<uint32_t>(static_cast<float>(half) * 0x1p-24F);
    return (half << 13) + kBiasDifference;
  }
};

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_SUPPORT_FLOAT16_H
