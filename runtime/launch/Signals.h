//===- Signals.h - Being asked to stop --------------------------*- C++ -*-===//

#ifndef OSLO_RUNTIME_LAUNCH_SIGNALS_H
#define OSLO_RUNTIME_LAUNCH_SIGNALS_H

#include <cstdint>

namespace oslo::runtime {

enum class Ending : uint8_t {
  Done,
  /// Early, on request, and in a state that can be resumed.
  Stopped,
};

/// The exit status of `Ending::Stopped`: EX_TEMPFAIL of sysexits.h.
inline constexpr int kStoppedStatus = 75;

/// From now on SIGTERM, SIGINT, SIGHUP, SIGUSR1 and SIGPIPE only ask for a
/// stop, but for a second SIGINT, which ends the process. Those that are
/// ignored stay so. The process that the user started answers a Ctrl-C.
void catchStopSignals(bool isFirstProcess);

/// Keeps those signals pending in this thread, and in a program that it starts,
/// until `holdStopSignals(false)`.
void holdStopSignals(bool isHeld);

/// As if one of those signals had come.
void requestStop();

/// Ranks learn of a request at different moments, so they must agree on the
/// answer before they act on it.
bool stopRequested();

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_LAUNCH_SIGNALS_H
