//===- Trial.h - One piece of work against its reference --------*- C++ -*-===//

#ifndef OSLO_RUNTIME_SELFTEST_TRIAL_H
#define OSLO_RUNTIME_SELFTEST_TRIAL_H

#include "runtime/backend/Device.h"
#include "runtime/selftest/SeededTensor.h"

#include <deque>
#include <functional>

namespace oslo::runtime::selftest {

/// Starts with the same numbers in ordinary memory and in the arena.
struct Operand : SeededTensor {
  Operand(program::TensorType type, Signs signs, uint64_t seed,
          std::byte *onDevice)
      : SeededTensor(type, signs, seed), onDevice(onDevice) {}

  std::byte *onDevice;
};

/// What consecutive elements of a result should be; any may be unknown.
struct Expected {
  int64_t first = 0;
  std::vector<std::optional<double>> values;
};

/// Lays operands in the arena, and compares results. It overwrites the arena.
class Trial {
public:
  Trial(Device &device, uint64_t arenaBytes)
      : device(device), arenaBytes(arenaBytes) {}

  /// The result lives as long as the trial.
  const Operand &add(program::TensorType type, Signs signs = Signs::Mixed);

  /// Notes a difference if an element of `result` on the device is off by more
  /// than `tolerance` times the sum of its own size and the typical size.
  void compare(const std::string &name, const Operand &result,
               std::span<const Expected> samples, double tolerance);

  Device &device;
  std::vector<std::string> differences;
  /// What to tell the user if nothing was compared.
  std::string note = "ran, but gave nothing finite to compare";
  /// Leaves out elements that should not be finite, which prove little.
  int64_t elementsCompared = 0;

private:
  uint64_t arenaBytes, usedBytes = 0;
  std::deque<Operand> operands;
};

/// Calls `expect` on some dozens of [0, count), the first and last among them.
std::vector<Expected> sample(int64_t count,
                             const std::function<Expected(int64_t)> &expect);

/// For work that has about the precision of this type.
double toleranceOf(program::DType precision);

} // namespace oslo::runtime::selftest

#endif // OSLO_RUNTIME_SELFTEST_TRIAL_H
