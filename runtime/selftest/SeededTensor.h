//===- SeededTensor.h - Random numbers in ordinary memory -------*- C++ -*-===//

#ifndef OSLO_RUNTIME_SELFTEST_SEEDEDTENSOR_H
#define OSLO_RUNTIME_SELFTEST_SEEDEDTENSOR_H

#include "runtime/program/Program.h"

#include <memory>
#include <span>

namespace oslo::runtime::selftest {

/// Magnitudes lie in [0.25, 1.25). Positive numbers keep roots and logarithms
/// finite.
enum class Signs : uint8_t { Positive, Mixed };

/// A long tensor repeats itself, at a period that fits no row length, and takes
/// memory only for one period and for what is written.
class SeededTensor {
public:
  SeededTensor(program::TensorType type, Signs signs, uint64_t seed);

  std::byte *data() const { return mapping.get(); }
  uint64_t bytes() const { return type.elements * byteWidth(type.element); }
  double operator[](int64_t index) const;

  /// The start of the tensor as it was made, up to where it repeats.
  std::span<const std::byte> period() const { return pattern; }
  /// Whether an element has been given another value since.
  bool hasChanged(int64_t index) const;

  const program::TensorType type;

private:
  std::vector<std::byte> pattern;
  std::shared_ptr<std::byte> mapping;
};

double loadElement(const std::byte *data, program::DType type, int64_t index);

} // namespace oslo::runtime::selftest

#endif // OSLO_RUNTIME_SELFTEST_SEEDEDTENSOR_H
