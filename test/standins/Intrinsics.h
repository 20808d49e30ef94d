//===- Intrinsics.h - NVVM's intrinsics, as the PTX manual has them -*- C++
//-*-===//

#ifndef OSLO_TEST_STANDINS_INTRINSICS_H
#define OSLO_TEST_STANDINS_INTRINSICS_H

#include "test/standins/Kernel.h"

#include <cstring>
#include <functional>
#include <string_view>

namespace oslo::standins {

inline constexpr uint32_t kWarpSize = 32;

/// A `cp.async` that has not landed.
struct AsyncCopy {
  std::byte *destination;
  std::array<std::byte, 16> data;
  uint32_t bytes;
  /// How many groups have been committed since it started.
  uint32_t age;
};

struct Thread {
  Dim3 index, blockIndex;
  const Launch *launch;
  uint32_t lane;
  std::vector<AsyncCopy> copies;
};

struct Intrinsic;
struct Call;

/// Null for a lane that takes no part.
using Lanes = std::array<const Call *, kWarpSize>;

/// One thread's call.
struct Call {
  const Intrinsic &intrinsic;
  uint64_t site;
  Thread &thread;
  const Word *arguments;
  /// A structure's fields lie here as they would in memory.
  void *result;
  /// For an operation of a warp.
  const Lanes *lanes = nullptr;

  Call among(const Lanes &all) const {
    return {intrinsic, site, thread, arguments, result, &all};
  }

  template <typename T> T get(size_t index) const {
    T value;
    std::memcpy(&value, &arguments[index], sizeof(value));
    return value;
  }

  void set(auto value) const { std::memcpy(result, &value, sizeof(value)); }
};

/// Who must have made the call before any of them goes on.
enum class Scope : uint8_t {
  Thread,
  /// The running lanes of the mask in the first argument.
  MaskedWarp,
  /// All lanes, at the same instruction.
  WholeWarp,
  Block,
};

struct Intrinsic {
  std::string name;
  Scope scope;
  /// Gives one thread its result.
  std::function<void(const Call &)> run;
};

/// By LLVM's name, or by the text of inline assembly. Null if not modelled.
const Intrinsic *findIntrinsic(std::string_view name);

} // namespace oslo::standins

#endif // OSLO_TEST_STANDINS_INTRINSICS_H
