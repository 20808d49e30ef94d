//===- Heartbeat.h - What a rank says of itself, and how often --*- C++ -*-===//

#ifndef OSLO_RUNTIME_LAUNCH_HEARTBEAT_H
#define OSLO_RUNTIME_LAUNCH_HEARTBEAT_H

#include "runtime/Error.h"
#include "runtime/program/Program.h"

#include <chrono>

namespace oslo::runtime {

/// Something in which a rank may have to wait for others.
struct alignas(uint64_t) Operation {
  enum class Kind : uint8_t { Start, Collective, Transfer, Agreement, End };

  Kind kind = Kind::Start;
  program::CollectiveKind collective = {};
  program::AxisSet axes = 0;

  static Operation of(const program::Program &program,
                      const program::Collective &op) {
    return {Kind::Collective, op.kind, program.groups[op.group].axes};
  }
  /// "all_reduce dp"
  std::string describe() const;
};

struct Heartbeat {
  /// The latest that the rank has entered.
  Operation operation;
  bool isWaiting = true;
  /// Since the beat before.
  bool hasProgressed = true;
  bool isStopping = false;

  bool isHeldUp() const { return isWaiting && !hasProgressed; }
};

/// The times of a run, in seconds. All follow from `--timeout`.
struct Pace {
  Pace(double timeout, int ranks);

  double beat;
  /// How long a stall may last; the rest of the timeout is for ending the run.
  double limit;
  /// How long the first sign of a failure may wait for a better account of it.
  double inquiry;
  /// How long a rank has to end by itself, as it should to abort NCCL.
  double grace;
  /// How long ranks that were asked to stop still wait for absent ones.
  double stopping = 3;

  /// "594 s"
  std::string describeLimit() const;
  /// "not answered for 594 s: ..."
  std::string describeSilence() const;
};

/// Leaves out long gaps between its readings, so that a job which is suspended
/// as a whole, as by Ctrl-Z, finds no one late when it goes on.
class WakingClock {
public:
  explicit WakingClock(const Pace &pace) : longestGap(2 * pace.beat) {}

  /// Seconds since its construction.
  double read();

private:
  std::chrono::steady_clock::time_point last = std::chrono::steady_clock::now();
  double longestGap, seconds = 0;
};

/// Why a run ends on all its ranks.
class Verdict : public Error {
public:
  explicit Verdict(const std::string &message, int status = 1)
      : Error(message), status(status) {}

  int status;
};

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_LAUNCH_HEARTBEAT_H
