//===- Initializer.cpp - Weights drawn from the seed ----------------------===//

#include "runtime/state/Initializer.h"

#include "runtime/support/Hash.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <thread>

namespace oslo::runtime {

/// The Box-Muller transform.
static std::array<float, 2> normalPair(uint64_t bits) {
  constexpr float kUnit = 0x1p-24F;
  float uniform = static_cast<float>((bits >> 40) + 1) * kUnit;
  float angle = static_cast<float>(bits & 0xFFFFFF) *
                (2 * std::numbers::pi_v<float> * kUnit);
  float radius = std::sqrt(-2 * std::log(uniform));
  return {radius * std::cos(angle), radius * std::sin(angle)};
}

Initializer::Initializer(const program::Parameter &parameter, uint64_t seed)
    : key(streamKey(seed, "weights/" + parameter.name)), mean(parameter.mean),
      deviation(parameter.deviation) {}

void Initializer::operator()(int64_t first, std::span<float> values) const {
  if (deviation == 0) {
    std::ranges::fill(values, mean);
    return;
  }
  // A billion normal numbers take one core a quarter of a minute.
  constexpr size_t kPerThread = 1 << 16;
  std::vector<std::jthread> threads;
  for (; values.size() > kPerThread; first += kPerThread) {
    threads.emplace_back(&Initializer::draw, this, first,
                         values.first(kPerThread));
    values = values.subspan(kPerThread);
  }
  draw(first, values);
}

void Initializer::draw(int64_t first, std::span<float> values) const {
  std::array<float, 2> pair{};
  for (size_t i = 0; i < values.size(); ++i) {
    uint64_t index = first + i;
    if (i == 0 || index % 2 == 0)
      pair = normalPair(hashIndex(key, index / 2));
    values[i] = mean + deviation * pair[index % 2];
  }
}

} // namespace oslo::runtime
