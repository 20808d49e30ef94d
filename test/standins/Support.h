//===- Support.h - What all stand-ins share ---------------------*- C++ -*-===//

#ifndef OSLO_TEST_STANDINS_SUPPORT_H
#define OSLO_TEST_STANDINS_SUPPORT_H

#include "runtime/support/Text.h"

#include <functional>
#include <map>
#include <memory>
#include <random>

namespace oslo::standins {

using runtime::concat;

/// NaN in every float type, and out of range as an index.
inline constexpr uint8_t kPoison = 0xFF;

/// Empty if it is not set.
std::string readVariable(const char *name);

/// OSLO_STANDIN_SEED, or 0.
uint64_t seed();
/// The one source of every choice that hardware would make.
std::mt19937_64 &generator();

/// While it lives, it says where a refusal happened.
class Place {
public:
  explicit Place(std::function<std::string()> describe);
  Place(const Place &) = delete;
  ~Place();

private:
  std::function<std::string()> outer;
};

[[noreturn]] void endProcess(const std::string &message);

/// Misuse ends the process, since a caller could ignore a status.
template <typename... Parts> [[noreturn]] void refuse(const Parts &...parts) {
  endProcess(concat(parts...));
}

template <typename... Parts> void require(bool holds, const Parts &...parts) {
  if (!holds)
    refuse(parts...);
}

/// The live objects behind one of NVIDIA's opaque pointer types. No handle is
/// given out twice, so a stale one is always refused.
template <typename Handle, typename Object> class Handles {
public:
  explicit Handles(const char *noun) : noun(noun) {}

  Handle add(std::shared_ptr<Object> object = std::make_shared<Object>()) {
    auto handle = reinterpret_cast<Handle>(++last);
    live.emplace(handle, std::move(object));
    return handle;
  }

  const std::shared_ptr<Object> &operator[](Handle handle) const {
    auto found = live.find(handle);
    require(found != live.end(), "the ", noun,
            " was never created, or has been destroyed");
    return found->second;
  }

  std::shared_ptr<Object> remove(Handle handle) {
    std::shared_ptr<Object> object = (*this)[handle];
    live.erase(handle);
    return object;
  }

private:
  const char *noun;
  /// Above the small numbers that name CUDA's default streams.
  uintptr_t last = 0x1000;
  std::map<Handle, std::shared_ptr<Object>> live;
};

} // namespace oslo::standins

#endif // OSLO_TEST_STANDINS_SUPPORT_H
