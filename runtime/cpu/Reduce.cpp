//===- Reduce.cpp - Combining the parts of a collective -------------------===//

#include "runtime/cpu/Reduce.h"

#include "runtime/support/Float16.h"

#include <algorithm>
#include <cmath>
#include <functional>

namespace oslo::runtime::cpu {
namespace {

using program::DType;
using Parts = std::span<const std::byte *const>;

template <typename Element, typename Wide, typename Combine>
void reduceWith(Combine combine, Parts parts, std::span<std::byte> result) {
  std::array<Wide, 1024> tile;
  size_t count = result.size() / sizeof(Element);
  for (size_t first = 0; first < count; first += tile.size()) {
    size_t length = std::min(tile.size(), count - first);
    const auto *values = reinterpret_cast<const Element *>(parts[0]) + first;
    for (size_t i = 0; i < length; ++i)
      tile[i] = static_cast<Wide>(values[i]);
    for (const std::byte *part : parts.subspan(1)) {
      values = reinterpret_cast<const Element *>(part) + first;
      for (size_t i = 0; i < length; ++i)
        tile[i] = combine(tile[i], static_cast<Wide>(values[i]));
    }
    auto *results = reinterpret_cast<Element *>(result.data()) + first;
    for (size_t i = 0; i < length; ++i)
      results[i] = static_cast<Element>(tile[i]);
  }
}

template <typename Element, typename Wide>
void reduceAs(program::Reduction reduction, Parts parts,
              std::span<std::byte> result) {
  auto maximum = [](Wide a, Wide b) {
    return b > a || std::isnan(static_cast<double>(b)) ? b : a;
  };
  if (reduction == program::Reduction::Sum)
    reduceWith<Element, Wide>(std::plus<Wide>(), parts, result);
  else
    reduceWith<Element, Wide>(maximum, parts, result);
}

} // namespace

void reduce(program::Reduction reduction, DType type, Parts parts,
            std::span<std::byte> result) {
  switch (type) {
  case DType::F32:
    return reduceAs<float, float>(reduction, parts, result);
  case DType::BF16:
    return reduceAs<BFloat16, float>(reduction, parts, result);
  case DType::F16:
    return reduceAs<Float16, float>(reduction, parts, result);
  case DType::I32:
    return reduceAs<int32_t, int64_t>(reduction, parts, result);
  case DType::Bool:
    return reduceAs<bool, int32_t>(reduction, parts, result);
  }
}

} // namespace oslo::runtime::cpu
