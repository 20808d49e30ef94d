//===- Hash.h - A hash that is the same everywhere --------------*- C++ -*-===//

#ifndef OSLO_RUNTIME_SUPPORT_HASH_H
#define OSLO_RUNTIME_SUPPORT_HASH_H

#include <cstdint>
#include <string_view>

namespace oslo::runtime {

inline constexpr uint64_t kGoldenRatio64 = 0x9E3779B97F4A7C15ULL;

/// Output `index` of the SplitMix64 generator that starts from `key`.
constexpr uint64_t hashIndex(uint64_t key, uint64_t index) {
  uint64_t x = key + (index + 1) * kGoldenRatio64;
  x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9ULL;
  x = (x ^ (x >> 27)) * 0x94D049BB133111EBULL;
  return x ^ (x >> 31);
}

/// FNV-1a.
constexpr uint64_t hashBytes(std::string_view bytes) {
  uint64_t hash = 0xCBF29CE484222325ULL;
  for (char byte : bytes)
    hash = (hash ^ static_cast<uint8_t>(byte)) * 0x100000001B3ULL;
  return hash;
}

/// The key of one stream of random numbers, such as "dropout", in a run.
constexpr uint64_t streamKey(uint64_t seed, std::string_view stream) {
  return hashIndex(hashBytes(stream), seed);
}

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_SUPPORT_HASH_H
