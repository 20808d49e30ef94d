//===- Callback.h - Asking another process after each step ------*- C++ -*-===//

#ifndef OSLO_RUNTIME_CONTROL_CALLBACK_H
#define OSLO_RUNTIME_CONTROL_CALLBACK_H

#include "runtime/launch/Socket.h"

#include <bit>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string_view>

namespace oslo::runtime {

/// Words for `agree`. They are zero on all ranks but the one that asked.
struct Decision {
  uint64_t stops = 0, saves = 0, setsRate = 0, hasRate = 0, rateBits = 0;

  /// If it sets the rate: nothing for that of the schedule.
  std::optional<double> rate() const {
    return hasRate ? std::optional(std::bit_cast<double>(rateBits))
                   : std::nullopt;
  }
};

/// Of words such as "save lr=0.001"; the others are "stop" and "lr=".
Decision parseDecision(std::string_view line);

/// The trainer's end of a Unix socket. Each line of the log goes out, and one
/// line comes back.
class Callback {
public:
  explicit Callback(const std::filesystem::path &socket);

  /// Blocks for as long as the other side takes, or for a few seconds once the
  /// run is asked to stop. If that side is gone, it asks the run to stop.
  Decision ask(std::string_view record);

private:
  bool awaitAnswer();

  Descriptor connection;
};

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_CONTROL_CALLBACK_H
