//===- Random.h - Counter-based random bits ---------------------*- C++ -*-===//
//
// Random bits are a function of an element's global position, so they are the
// same under every layout and on recomputation. Generated kernels spell the
// same arithmetic in IR (dialects/oslo/RandomOps.cpp).
//
//===----------------------------------------------------------------------===//

#ifndef OSLO_RUNTIME_PROGRAM_RANDOM_H
#define OSLO_RUNTIME_PROGRAM_RANDOM_H

#include <cstdint>

namespace oslo::program {

inline constexpr uint32_t kGoldenRatio = 0x9E3779B1U;

/// MurmurHash3's finaliser. `Bits` is uint32_t or a vector of it.
template <typename Bits> constexpr Bits mixBits(Bits x) {
  x = (x ^ (x >> 16)) * 0x85EBCA6BU;
  x = (x ^ (x >> 13)) * 0xC2B2AE35U;
  return x ^ (x >> 16);
}

/// `rate` is in [0, 1).
constexpr uint32_t dropoutThreshold(float rate) {
  return static_cast<uint32_t>(static_cast<double>(rate) * 4294967296.0);
}

constexpr bool keepsElement(uint32_t rowKey, uint32_t column,
                            uint32_t threshold) {
  return mixBits(rowKey ^ (column * kGoldenRatio)) >= threshold;
}

} // namespace oslo::program

#endif // OSLO_RUNTIME_PROGRAM_RANDOM_H
