//===- Kernel.h - A kernel, compiled for the host ---------------*- C++ -*-===//

#ifndef OSLO_TEST_STANDINS_KERNEL_H
#define OSLO_TEST_STANDINS_KERNEL_H

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace oslo::standins {

using Dim3 = std::array<uint32_t, 3>;

inline uint64_t volume(Dim3 size) {
  return uint64_t{size[0]} * size[1] * size[2];
}

/// Holds one argument of a kernel or of an intrinsic, in its low bytes.
using Word = uint64_t;

struct Parameter {
  uint64_t bytes = 0;
  /// What the IR promises of a pointer.
  bool isAccessed = false, isWritten = false, isNoAlias = false;
};

struct SharedArray {
  std::string name;
  uint64_t address = 0;
  /// None if the launch gives the size.
  std::optional<uint64_t> bytes;
};

struct Kernel {
  std::string name;
  std::vector<Parameter> parameters;
  std::optional<Dim3> maxBlock, requiredBlock;
  std::vector<SharedArray> sharedArrays;
  /// Whether a thread may have to wait for another.
  bool synchronizes = false;
  void (*runThread)(const Word *arguments) = nullptr;

  uint64_t staticSharedBytes() const {
    uint64_t bytes = 0;
    for (const SharedArray &array : sharedArrays)
      bytes += array.bytes.value_or(0);
    return bytes;
  }
};

struct Launch {
  Dim3 grid, block;
  uint64_t dynamicSharedBytes;
  std::vector<Word> arguments;
};

} // namespace oslo::standins

#endif // OSLO_TEST_STANDINS_KERNEL_H
