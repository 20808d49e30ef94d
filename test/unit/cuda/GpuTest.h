//===- GpuTest.h - Tests that need a GPU ------------------------*- C++ -*-===//

#ifndef OSLO_TEST_UNIT_CUDA_GPUTEST_H
#define OSLO_TEST_UNIT_CUDA_GPUTEST_H

#include "runtime/cuda/CudaBackend.h"
#include "runtime/support/Float16.h"

#include <gtest/gtest.h>

#include <cstring>
#include <random>

namespace oslo::runtime::cuda {

/// One rank, whose step holds `body`.
inline program::Program programOf(uint64_t arenaBytes,
                                  std::vector<program::Instruction> body = {}) {
  program::Program result;
  result.target = program::Target::Cuda;
  program::Stage &stage = result.stages.emplace_back();
  stage.arenaBytes = arenaBytes;
  stage.step.body = std::move(body);
  return result;
}

/// Empty if there is a GPU.
inline std::string whyNoGpu() {
  try {
    CudaBackend().checkMachine(programOf(0), /*localRanks=*/1);
    return "";
  } catch (const std::exception &error) {
    return error.what();
  }
}

class GpuTest : public testing::Test {
protected:
  void SetUp() override {
    if (std::string reason = whyNoGpu(); !reason.empty())
      GTEST_SKIP() << reason;
  }

  static std::unique_ptr<Device> load(const program::Program &program) {
    return CudaBackend().makeDevice(program, Placement{});
  }
};

/// An arena's contents on the host. What no one has set is NaN, and a gap after
/// each tensor shows up a kernel that strays.
class ArenaImage {
public:
  struct Tensor {
    program::DType type;
    int64_t size;
    uint64_t offset;
  };

  Tensor add(program::DType type, int64_t size) {
    Tensor tensor{type, size, bytes.size()};
    uint64_t blocks = size * byteWidth(type) / program::kAlignment + kGapBlocks;
    bytes.resize(bytes.size() + blocks * program::kAlignment, kPoison);
    return tensor;
  }

  /// Uniform in [-1, 1].
  Tensor addRandom(program::DType type, int64_t size) {
    Tensor tensor = add(type, size);
    std::uniform_real_distribution<float> uniform(-1, 1);
    withElementType(type, [&]<typename Element>() {
      for (int64_t i = 0; i < size; ++i)
        data<Element>(tensor)[i] = Element(uniform(random));
    });
    return tensor;
  }

  template <typename Element> Element *data(Tensor tensor) {
    return reinterpret_cast<Element *>(&bytes[tensor.offset]);
  }

  std::vector<double> read(Tensor tensor) {
    std::vector<double> values(tensor.size);
    withElementType(tensor.type, [&]<typename Element>() {
      for (int64_t i = 0; i < tensor.size; ++i)
        values[i] = float(data<Element>(tensor)[i]);
    });
    return values;
  }

  /// Whether only `results` differ from `before`.
  bool differsOnlyIn(std::initializer_list<Tensor> results,
                     ArenaImage before) const {
    for (Tensor result : results)
      std::memcpy(&before.bytes[result.offset], &bytes[result.offset],
                  result.size * byteWidth(result.type));
    return bytes == before.bytes;
  }

  /// Uploads the image, calls `work`, and returns what the arena then holds.
  ArenaImage after(Device &device, auto work) const {
    ArenaImage result = *this;
    device.upload(device.arena(), bytes.data(), bytes.size());
    work();
    device.download(result.bytes.data(), device.arena(), bytes.size());
    return result;
  }

  std::vector<uint8_t> bytes;
  std::mt19937 random{1};

private:
  static constexpr uint8_t kPoison = 0xFF;
  static constexpr uint64_t kGapBlocks = 64;

  template <typename Visit>
  static void withElementType(program::DType type, Visit visit) {
    if (type == program::DType::BF16)
      visit.template operator()<BFloat16>();
    else if (type == program::DType::F16)
      visit.template operator()<Float16>();
    else
      visit.template operator()<float>();
  }
};

/// Allows two roundings to a 16-bit `type`, or a long sum in f32, which is
/// still far less than one rounding to TF32. The norm finds an error that is
/// spread out, and the largest element one that is not.
inline testing::AssertionResult isNear(const std::vector<double> &found,
                                       const std::vector<double> &expected,
                                       program::DType type) {
  double tolerance = type == program::DType::BF16  ? 0x1p-7
                     : type == program::DType::F16 ? 0x1p-10
                                                   : 1e-5;
  double largest = 0, norm = 0, errorNorm = 0;
  for (double value : expected) {
    largest = std::max(largest, std::abs(value));
    norm += value * value;
  }
  for (size_t i = 0; i < expected.size(); ++i) {
    double error = std::abs(found[i] - expected[i]);
    if (!(error <= 2 * tolerance * largest))
      return testing::AssertionFailure() << "element " << i << " is "
                                         << found[i] << ", not " << expected[i];
    errorNorm += error * error;
  }
  if (errorNorm > tolerance * tolerance * norm)
    return testing::AssertionFailure()
           << "the relative error is " << std::sqrt(errorNorm / norm);
  return testing::AssertionSuccess();
}

} // namespace oslo::runtime::cuda

#endif // OSLO_TEST_UNIT_CUDA_GPUTEST_H
