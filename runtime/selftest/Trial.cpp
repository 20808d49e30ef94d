//===- Trial.cpp - One piece of work against its reference ----------------===//

#include "runtime/selftest/Trial.h"

#include "runtime/support/Hash.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <cmath>

namespace oslo::runtime::selftest {

using program::DType;

const Operand &Trial::add(program::TensorType type, Signs signs) {
  const Operand &operand = operands.emplace_back(type, signs, operands.size(),
                                                 device.arena() + usedBytes);
  // An instruction's buffers are all alive at once, so they should fit.
  if (usedBytes + operand.bytes() > arenaBytes)
    fail("its buffers do not fit in the arena of ", formatBytes(arenaBytes));
  usedBytes += operand.bytes() + -operand.bytes() % program::kAlignment;

  std::span<const std::byte> period = operand.period();
  for (uint64_t at = 0; at < operand.bytes(); at += period.size())
    device.upload(operand.onDevice + at, period.data(),
                  std::min(period.size(), operand.bytes() - at));
  return operand;
}

static double rootMeanSquare(std::span<const Expected> samples) {
  double sum = 0, count = 0;
  for (const Expected &expected : samples)
    for (std::optional<double> value : expected.values)
      if (value && std::isfinite(*value)) {
        sum += *value * *value;
        ++count;
      }
  return std::sqrt(sum / std::max(count, 1.0));
}

void Trial::compare(const std::string &name, const Operand &result,
                    std::span<const Expected> samples, double tolerance) {
  DType type = result.type.element;
  if (type == DType::I32 || type == DType::Bool)
    tolerance = 0;
  double typical = rootMeanSquare(samples);
  auto agrees = [&](double found, double wanted) {
    if (!std::isfinite(wanted))
      return !std::isfinite(found);
    ++elementsCompared;
    return std::abs(found - wanted) <= tolerance * (std::abs(wanted) + typical);
  };

  int64_t seen = 0, wrong = 0;
  std::string example;
  for (const auto &[first, values] : samples) {
    std::vector<std::byte> bytes(values.size() * byteWidth(type));
    device.download(bytes.data(), result.onDevice + first * byteWidth(type),
                    bytes.size());
    for (int64_t i = 0; i < std::ssize(values); ++i) {
      if (!values[i])
        continue;
      ++seen;
      double found = loadElement(bytes.data(), type, i);
      if (!agrees(found, *values[i]) && wrong++ == 0)
        example = concat("element ", first + i, " is ", found, ", wanted ",
                         *values[i]);
    }
  }
  if (wrong > 0)
    differences.push_back(concat(name, " differs in ", wrong, " of ", seen,
                                 " elements; ", example));
}

std::vector<Expected> sample(int64_t count,
                             const std::function<Expected(int64_t)> &expect) {
  constexpr int64_t kSamples = 64;
  std::vector<Expected> samples;
  for (int64_t i = 0; i < std::min(count, kSamples); ++i) {
    auto drawn = static_cast<int64_t>(hashIndex(count, i) % count);
    int64_t ends = i == 0 ? 0 : count - 1;
    samples.push_back(expect(count <= kSamples ? i : i < 2 ? ends : drawn));
  }
  return samples;
}

double toleranceOf(DType precision) {
  // Four steps of a 16-bit type. For f32, room for sums in another order, but
  // none for TF32.
  if (precision == DType::BF16)
    return 0x1p-5;
  return precision == DType::F16 ? 0x1p-8 : 0x1p-13;
}

} // namespace oslo::runtime::selftest
