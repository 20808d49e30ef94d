//===- Signals.cpp - Being asked to stop ----------------------------------===//

#include "runtime/launch/Signals.h"

#include <array>
#include <atomic>
#include <chrono>
#include <csignal>

namespace oslo::runtime {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::array kStopSignals{SIGTERM, SIGINT, SIGHUP, SIGUSR1};

std::atomic<bool> isRequested;
std::atomic<Clock::time_point> firstInterrupt;

void onSignal(int signal) {
  // A wrapper may pass on the very Ctrl-C that this process got too.
  constexpr auto kEcho = std::chrono::milliseconds(100);
  requestStop();
  Clock::time_point first, now = Clock::now();
  if (signal != SIGINT || firstInterrupt.compare_exchange_strong(first, now) ||
      now - first < kEcho)
    return;
  std::signal(SIGINT, SIG_DFL);
  std::raise(SIGINT);
}

} // namespace

void catchStopSignals() {
  for (int signal : kStopSignals)
    if (std::signal(signal, onSignal) == SIG_IGN)
      std::signal(signal, SIG_IGN);
}

void holdStopSignals(bool isHeld) {
  sigset_t signals;
  ::sigemptyset(&signals);
  for (int signal : kStopSignals)
    ::sigaddset(&signals, signal);
  ::pthread_sigmask(isHeld ? SIG_BLOCK : SIG_UNBLOCK, &signals, nullptr);
}

void requestStop() {
  // The same Ctrl-C ends a `tee` that reads our output, and the save must not
  // end with it.
  std::signal(SIGPIPE, SIG_IGN);
  isRequested = true;
}

bool stopRequested() { return isRequested; }

} // namespace oslo::runtime
