//===- Checksum.cpp - CRC-32C ---------------------------------------------===//

#include "runtime/support/Checksum.h"

#include <array>
#include <cstring>

#ifdef __x86_64__
#include <nmmintrin.h>
#endif

namespace oslo::runtime {

static constexpr std::array<uint32_t, 256> kRemainders = [] {
  constexpr uint32_t kReversedPolynomial = 0x82F63B78;
  std::array<uint32_t, 256> table{};
  for (uint32_t byte = 0; byte < table.size(); ++byte) {
    table[byte] = byte;
    for (int bit = 0; bit < 8; ++bit)
      table[byte] =
          (table[byte] >> 1) ^ (table[byte] & 1) * kReversedPolynomial;
  }
  return table;
}();

#ifdef __x86_64__
/// Leaves fewer than eight `bytes`.
[[gnu::target("sse4.2")]] static uint32_t takeWords(std::string_view &bytes,
                                                    uint64_t state) {
  size_t done = 0;
  for (uint64_t word = 0; done + sizeof(word) <= bytes.size();
       done += sizeof(word)) {
    std::memcpy(&word, bytes.data() + done, sizeof(word));
    state = _mm_crc32_u64(state, word);
  }
  bytes.remove_prefix(done);
  return state;
}
#endif

uint32_t checksum(std::string_view bytes, uint32_t earlier) {
  uint32_t state = ~earlier;
#ifdef __x86_64__
  if (__builtin_cpu_supports("sse4.2"))
    state = takeWords(bytes, state);
#endif
  for (char byte : bytes)
    state = (state >> 8) ^ kRemainders[uint8_t(state ^ byte)];
  return ~state;
}

} // namespace oslo::runtime
